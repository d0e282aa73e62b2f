/* libcuda.so.1, opened on first use. */
#ifndef TILE_RUNTIME_DEVICE_CUDA_DRIVER_H
#define TILE_RUNTIME_DEVICE_CUDA_DRIVER_H

#include "runtime/device/cuda/api.h"
#include "runtime/error.h"

#include <stdalign.h>

#define CUDA_AS_ENUM(name, value) name = (value),
enum { CUDA_CONSTANTS(CUDA_AS_ENUM) };
enum { CUDA_FOREIGN_STREAM = 1 << 20 }; /* a result of our own, far from the driver's */

/* cuda.h has an enum for each of these. */
typedef unsigned CUresult, CUdevice_attribute, CUfunction_attribute, CUjit_option, CUlibraryOption, CUmemPool_attribute,
    CUstreamCaptureMode, CUstreamCaptureStatus, CUtensorMapDataType, CUtensorMapFloatOOBfill, CUtensorMapInterleave,
    CUtensorMapL2promotion, CUtensorMapSwizzle;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUevent_st *CUevent;
typedef struct CUfunc_st *CUfunction;
typedef struct CUkern_st *CUkernel;
typedef struct CUlib_st *CUlibrary;
typedef struct CUmemPoolHandle_st *CUmemoryPool;
typedef struct CUstream_st *CUstream;

typedef struct {
    alignas(128) uint64_t opaque[16];
} CUtensorMap;

typedef struct {
    unsigned type;
    int id;
} CUmemLocation;

typedef struct {
    unsigned type, handle_types;
    CUmemLocation location;
    uint64_t unused[9];
} CUmemPoolProps;

typedef struct {
    unsigned id;
    alignas(8) int value[16];
} CUlaunchAttribute;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    CUstream stream;
    CUlaunchAttribute *attributes;
    unsigned attribute_count;
} CUlaunchConfig;

#define CUDA_AS_MEMBER(name, suffix, version, parameters) CUresult(*name) parameters; /* NOLINT(bugprone-macro-*) */
struct cuda_driver {
    CUDA_FUNCTIONS(CUDA_AS_MEMBER)
    int version; /* 12030 for CUDA 12.3 */
};

/* NULL, with the reason in `err`, if there is no driver that is new enough and working. */
const struct cuda_driver *cuda_driver_open(tile_error *err);
/* TILE_OK for CUDA_SUCCESS. Otherwise the message is "cannot ", `action` and the driver's reason. */
tile_status cuda_status(const struct cuda_driver *driver, CUresult result, const char *action, tile_error *err);

/* Returns from a caller that gives a CUresult if `call` fails. */
#define CUDA_TRY(call)                                                                                                 \
    do {                                                                                                               \
        CUresult tried = (call);                                                                                       \
        if (tried != CUDA_SUCCESS)                                                                                     \
            return tried;                                                                                              \
    } while (0)

#endif
