/* The processor that this process runs on. */
#ifndef TILE_LLVM_HOST_H
#define TILE_LLVM_HOST_H

#include <stdbool.h>

struct host {
    const char *triple, *cpu, *features;
    int vector_bytes, vector_registers;
    bool converts_float16;
    bool masks_memory;                       /* has masked vector loads and stores */
    char vector_math_isa;                    /* the letter in libmvec's names, or 0 */
    char description[4096], processor[4096]; /* as struct plugin has them */
    char bad_setting[128];
};

/* The first call also sets LLVM up for the host. */
const struct host *host_get(void);
/* As the plugin's processor_lacks. */
const char *host_lacks(const char *processor);
/* A function of libmvec, libm or libc, or one of the helpers below; NULL if there is none of that name. */
void *host_find_function(const char *name);

/* Generated code calls the constant folder for what the host has no instruction for:
 * bits = helper(opcode, function, dtype, rounding, x, y, z), with four int32 numbered as in compiler/stored.h,
 * and then uint64s. */
#define HOST_FOLD_HELPER "tile_fold_rounded"

#endif
