/* The passes from tile ops to the ops that the emitter translates. passes.c has their order, and docs/passes.md an
 * example. Each returns whether it changed anything. */
#ifndef TILE_GPU_LOWER_H
#define TILE_GPU_LOWER_H

#include "compiler/job.h"

/* Says which acquires must hold, and which loads give the same whenever they are made. */
bool gpu_resolve_orders(struct job *job);
/* Gathers a histogram's additions in shared memory. */
bool gpu_privatize_atomics(struct job *job);
/* Gives each MMA its instruction, and with that its layouts. */
bool gpu_select_mma(struct job *job);
/* Turns the loads that feed MMAs into asynchronous copies to the stages of a ring. */
bool gpu_stage_loads(struct job *job);
/* Lets TMA make a gather or a masked copy wherever a run-time test finds it to be a whole tile. */
bool gpu_speculate_copies(struct job *job);
bool gpu_assign_layouts(struct job *job);
/* Marks the stores and atomic additions of MMA results that TMA can make, and gives them a buffer. */
bool gpu_stage_stores(struct job *job);
/* Puts the body in a loop over the grid's blocks, where that helps, and pairs blocks up for multicast. */
bool gpu_persist(struct job *job);
/* The same loop for a kernel with a workspace, which must not grow with the grid, or whose blocks are shared. */
bool gpu_bound_workspace(struct job *job);
/* Restates TMA's accesses to slices as accesses to views that the host knows. */
bool gpu_anchor_views(struct job *job);
/* Splits the kernel into a producer, which makes the copies, and consumers. */
bool gpu_specialize_warps(struct job *job);
/* Shares the copies that TMA cannot make among the producer's threads. */
bool gpu_distribute_copies(struct job *job);
/* Brings each operand to where its op needs it: by rematerializing, reading shared memory, or a convert_layout. */
bool gpu_convert_layouts(struct job *job);
/* Vector widths, and other choices among instructions. */
bool gpu_select_instructions(struct job *job);
/* Spells out the shared memory through which conversions, reductions, scans and picks pass between warps. */
bool gpu_lower_exchanges(struct job *job);
/* Places buffers by their lifetimes, and gives what is left to the rings. The total may exceed the target's. */
bool gpu_allocate_shared(struct job *job);

#endif
