/* Corrections to LLVM's PTX that cannot be made in its IR. */
#ifndef TILE_LLVM_PTX_TEXT_H
#define TILE_LLVM_PTX_TEXT_H

#include "compiler/llvm/unit.h"

/* May change `ptx` too. */
const char *ptx_correct(struct unit *unit, char *ptx);

#endif
