/* Changes to the IR that only a GPU wants. Each returns whether it made any. */
#ifndef TILE_GPU_REWRITE_H
#define TILE_GPU_REWRITE_H

#include "compiler/job.h"

/* Puts each matrix product in a form that the target's tensor cores take. */
bool gpu_legalize_products(struct job *job, int thread_bits);

/* In a loop where one wgmma feeds another through element-wise work, delays the second by an iteration, so that it
 * runs under that work. */
bool gpu_rotate_products(struct job *job, int thread_bits);

/* Runs several iterations of a loop as one, with all their loads first, so that it waits for memory less often. */
bool gpu_unroll_loads(struct job *job, int thread_bits);

/* Has a kernel with a workspace, whose blocks may wait for each other, take its bids from a counter. */
bool gpu_queue_blocks(struct ir_kernel *kernel);

bool gpu_rewrite_byte_casts(struct ir_kernel *kernel);

#endif
