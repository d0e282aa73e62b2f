#ifndef TILE_LLVM_MACHINE_H
#define TILE_LLVM_MACHINE_H

#include "compiler/llvm/unit.h"

/* Replaces unit->machine with one for the job's target and the PTX version needed so far. */
void machine_select(struct unit *unit);

#endif
