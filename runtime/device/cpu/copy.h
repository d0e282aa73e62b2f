/* Copies the tiles that generated code cannot work on in place. See struct cpu_copy. */
#ifndef TILE_RUNTIME_DEVICE_CPU_COPY_H
#define TILE_RUNTIME_DEVICE_CPU_COPY_H

#include "compiler/cpu/abi.h"

void cpu_copy_in(const struct cpu_copy *copy);
void cpu_copy_out(const struct cpu_copy *copy);

#endif
