/* tile.h's dtypes, and the specializer's element types that they stand for. */
#ifndef TILE_RUNTIME_DTYPE_H
#define TILE_RUNTIME_DTYPE_H

#include "compiler/spec/signature.h"
#include "runtime/tile.h"

#define MASKED_NAME "Masked"

enum { LAST_BUILTIN_DTYPE = TILE_FLOAT4_E2M1FN };
enum { MAX_STRUCT_DEPTH = 16, MAX_STRUCT_BYTES = 1 << 24 };

static inline bool dtype_is_builtin(tile_dtype dtype)
{
    return dtype >= TILE_BOOL && dtype <= LAST_BUILTIN_DTYPE;
}

static inline tile_dtype dtype_from_scalar(enum dtype dtype)
{
    return dtype < DT_E8M0 ? TILE_BOOL + (tile_dtype)dtype : TILE_FLOAT8_E8M0FNU + (tile_dtype)(dtype - DT_E8M0);
}

static inline tile_dtype dtype_from_dlpack(int code, int bits, int lanes)
{
    /* By DLDataTypeCode, then for 8, 16, 32, 64 and 128 bits. */
    static const unsigned char dtypes[][5] = {
        [0] = { TILE_INT8, TILE_INT16, TILE_INT32, TILE_INT64 },
        [1] = { TILE_UINT8, TILE_UINT16, TILE_UINT32, TILE_UINT64 },
        [2] = { 0, TILE_FLOAT16, TILE_FLOAT32, TILE_FLOAT64 },
        [4] = { 0, TILE_BFLOAT16 },
        [5] = { 0, 0, TILE_COMPLEX32, TILE_COMPLEX64, TILE_COMPLEX128 },
        [6] = { TILE_BOOL },
        [10] = { TILE_FLOAT8_E4M3FN },
        [12] = { TILE_FLOAT8_E5M2 },
        [14] = { TILE_FLOAT8_E8M0FNU },
    };
    if (lanes != 1 || code < 0 || code >= (int)COUNT_OF(dtypes) || bits < 8 || bits > 128 || (bits & (bits - 1)))
        return 0;
    return dtypes[code][__builtin_ctz(bits) - 3];
}

/* `dtype` is built in. */
const struct element_type *dtype_element(tile_dtype dtype);
/* 0 for a struct. */
tile_dtype dtype_builtin(const struct element_type *element);
/* A struct's layout is copied into `arena`. */
tile_dtype dtype_from_element(struct arena *arena, const struct element_type *element);
/* Sets the kind of a struct whose other members are filled in. */
void element_classify(struct element_type *element);

/* What is wrong with a caller's dtype, or NULL. */
const char *dtype_problem(tile_dtype dtype);
/* These two take dtypes with no problem. Structs are compared by their layouts and the names of their fields. */
bool dtype_equal(tile_dtype a, tile_dtype b);
int64_t dtype_alignment(tile_dtype dtype);

#endif
