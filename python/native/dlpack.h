/* The parts of DLPack's ABI that are read here. Debian's own header is too old to have them. */
#ifndef TILE_PYTHON_DLPACK_H
#define TILE_PYTHON_DLPACK_H

#include "native.h"

enum { DLPACK_MAJOR = 1, DLPACK_READ_ONLY = 1, DLPACK_IS_COPIED = 2, DLPACK_COMPLEX = 5 };
enum dlpack_device { DLPACK_CPU = 1, DLPACK_CUDA = 2, DLPACK_CUDA_HOST = 3, DLPACK_CUDA_MANAGED = 13 };

struct dlpack_tensor {
    void *data;
    int32_t device, ordinal;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
};

struct dlpack_versioned {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags;
    struct dlpack_tensor tensor;
};

/* What a tensor type offers as __dlpack_c_exchange_api__. */
struct dlpack_exchange {
    uint32_t major, minor;
    void *older, *allocate, *export_owned, *import_owned;
    int (*describe)(void *object, struct dlpack_tensor *tensor);
    int (*current_stream)(int32_t device, int32_t ordinal, void **stream);
};

/* `arg` borrows the tensor's shape and strides. False with an exception set if kernels cannot use it. */
bool dlpack_read(const struct dlpack_tensor *tensor, tile_arg *arg, int *place);

#endif
