/* The structs of tile.h that are led by their size. The caller's may come from an older or a newer header. */
#ifndef TILE_RUNTIME_ABI_STRUCT_H
#define TILE_RUNTIME_ABI_STRUCT_H

#include "runtime/error.h"

/* Refuses a struct whose size was never set, or that uses members past our `size`. `given` may be NULL. */
tile_status abi_struct_check(const void *given, size_t size, tile_error *err);
/* Checks it, and makes a whole copy that can be passed on. Members that it lacks are zero. */
tile_status abi_struct_read(void *copy, size_t size, const void *given, tile_error *err);
/* Fills in those members that the caller's struct has. */
void abi_struct_write(void *given, const void *value, size_t size);

#endif
