/* Links host objects into this process. See struct plugin. */
#ifndef TILE_LLVM_JIT_H
#define TILE_LLVM_JIT_H

#include "compiler/plugin.h"

bool jit_load(struct host_code *loaded, const struct code *code, const struct host_symbol *symbols, size_t count);
void jit_unload(struct host_code *loaded);

#endif
