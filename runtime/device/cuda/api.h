/* The part of the CUDA driver's interface that we use, so that building needs no toolkit.
 * A test expands these lists against cuda.h. */
#ifndef TILE_RUNTIME_DEVICE_CUDA_API_H
#define TILE_RUNTIME_DEVICE_CUDA_API_H

/* X(name, suffix of its symbol, version of its signature, parameters) */
#define CUDA_FUNCTIONS(X)                                                                                              \
    X(cuDriverGetVersion, "", 2020, (int *))                                                                           \
    X(cuInit, "", 2000, (unsigned))                                                                                    \
    X(cuGetErrorName, "", 6000, (CUresult, const char **))                                                             \
    X(cuGetErrorString, "", 6000, (CUresult, const char **))                                                           \
    X(cuDeviceGetCount, "", 2000, (int *))                                                                             \
    X(cuDeviceGet, "", 2000, (CUdevice *, int))                                                                        \
    X(cuDeviceGetName, "", 2000, (char *, int, CUdevice))                                                              \
    X(cuDeviceGetAttribute, "", 2000, (int *, CUdevice_attribute, CUdevice))                                           \
    X(cuDevicePrimaryCtxRetain, "", 7000, (CUcontext *, CUdevice))                                                     \
    X(cuDevicePrimaryCtxRelease, "_v2", 11000, (CUdevice))                                                             \
    X(cuDevicePrimaryCtxGetState, "", 7000, (CUdevice, unsigned *, int *))                                             \
    X(cuCtxGetCurrent, "", 4000, (CUcontext *))                                                                        \
    X(cuCtxSetCurrent, "", 4000, (CUcontext))                                                                          \
    X(cuCtxPushCurrent, "_v2", 4000, (CUcontext))                                                                      \
    X(cuCtxPopCurrent, "_v2", 4000, (CUcontext *))                                                                     \
    X(cuCtxGetDevice, "", 2000, (CUdevice *))                                                                          \
    X(cuCtxGetApiVersion, "", 3020, (CUcontext, unsigned *))                                                           \
    X(cuCtxGetId, "", 12000, (CUcontext, unsigned long long *))                                                        \
    X(cuCtxSynchronize, "", 2000, (void))                                                                              \
    X(cuStreamCreate, "", 2000, (CUstream *, unsigned))                                                                \
    X(cuStreamDestroy, "_v2", 4000, (CUstream))                                                                        \
    X(cuStreamGetCtx, "", 9020, (CUstream, CUcontext *))                                                               \
    X(cuStreamSynchronize, "", 2000, (CUstream))                                                                       \
    X(cuStreamIsCapturing, "", 10000, (CUstream, CUstreamCaptureStatus *))                                             \
    X(cuThreadExchangeStreamCaptureMode, "", 10010, (CUstreamCaptureMode *))                                           \
    X(cuLibraryLoadData, "", 12000,                                                                                    \
      (CUlibrary *, const void *, CUjit_option *, void **, unsigned, CUlibraryOption *, void **, unsigned))            \
    X(cuLibraryUnload, "", 12000, (CUlibrary))                                                                         \
    X(cuLibraryGetKernel, "", 12000, (CUkernel *, CUlibrary, const char *))                                            \
    X(cuKernelGetFunction, "", 12000, (CUfunction *, CUkernel))                                                        \
    X(cuKernelSetAttribute, "", 12000, (CUfunction_attribute, int, CUkernel, CUdevice))                                \
    X(cuFuncGetAttribute, "", 2020, (int *, CUfunction_attribute, CUfunction))                                         \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, "", 6050, (int *, CUfunction, int, size_t))                         \
    X(cuOccupancyMaxActiveClusters, "", 11070, (int *, CUfunction, const CUlaunchConfig *))                            \
    X(cuLaunchKernel, "", 4000,                                                                                        \
      (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, void **, void **))  \
    X(cuLaunchKernelEx, "", 11060, (const CUlaunchConfig *, CUfunction, void **, void **))                             \
    X(cuTensorMapEncodeTiled, "", 12000,                                                                               \
      (CUtensorMap *, CUtensorMapDataType, uint32_t, void *, const uint64_t *, const uint64_t *, const uint32_t *,     \
       const uint32_t *, CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill))  \
    X(cuTensorMapReplaceAddress, "", 12000, (CUtensorMap *, void *))                                                   \
    X(cuMemAlloc, "_v2", 3020, (CUdeviceptr *, size_t))                                                                \
    X(cuMemAllocManaged, "", 6000, (CUdeviceptr *, size_t, unsigned))                                                  \
    X(cuMemHostAlloc, "", 2020, (void **, size_t, unsigned))                                                           \
    X(cuMemFree, "_v2", 3020, (CUdeviceptr))                                                                           \
    X(cuMemFreeHost, "", 2000, (void *))                                                                               \
    X(cuMemAllocAsync, "", 11020, (CUdeviceptr *, size_t, CUstream))                                                   \
    X(cuMemFreeAsync, "", 11020, (CUdeviceptr, CUstream))                                                              \
    X(cuMemPoolCreate, "", 11020, (CUmemoryPool *, const CUmemPoolProps *))                                            \
    X(cuMemPoolSetAttribute, "", 11020, (CUmemoryPool, CUmemPool_attribute, void *))                                   \
    X(cuMemPoolDestroy, "", 11020, (CUmemoryPool))                                                                     \
    X(cuMemAllocFromPoolAsync, "", 11020, (CUdeviceptr *, size_t, CUmemoryPool, CUstream))                             \
    X(cuMemsetD8Async, "", 3020, (CUdeviceptr, unsigned char, size_t, CUstream))                                       \
    X(cuMemcpyAsync, "", 4000, (CUdeviceptr, CUdeviceptr, size_t, CUstream))                                           \
    X(cuMemPrefetchAsync, "_v2", 12020, (CUdeviceptr, size_t, CUmemLocation, unsigned, CUstream))                      \
    X(cuMemHostRegister, "_v2", 6050, (void *, size_t, unsigned))                                                      \
    X(cuMemHostUnregister, "", 4000, (void *))                                                                         \
    X(cuMemHostGetDevicePointer, "_v2", 3020, (CUdeviceptr *, void *, unsigned))                                       \
    X(cuEventCreate, "", 2000, (CUevent *, unsigned))                                                                  \
    X(cuEventRecord, "", 2000, (CUevent, CUstream))                                                                    \
    X(cuEventQuery, "", 2000, (CUevent))                                                                               \
    X(cuEventSynchronize, "", 2000, (CUevent))                                                                         \
    X(cuEventElapsedTime, "", 2000, (float *, CUevent, CUevent))                                                       \
    X(cuEventDestroy, "_v2", 4000, (CUevent))

/* X(name, value) */
#define CUDA_CONSTANTS(X)                                                                                              \
    X(CUDA_SUCCESS, 0)                                                                                                 \
    X(CUDA_ERROR_INVALID_VALUE, 1)                                                                                     \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                                     \
    X(CUDA_ERROR_INVALID_DEVICE, 101)                                                                                  \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)                                                                                 \
    X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)                                                                         \
    X(CUDA_ERROR_NOT_READY, 600)                                                                                       \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)                                                                            \
    X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712)                                                                  \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                                    \
    X(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38)                                                                           \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                                                \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                                                \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                                                       \
    X(CU_EVENT_DISABLE_TIMING, 2)                                                                                      \
    X(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3)                                                                           \
    X(CU_FUNC_ATTRIBUTE_NUM_REGS, 4)                                                                                   \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                                                              \
    X(CU_JIT_INFO_LOG_BUFFER, 3)                                                                                       \
    X(CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, 4)                                                                            \
    X(CU_JIT_ERROR_LOG_BUFFER, 5)                                                                                      \
    X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                                                                           \
    X(CU_JIT_LOG_VERBOSE, 12)                                                                                          \
    X(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)                                                        \
    X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)                                                                                \
    X(CU_MEM_ATTACH_GLOBAL, 1)                                                                                         \
    X(CU_MEM_LOCATION_TYPE_DEVICE, 1)                                                                                  \
    X(CU_MEM_LOCATION_TYPE_HOST, 2)                                                                                    \
    X(CU_MEMHOSTALLOC_PORTABLE, 1)                                                                                     \
    X(CU_MEMHOSTALLOC_DEVICEMAP, 2)                                                                                    \
    X(CU_MEMHOSTREGISTER_PORTABLE, 1)                                                                                  \
    X(CU_MEMHOSTREGISTER_DEVICEMAP, 2)                                                                                 \
    X(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                                                                            \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                                                               \
    X(CU_STREAM_CAPTURE_STATUS_NONE, 0)                                                                                \
    X(CU_STREAM_NON_BLOCKING, 1)                                                                                       \
    X(CU_TENSOR_MAP_DATA_TYPE_UINT8, 0)                                                                                \
    X(CU_TENSOR_MAP_DATA_TYPE_UINT16, 1)                                                                               \
    X(CU_TENSOR_MAP_DATA_TYPE_UINT32, 2)                                                                               \
    X(CU_TENSOR_MAP_DATA_TYPE_UINT64, 4)                                                                               \
    X(CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 6)                                                                              \
    X(CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 7)                                                                              \
    X(CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 9)                                                                             \
    X(CU_TENSOR_MAP_DATA_TYPE_TFLOAT32, 11)                                                                            \
    X(CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)                                                                            \
    X(CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                                                                                \
    X(CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)                                                                           \
    X(CU_TENSOR_MAP_SWIZZLE_NONE, 0)                                                                                   \
    X(CU_TENSOR_MAP_SWIZZLE_32B, 1)                                                                                    \
    X(CU_TENSOR_MAP_SWIZZLE_64B, 2)                                                                                    \
    X(CU_TENSOR_MAP_SWIZZLE_128B, 3)

#endif
