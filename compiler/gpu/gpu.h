/* The GPU code generator, for PTX and for the emulator alike. */
#ifndef TILE_GPU_H
#define TILE_GPU_H

#include "compiler/llvm/unit.h"

/* Fills the code of the unit's job. */
void gpu_generate(struct unit *unit);

#endif
