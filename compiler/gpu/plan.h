/* Every decision about a kernel, made before any code is emitted. generate.c has the order of the steps. */
#ifndef TILE_GPU_PLAN_H
#define TILE_GPU_PLAN_H

#include "compiler/gpu/swizzle.h"
#include "compiler/opt/passes.h"

enum residence {
    IN_REGISTERS, /* computed where it is defined, in its own layout */
    RECOMPUTED,   /* cheap, and made from scalars and positions alone: computed in whatever layout a user wants */
    RENAMED,      /* the elements of its op's operand under other indices */
    IN_RING,      /* loaded into shared memory by the producer */
};

/* What a value depends on, however indirectly. */
enum source {
    FROM_BID_X = 1,
    FROM_BID_Y = 2,
    FROM_BID_Z = 4,
    FROM_MEMORY = 8,
    FROM_MMA = 16,
    FROM_CONSUMERS = 32, /* a tile that the producer cannot work out; any scalar can be handed to it */
};

struct value_plan {
    enum residence residence;
    int depth; /* of the recursion that makes it on demand */
    unsigned sources;
    bool for_producer;
    bool has_layout;
    struct layout layout;
    struct ir_op **users;
    int user_count;
};

/* How TMA moves a tile: one box for each subset of the index bits outside `box`. */
struct tma_plan {
    int tensor_map, rank;
    int8_t view_axes[TENSOR_MAP_MAX_RANK];
    uint32_t box;
    struct panels panels;
};

enum fill {
    FILL_TMA,
    FILL_COPY,
    FILL_TESTED_COPY, /* by the threads that find their vectors whole; the others go through registers */
    FILL_THROUGH_REGISTERS,
};

/* Slots of shared memory that the producer fills and the consumers empty, in turn. */
struct ring {
    int index;
    enum fill fill;
    int slot_bytes;
    bool is_private, is_cycled; /* held across a loop by one batch; used in a loop */
    bool is_multicast;          /* filled by both blocks of a cluster, so emptied by both */
    bool is_read_by_threads;    /* not by wgmma alone */
    int live_slots;             /* the most that one step needs at once */
    int stages, offset, barriers;
};

/* Loads that share a slot, since they are first and last used together. */
struct batch {
    int index;
    struct ir_op **loads;
    int load_count, bytes;
    struct ir_op *first_user, *last_user; /* in the loads' block */
    struct ring *ring;
};

struct staged_load {
    struct batch *batch;
    enum fill fill;
    int offset; /* in the slot */
    struct panels panels;
    bool rounds_to_tf32;
    bool is_multicast; /* each block of the cluster loads half, for both */
};

enum mma_unit { MMA_SCALAR, MMA_WARP, MMA_WARPGROUP };
enum { MMA_A, MMA_B, MMA_ACC };

/* The index bits of each axis in one of a product's three tiles; zero for the axis that it lacks. */
struct mma_axes {
    uint32_t batch, m, n, k;
};

struct mma_plan {
    enum mma_unit unit;
    struct mma_axes axes[3];
    struct layout layouts[3];
    int n_extent;       /* of one wgmma */
    bool stays_running; /* across its loop's back edge */
    bool takes_turn, passes_turn;
};

struct op_plan {
    int position, end; /* in program order; `end` is past its regions */
    bool for_producer;
    bool is_stable;    /* a load of memory that nothing changes under it */
    bool is_unwritten; /* a load of memory that is stable from one acquire or release to the next */
    bool acquires;
    bool needs_consumers; /* the producer cannot run it */
    bool hands_over;      /* its results go to the producer, through the mailbox */
    struct layout layout; /* of an access */
    struct staged_load *staged;
    struct tma_plan *tma;
    const char *why_not_tma;
    struct ir_op *deferred_into; /* of a store: the product whose next run it hides behind */
    struct ir_op *hides_store;   /* of that product */
    struct mma_plan *mma;
};

/* What a try at generating code may use; later tries ask for less shared memory. */
struct budget {
    int scratch_bytes; /* kept back from the rings */
    bool pipeline, tally;
};

enum block_order {
    ORDER_ROWS,     /* bid(0) fastest */
    ORDER_GROUPED,  /* a few values of bid(0) at a time, so that neighbours share both operands in L2 */
    ORDER_BALANCED, /* to and fro, for blocks whose work grows with their bid */
};

struct plan {
    struct job *job;
    struct ir_kernel *kernel;
    struct arena *arena;
    struct budget budget;
    struct launch_plan launch;
    const struct ir_facts *facts;
    const uint32_t *varying;
    struct value_plan *values;
    struct ir_op **ops; /* in program order */
    int op_count;

    int thread_bits; /* of the consumers, who run everything but staged loads */
    uint64_t written_regions, atomic_regions;
    bool has_products;
    bool synchronizes;           /* what it does may depend on how far other blocks or kernels have come */
    bool is_ordered;             /* that, or it has an acquire or a release */
    const struct ir_op *tallied; /* the first addition to the one view whose counts gather in shared memory */
    int tally_bins;

    struct batch **batches;
    struct ring **rings;
    int batch_count, ring_count;
    bool producer_uses_threads, takes_turns, has_mailbox;
    int ring_bytes, shared_limit;
    /* From the emitter: the product's operand that first passed that limit, and how many tiles were held then. */
    const struct ir_value *surplus_operand;
    int tiles_held;
    int min_blocks, producer_registers, consumer_registers;
    enum block_order block_order;
    int group_rows;
};

static inline struct op_plan *plan_of(const struct ir_op *op)
{
    return op->note;
}

static inline struct value_plan *plan_value(const struct plan *plan, const struct ir_value *value)
{
    return &plan->values[value->id];
}

static inline bool is_uniform(const struct ir_value *value)
{
    return index_bit_count(&value->shape) == 0;
}

static inline int tile_bytes(const struct ir_value *value)
{
    return dtype_size(value->dtype) << index_bit_count(&value->shape);
}

static inline bool has_wgmma(const struct target *target)
{
    return target->sm == 90 && target->arch_specific;
}

static inline bool is_tallied_view(const struct plan *plan, const struct ir_op *view)
{
    return plan->tallied && view == ir_access_view(plan->tallied);
}

/* survey.c */
void plan_survey(struct plan *plan);
void plan_residences(struct plan *plan);
struct ir_block *defining_block(const struct ir_value *value);
/* The op of `block` that is `op` or holds it. */
struct ir_op *ancestor_in(const struct ir_block *block, struct ir_op *op);
struct ir_op *enclosing_loop(const struct ir_block *block);
/* Follows renamings back; `map` gets the way from the index of `value` to that of the result. */
struct ir_value *plan_origin(const struct plan *plan, struct ir_value *value, struct linear_map *map);

/* Whether `op` is an ordered read that a loop may repeat until it likes the result, as if waiting for another block. */
bool may_spin(const struct ir_op *op);
/* Whether `op` is an ordered read whose result is used. */
bool is_observed(const struct plan *plan, const struct ir_op *op);
/* Whether the block's earlier accesses must be over before `op`, or its later ones wait for it. */
bool is_ordering_point(const struct ir_op *op);

/* The values that a loop carries in place `i`. */
struct carried {
    struct ir_value *first, *argument, *next, *result;
};
struct carried loop_carried(const struct ir_op *loop, int i);

/* resources.c */
int choose_thread_bits(const struct job *job);
int shared_memory_limit(const struct target *target);
void plan_resources(struct plan *plan);

/* products.c */
bool mma_fits_wgmma(const struct target *target, const struct ir_op *mma, int thread_bits, bool transposed);
void plan_products(struct plan *plan);
void plan_overlap(struct plan *plan);
/* The index in one tile of a product that matches `index` in another. */
uint32_t mma_translate(const struct mma_axes *from, const struct mma_axes *to, uint32_t index);
/* The index in an operand of the element at depth `k` that the accumulator's `index` needs. */
uint32_t mma_operand_index(const struct mma_plan *plan, int role, uint32_t index, uint32_t k);
/* Whether `op` is a wgmma that reads that operand straight from its ring. */
bool mma_reads_ring(const struct plan *plan, const struct ir_op *op, int role);
/* Whether wgmma can read that operand from those panels, and how. */
bool mma_descriptor_form(const struct ir_op *mma, int role, const struct panels *panels, struct descriptor_form *form);

/* staging.c, tma.c, assign.c, schedule.c, tally.c */
void plan_staging(struct plan *plan);
struct tma_plan *plan_tma_load(struct plan *plan, const struct ir_op *load, bool rounds_to_tf32);
void plan_tma_stores(struct plan *plan);
void plan_layouts(struct plan *plan);
/* Whether neighbours along bid(0) would load the same tile, and have been asked to share it. */
bool wants_multicast(const struct plan *plan, const struct ir_op *load);
void plan_schedule(struct plan *plan);
void plan_tally(struct plan *plan);

/* explain.c */
/* "float16[32,32]" */
void explain_type(enum dtype dtype, const struct ir_shape *shape, struct text *text);
void plan_explain(const struct plan *plan, struct text *text);

/* Offsets in shared memory of one scalar on its way to the producer, and of the mbarriers on either side of it. */
enum { MAILBOX_VALUE = 0, MAILBOX_POSTED = 8, MAILBOX_TAKEN = 16, MAILBOX_BYTES = 24 };

enum { WARP_STAGING_BYTES = 4096, CLUSTER_BLOCKS = 2 };

#endif
