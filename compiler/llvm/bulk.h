/* NVPTX's strength reductions take time quadratic, or worse, in the addresses and loops of a function, and cannot be
 * turned off alone. A GPU kernel cannot be cut into functions either. So one with very many is left to the assembler to
 * optimize, which gives nearly the same machine code. */
#ifndef TILE_LLVM_BULK_H
#define TILE_LLVM_BULK_H

#include "compiler/llvm/unit.h"

enum bulk {
    BULK_ORDINARY,
    BULK_HUGE, /* too much for LLVM's code generator to optimize */
    BULK_VAST, /* too much for the passes before it as well */
};

enum bulk bulk_of(const struct unit *unit);
bool bulk_has_mma(const struct ir_kernel *kernel);
/* Strength reduction compares every two sums that have a term in common. Where there are many, this spells them as
 * differences, which it leaves alone and instruction selection turns back. */
void bulk_hide_alike_sums(struct unit *unit);
/* A bound on the function's stack frame, if each value gets a slot of its own, as without optimization. */
int bulk_frame_kib(const struct unit *unit);

#endif
