/* The ops and attributes that the GPU back end lowers tile ops to. docs/passes.md says which pass places each.
 * Buffers, rings, stages and mailboxes are int32 scalars. A shared tile has the type of its elements. */
#ifndef TILE_IR_GPU_OPS_H
#define TILE_IR_GPU_OPS_H

#include <stdint.h>

#define FX_ASYNC_READ (FX_READ_SHARED | FX_ASYNC)
#define FX_FILLS (FX_ORDER | FX_PRODUCER)

#define IR_GPU_OPS(X)                                                                                                  \
    X(CTA_ID, "cta_id", IR_GPU, 0, 0, FX_NONE) /* the hardware block's number, and how many there are */               \
    X(CTA_COUNT, "cta_count", IR_GPU, 0, 0, FX_NONE)                                                                   \
    X(UNDEFINED, "undefined", IR_GPU, 0, 0, FX_NONE) /* a tile that nothing reads */                                   \
    X(IF_PRODUCER, "if_producer", IR_GPU, 0, 2,                                                                        \
      FX_NONE)                                 /* the producer warps run one region, the consumers the other */        \
    X(ROUNDS, "rounds", IR_GPU, 0, 1, FX_NONE) /* runs 2^`count` times; the counter extends the thread's number */     \
    X(CONVERT_LAYOUT, "convert_layout", IR_GPU, 1, 0, FX_NONE) /* from the threads that hold the first copy */         \
    X(WARP_REDUCE, "warp_reduce", IR_GPU, IR_MANY, 1,                                                                  \
      FX_NONE) /* drops the index bits `mask`, which no warp bit has */                                                \
    /* Prefixes over the index bits `index`, their totals, and perhaps the totals of the warp across `mask`. */        \
    /* Gives the prefixes and totals over `mask` too. */                                                               \
    X(WARP_SCAN, "warp_scan", IR_GPU, IR_MANY, 1, FX_NONE)                                                             \
    X(SHARED_ALLOC, "shared_alloc", IR_GPU, 0, 0, FX_NONE)                                                             \
    X(SHARED_TILE, "shared_tile", IR_GPU, IR_MANY, 0, FX_NONE) /* a buffer or a stage, then perhaps a byte offset */   \
    X(SHARED_STORE, "shared_store", IR_GPU, 2, 0, FX_WRITE_SHARED)    /* tile, value */                                \
    X(SHARED_LOAD, "shared_load", IR_GPU, IR_MANY, 0, FX_READ_SHARED) /* tile, then perhaps the parts read before */   \
    X(SHARED_GATHER, "shared_gather", IR_GPU, 2, 0, FX_READ_SHARED)   /* row-major tile, int32 positions */            \
    X(SHARED_ADD, "shared_add", IR_GPU, 4, 0, FX_WRITE_SHARED)        /* the same, values and a mask; atomic */        \
    X(RING, "ring", IR_GPU, 0, 0, FX_ORDER) /* stages of shared memory, each with a full and an empty mbarrier */      \
    X(STAGE_TAKE, "stage_take", IR_GPU, 1, 0, FX_ORDER) /* the ring's next stage; both sides take them in one order */ \
    X(STAGE_ACQUIRE, "stage_acquire", IR_GPU, 1, 0, FX_FILLS) /* waits until it is empty; TMA is to bring `bytes` */   \
    X(STAGE_COMMIT, "stage_commit", IR_GPU, 1, 0, FX_FILLS)   /* it is full once the copies so far have landed */      \
    X(STAGE_WAIT, "stage_wait", IR_GPU, 1, 0, FX_ORDER)       /* until it is full */                                   \
    X(STAGE_RELEASE, "stage_release", IR_GPU, 2, 0, FX_ORDER) /* ring, and a stage or NO_STAGE */                      \
    X(RING_DRAIN, "ring_drain", IR_GPU, 1, 0, FX_FILLS)       /* waits until nothing is on its way into it */          \
    /* As a load, into the shared tile that stands in for what is expected. */                                         \
    X(ASYNC_COPY, "async_copy", IR_ACCESS, IR_MANY, 0, FX_READ | FX_WRITE_SHARED | FX_ASYNC | FX_PRODUCER)             \
    /* As a store, of a part of a shared tile. Each warp sends its own box by TMA. */                                  \
    X(ASYNC_STORE, "async_store", IR_ACCESS, IR_MANY, 0, FX_WRITE | FX_ASYNC_READ)                                     \
    X(STORE_WAIT, "store_wait", IR_GPU, 0, 0, FX_ORDER) /* until at most `count` of those are reading, or `writing` */ \
    X(MMA_ASYNC, "mma_async", IR_GPU, 3, 0, FX_ASYNC_READ) /* only another, or a wait, may take its result */          \
    X(MMA_WAIT, "mma_wait", IR_GPU, IR_MANY, 0,                                                                        \
      FX_ORDER) /* until at most `count` run; gives its operands, finished */                                          \
    X(BARRIER, "barrier", IR_GPU, 0, 0, FX_ORDER)                                                                      \
    X(FENCE, "fence", IR_GPU, 0, 0, FX_ORDER)                                                                          \
    X(PING_PONG_START, "ping_pong_start", IR_GPU, 0, 0, FX_ORDER) /* lets the first of two warpgroups go first */      \
    X(PING_PONG_WAIT, "ping_pong_wait", IR_GPU, 0, 0, FX_ORDER)                                                        \
    X(PING_PONG_SIGNAL, "ping_pong_signal", IR_GPU, 0, 0, FX_ORDER)                                                    \
    X(MAILBOX, "mailbox", IR_GPU, 0, 0, FX_ORDER) /* passes one scalar at a time from the consumers to the producer */ \
    X(SEND, "send", IR_GPU, IR_MANY, 0, FX_ORDER) /* mailbox, then perhaps a scalar */                                 \
    X(RECEIVE, "receive", IR_GPU, 1, 0, FX_ORDER)

enum { MAP_MAX_BITS = 24, NO_STAGE = -1 };

/* See compiler/gpu/layout/layout.h. */
struct linear_map {
    int bits;
    uint32_t image[MAP_MAX_BITS]; /* zero from `bits` on */
};

enum fill {
    FILL_NONE,
    FILL_TMA,
    FILL_CP_ASYNC,
    FILL_TESTED, /* cp.async in the threads that find their vectors whole, and registers in the others */
    FILL_REGISTERS,
};

enum mma_unit { MMA_UNCHOSEN, MMA_FMA, MMA_SYNC, MMA_WGMMA };
enum barrier { BARRIER_CONSUMERS, BARRIER_WARP, BARRIER_BLOCK, BARRIER_CLUSTER };
enum fence { FENCE_SHARED_PROXY, FENCE_GLOBAL_PROXY, FENCE_MBARRIER_INIT, FENCE_BLOCK, FENCE_DEVICE, FENCE_SYSTEM };

/* X(kind, type, name). Each is printed and read under its name, unless it is zero. */
#define IR_GPU_ATTRIBUTES(X)                                                                                           \
    X(CHOICE, enum barrier, among) /* of a barrier */                                                                  \
    X(CHOICE, enum fence, kind)    /* of a fence */                                                                    \
    X(CHOICE, enum fill, fill)     /* of a ring, and of a copy into it */                                              \
    X(CHOICE, enum mma_unit, unit)                                                                                     \
    X(NUMBER, int, count)       /* see each op; for a wgmma, the columns of one instruction */                         \
    X(NUMBER, int, bytes)       /* of a buffer or one stage; of a shared tile, if fewer than all are filled */         \
    X(NUMBER, int, needed_rows) /* of an MMA's result, or of TMA's box; zero for all */                                \
    X(NUMBER, int, needed_columns)                                                                                     \
    X(NUMBER, int, align)                                                                                              \
    X(NUMBER, int, slots) /* how many of a ring's stages one step of a loop needs */                                   \
    X(NUMBER, int, stages)                                                                                             \
    X(NUMBER, int, offset)    /* in the block's shared memory; of a shared tile, in its buffer or stage */             \
    X(NUMBER, int, mbarriers) /* the offset of a ring's */                                                             \
    X(NUMBER, int, swizzle)   /* the width of a shared tile's rows, if they are swizzled as TMA does it */             \
    X(NUMBER, int, inner)     /* the view axis along which TMA finds contiguous memory */                              \
    X(NUMBER, int, unproven)  /* how many of `vector`'s bits a run-time test must confirm */                           \
    X(NUMBER, int, granule)   /* vectors that fail it are realigned to this many bytes */                              \
    X(NUMBER, int, producer_registers)                                                                                 \
    X(NUMBER, int, consumer_registers)                                                                                 \
    X(BITS, uint32_t, box)   /* the index bits that one TMA instruction covers */                                      \
    X(BITS, uint32_t, mask)  /* a part of a tile is the elements whose index has `index` in these bits */              \
    X(BITS, uint32_t, index) /* of element-wise work, the bit along which halves are paired */                         \
    X(BITS, uint32_t, flip)  /* a load reads the element whose index differs in these bits */                          \
    X(BITS, uint32_t, run)   /* the index bits, of lanes and then registers, that join a realigned store's vectors */  \
    X(BITS, uint32_t, row_axes) /* the view axes that choose a row, whose address one lane finds for the others */     \
    X(FLAG, int, acquires)      /* the access's acquire cannot be left out */                                          \
    X(FLAG, int, by_itself)     /* and its instruction does that, with no fence */                                     \
    X(FLAG, int, stable)        /* the load gives the same whenever it is made */                                      \
    X(FLAG, int, read_only)     /* ld.global.nc */                                                                     \
    X(FLAG, int, misaligned)    /* its vectors are realigned with no test, since few would pass */                     \
    X(FLAG, int, owners_only)   /* of the threads that hold copies of an element, only the first makes the access */   \
    X(FLAG, int, one_thread)    /* only the producer's first does it */                                                \
    X(FLAG, int, per_warp)      /* warps use parts of the buffer that do not meet */                                   \
    X(FLAG, int, cycled)        /* the ring goes round within a block's own loop */                                    \
    X(FLAG, int, thread_reads)  /* more than wgmma reads the ring */                                                   \
    X(FLAG, int, speculates)    /* TMA fills the ring too; each such copy announces its own `bytes` */                 \
    X(FLAG, int, multicast)                                                                                            \
    X(FLAG, int, adds)                 /* the TMA store adds to what is there, atomically */                           \
    X(FLAG, int, other_warps)          /* may have written its elements before */                                      \
    X(FLAG, int, writing)              /* see store_wait; of a store, other ops write its elements too */              \
    X(FLAG, int, persistent)           /* each iteration of the loop is another block of the grid */                   \
    X(FLAG, int, backs_off)            /* the loop sleeps between its iterations, ever longer */                       \
    X(FLAG, int, in_flight)            /* the accumulator may still be running */                                      \
    X(FLAG, int, starts_sum)           /* in its loop's first step, the wgmma takes the accumulator for zero */        \
    X(FLAG, int, renews)               /* the left operand outlives the wgmma, which therefore gets a copy */          \
    X(FLAG, int, agrees)               /* lanes must end with the same bits, though they may fuse differently */       \
    X(FLAG, int, by_reciprocal)        /* many elements share each divisor */                                          \
    X(FLAG, int, deferred)             /* the store goes out under the next MMA loop */                                \
    X(MAP, struct linear_map, layout)  /* from thread bits to index bits, where the result's does not say it all */    \
    X(MAP, struct linear_map, offsets) /* from index bits to bytes, before the swizzle */                              \
    X(MAP, struct linear_map, vector)  /* the index bits of one instruction's elements, in memory order */             \
    X(MAP, struct linear_map, rows)    /* the layout in which `row_axes` are found */

#define IR_AS_FIELD(kind, type, name) type name;
struct ir_gpu {
    IR_GPU_ATTRIBUTES(IR_AS_FIELD)
    const char *remark; /* why it is not done in a faster way; not part of the text */
};

/* Zero until a pass decides it. */
struct ir_gpu_kernel {
    int warps;        /* of the consumers */
    int synchronizes; /* what it does may depend on how far other blocks or kernels have come */
    int queued;       /* the body is a loop that takes its bids from a counter */
    int persistent, cluster;
    int shared; /* a cluster's hardware blocks run the same block of the grid, each for its part */
    int uneven; /* it is persistent, though its blocks' work depends on data */
    int shared_bytes, blocks_per_sm, min_blocks;
    int scratch_offset; /* in shared memory, of which scratch arrays have the end */
};

#endif
