/* Selecting and scheduling a basic block's instructions takes LLVM worse than quadratic time, so long ones are cut. */
#ifndef TILE_LLVM_BLOCKS_H
#define TILE_LLVM_BLOCKS_H

#include "compiler/llvm/unit.h"

/* Call after the passes, which would join the blocks again. */
void shorten_blocks(struct unit *unit);

#endif
