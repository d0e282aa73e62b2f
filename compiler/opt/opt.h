/* Passes and analyses that know no target. Each pass returns whether it changed anything. */
#ifndef TILE_OPT_H
#define TILE_OPT_H

#include "compiler/job.h"

/* Runs `pass`; if it changed the kernel, verifies it and adds it to the job's dump. */
bool opt_run(struct job *job, const char *name, bool (*pass)(struct ir_kernel *));
/* The same, for a pass that has just run. Returns `changed`. */
bool opt_note(struct job *job, const char *name, bool changed);

/* What every target wants first: padding, folding, CSE, hoisting, affine gathers as tile accesses, and DCE. */
void opt_canonicalize(struct job *job);

/* The same but for the gathers: what to run after a pass that leaves naive code. */
bool opt_simplify(struct ir_kernel *kernel);
bool opt_dce(struct ir_kernel *kernel);
bool opt_cse(struct ir_kernel *kernel);

/* Puts a select whose mask compares affine tiles, in a loop with an MMA, under a scalar `if` that skips it
 * when the mask holds everywhere. */
bool opt_guard_masks(struct ir_kernel *kernel);

/* Turns many steps that repeat the same ops back into a loop, if they would make very long code for a GPU. */
bool opt_reroll_runs(struct ir_kernel *kernel);

#define WORKSPACE_ALIAS (UINT64_C(1) << 62)

/* Rewrites work on tiles of more than `max_elements` as loops over pieces of at most `piece_elements`, fusing what it
 * can and keeping the rest in the block's workspace. An MMA is split too if its two operands together
 * exceed `max_operand_bytes`. */
struct opt_tile_limits {
    int64_t max_elements, piece_elements, max_operand_bytes;
};
bool opt_split_large_tiles(struct ir_kernel *kernel, const struct opt_tile_limits *limits);

/* For each integer or bool value, by id: facts that hold for all its elements. */
struct ir_facts *opt_find_facts(const struct ir_kernel *kernel);
/* For each value, by id: a bit for each bit of the row-major element index that the value may depend on. */
uint32_t *opt_find_varying_bits(const struct ir_kernel *kernel, const struct ir_facts *facts);

/* How much of each value anything depends on: so much of each axis, from its start. NULL if nothing is padded. */
const struct needed *opt_find_needed(const struct ir_kernel *kernel);
/* All of it, if `needed` is NULL or older than the value. */
const struct ir_shape *opt_needed_shape(const struct needed *needed, const struct ir_value *value);

#endif
