/* The constant operands of the hardware primitives, apart from hw.h so that the emulator needs no LLVM. */
#ifndef TILE_GPU_HW_OPERANDS_H
#define TILE_GPU_HW_OPERANDS_H

#include "compiler/ir/ir.h"

enum { HW_MAX_ACCUMULATORS = 128 }; /* registers of one thread in one wgmma */

enum hw_register { HW_THREAD, HW_BLOCK_X, HW_BLOCK_Y, HW_BLOCK_Z, HW_BLOCK_COUNT_X, HW_CLUSTER_RANK };
enum hw_shuffle { HW_SHUFFLE_XOR, HW_SHUFFLE_INDEX };

/* Primitives with no operand. */
enum hw_signal {
    HW_WARP_SYNC,              /* bar.warp.sync */
    HW_CLUSTER_SYNC,           /* barrier.cluster.arrive and wait, by every thread */
    HW_FENCE_MBARRIER_INIT,    /* fence.mbarrier_init.release.cluster */
    HW_FENCE_ASYNC_PROXY,      /* fence.proxy.async.shared::cta */
    HW_FENCE_GLOBAL_PROXY,     /* fence.proxy.async.global */
    HW_WGMMA_FENCE,            /* wgmma.fence */
    HW_WGMMA_COMMIT,           /* wgmma.commit_group */
    HW_TMA_COMMIT,             /* cp.async.bulk.commit_group */
    HW_COPY_COMMIT,            /* cp.async.commit_group */
    HW_GRID_WAIT,              /* griddepcontrol.wait; nothing before sm_90 */
    HW_GRID_LAUNCH_DEPENDENTS, /* griddepcontrol.launch_dependents; likewise */
    HW_LOOP_ROUND,             /* no instruction: the emulator may be interrupted here */
};

/* Primitives with one constant operand. */
enum hw_counted {
    HW_WGMMA_WAIT,      /* wgmma.wait_group */
    HW_TMA_WAIT,        /* cp.async.bulk.wait_group */
    HW_TMA_WAIT_READ,   /* cp.async.bulk.wait_group.read */
    HW_COPY_WAIT,       /* cp.async.wait_group */
    HW_MORE_REGISTERS,  /* setmaxnreg.inc */
    HW_FEWER_REGISTERS, /* setmaxnreg.dec */
};

/* PTX has 16-bit atomics, but the assembler makes each a loop of its own, and miscompiles kernels with many. */
static inline bool hw_has_atomic(enum ir_atomic atomic, enum dtype dtype)
{
    return dtype_size(dtype) >= 4 && !(dtype_is_float(dtype) && (atomic == ATOMIC_MIN || atomic == ATOMIC_MAX));
}

#endif
