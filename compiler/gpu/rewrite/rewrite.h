/* Changes to the tile IR that only a GPU wants. Each returns whether it made any. */
#ifndef TILE_GPU_REWRITE_H
#define TILE_GPU_REWRITE_H

#include "compiler/job.h"
#include "compiler/opt/passes.h"

/* Has an MMA add to the sum that its loop carries. */
bool gpu_fuse_sums(struct job *job);
/* Puts each MMA in a form that the target's tensor cores take. */
bool gpu_legalize_mma(struct job *job);
/* Gives functions a cheaper formula where their results are only seen in 16 bits. */
bool gpu_relax_math(struct job *job);
/* Converts bytes to floats with an addition. */
bool gpu_rewrite_byte_casts(struct job *job);
/* Loads the scalars and columns of a loop with wgmmas a step early. */
bool gpu_prefetch_loads(struct job *job);
/* Cuts MMAs whose loads are too large to pipeline along their depth. */
bool gpu_split_depth(struct job *job);
/* Makes one step of two, where each waits for a narrow wgmma. */
bool gpu_pair_steps(struct job *job);
/* Software pipelining of loops with wgmmas: orders each by its dependences, so that other work runs beside them. */
bool gpu_schedule_loops(struct job *job);
/* Runs several iterations of a loop as one, with all their loads first, so that it waits for memory less often. */
bool gpu_unroll_loads(struct job *job);
/* Runs the kernel twice, on half the rows each, if a loop's accumulators would not fit the registers. */
bool gpu_halve_block(struct job *job);
/* Splits the tile that a block writes, within those limits, between the two hardware blocks of a cluster. */
bool gpu_share_blocks(struct job *job, struct opt_tile_limits limits);
/* Has a kernel with a workspace, whose blocks may wait for each other, take its bids from a counter. */
bool gpu_queue_blocks(struct job *job);

#endif
