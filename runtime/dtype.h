/* tile.h's dtypes, and the specializer's element types that they stand for. */
#ifndef TILE_RUNTIME_DTYPE_H
#define TILE_RUNTIME_DTYPE_H

#include "compiler/spec/signature.h"
#include "runtime/tile.h"

#define MASKED_NAME "Masked"

enum { MAX_STRUCT_DEPTH = 16, MAX_STRUCT_BYTES = 1 << 24 };

static inline bool dtype_is_builtin(tile_dtype dtype)
{
    return dtype >= TILE_BOOL && dtype <= TILE_COMPLEX128;
}

static inline tile_dtype dtype_from_scalar(enum dtype dtype)
{
    return TILE_BOOL + (tile_dtype)dtype;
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
/* Of a dtype with no problem. */
int64_t dtype_alignment(tile_dtype dtype);

#endif
