/* The processors that host code is made for: this one, or a level of its architecture. */
#ifndef TILE_LLVM_HOST_H
#define TILE_LLVM_HOST_H

#include "compiler/target.h"

struct host {
    const char *triple, *cpu, *features;
    int vector_bytes, vector_registers;
    bool converts_float16;
    bool masks_memory;                       /* has masked vector loads and stores */
    char vector_math_isa;                    /* the letter in libmvec's names, or 0 */
    char description[4096], processor[4096]; /* as struct plugin has them */
};

/* The first call also sets LLVM up for the host. */
const struct host *host_get(enum cpu_level level);
bool host_has_vector_function(const char *name);

#endif
