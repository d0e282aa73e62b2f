/* The specializer's arguments as tile.h's, and as the text that the tools take. */
#ifndef TILE_RUNTIME_MODULE_VALUE_H
#define TILE_RUNTIME_MODULE_VALUE_H

#include "compiler/spec/spec.h"
#include "runtime/tile.h"

/* Private to the runtime: the next result of a host expression, an int64, float64 or bool as `as.dtype` says. */
enum { KIND_RESULT = 1000 };

/* A constant, copied into `arena`. Each ARG_SCALAR in it becomes a KIND_RESULT. */
tile_arg value_to_arg(struct arena *arena, const struct argument *value);

/* Each argument's VALUE, such as "float16[:,:]:ragged" or "(64,64)". */
const char **format_signature(struct arena *arena, const struct signature *signature);
const char *format_argument(struct arena *arena, const struct argument *argument);
/* "KERNEL NAME=VALUE...", a line for `tilec --instances`. */
const char *format_instance(struct arena *arena, const struct spec_kernel *kernel, const struct signature *signature,
                            uint64_t hints);

/* The same with no layouts and no hints. */
const char *format_types(struct arena *arena, const struct spec_kernel *kernel, const struct signature *signature);

/* Reads back a struct written as "{x:float32@0,y:int8@4;8}". Returns 0 if `text` is not one. */
tile_dtype parse_struct_dtype(struct arena *arena, const char *text);

#endif
