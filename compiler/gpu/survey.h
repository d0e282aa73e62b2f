/* What a pass may want to know of the kernel as it finds it. Ops and values that the pass then adds are not covered. */
#ifndef TILE_GPU_SURVEY_H
#define TILE_GPU_SURVEY_H

#include "compiler/gpu/layout/swizzle.h"
#include "compiler/opt/passes.h"

enum residence {
    IN_REGISTERS,   /* computed where it is defined, in its own layout */
    REMATERIALIZED, /* cheap, and made from scalars and positions alone: computed in whatever layout a user wants */
    RENAMED,        /* the elements of its op's operand under other indices */
    IN_SHARED,
};

/* What a value depends on, however indirectly. */
enum source {
    FROM_BID_X = 1,
    FROM_BID_Y = 2,
    FROM_BID_Z = 4,
    FROM_MEMORY = 8,
    FROM_MMA = 16,
    FROM_CTA = 32,
    FROM_CONSUMERS = 64, /* a tile that the producer cannot work out; any scalar can be sent to it */
};

enum survey_part { SURVEY_FACTS = 1, SURVEY_SOURCES = 2 };

struct survey {
    struct job *job;
    struct ir_kernel *kernel;
    struct arena *arena;
    const struct target *target;
    int thread_bits; /* of the consumers */

    struct ir_op **ops; /* in program order; each one's mark is its position */
    int *ends;          /* by position: the one past the op's regions */
    int op_count;
    bool has_producer;

    /* By id. */
    struct ir_users *users;
    enum residence *residences;
    const struct needed *needed;
    const struct ir_facts *facts; /* with SURVEY_FACTS */
    const uint32_t *varying;
    unsigned *sources; /* with SURVEY_SOURCES */
    int *depths;       /* of the recursion that would make it on demand */
};

struct survey *survey_kernel(struct job *job, unsigned parts);

static inline int end_of(const struct survey *s, const struct ir_op *op)
{
    return s->ends[op->mark];
}

static inline int use_count(const struct survey *s, const struct ir_value *value)
{
    return s->users[value->id].count;
}

static inline bool is_uniform(const struct ir_value *value)
{
    return index_bit_count(&value->shape) == 0;
}

static inline int tile_bytes(const struct ir_value *value)
{
    return dtype_size(value->dtype) << index_bit_count(&value->shape);
}

/* The same, less the columns that nothing needs. Rows mostly go to other warps, and their padding saves no register. */
static inline int held_bytes(const struct needed *needed, const struct ir_value *value)
{
    int last = value->shape.rank - 1;
    return last < 0 ? tile_bytes(value)
                    : tile_bytes(value) / value->shape.dims[last] * opt_needed_shape(needed, value)->dims[last];
}

/* Whether any thread needs its element that has this index, thread bits aside. */
static inline bool is_needed(const struct survey *s, const struct ir_value *value, uint32_t index)
{
    return !s->needed || index_is_within(&value->shape, opt_needed_shape(s->needed, value), index);
}

static inline int consumer_thread_bits(const struct ir_kernel *kernel)
{
    return LANE_BITS + (kernel->gpu.warps ? log2_of(kernel->gpu.warps) : 0);
}

/* For each consumer thread, if no two hold the same elements. */
static inline int tile_registers(const struct ir_kernel *kernel, const struct needed *needed,
                                 const struct ir_value *tile)
{
    return (held_bytes(needed, tile) >> consumer_thread_bits(kernel)) / 4;
}

static inline const struct ir_value *before_shape_ops(const struct ir_value *value)
{
    while (opt_is_shape_op(value->op))
        value = value->op->operands[0];
    return value;
}

/* Follows renamings back; `map` gets the way from the index of `value` to that of the result. */
struct ir_value *origin_of(const struct survey *s, struct ir_value *value, struct linear_map *map);
/* Whether the producer cannot run the op itself. */
bool needs_consumers(const struct survey *s, const struct ir_op *op);
/* False if `loop` is NULL. */
bool is_made_outside(const struct ir_value *value, const struct ir_op *loop);
/* Whether `op` is an ordered read that a loop may repeat until it likes the result, as if waiting for another block. */
bool may_spin(const struct ir_op *op);
/* Whether `op` is an ordered read whose result is used. */
bool is_observed(const struct survey *s, const struct ir_op *op);
/* Whether the block's earlier accesses must be over before `op`, or its later ones wait for it. */
bool is_ordering_point(const struct ir_op *op);

/* The buffer or the stage that `value` lies in; NULL unless it is a shared tile. */
static inline struct ir_value *shared_base(const struct ir_value *value)
{
    return ir_defined_by(value, IR_SHARED_TILE) ? value->op->operands[0] : NULL;
}

/* The ring of a stage that was just taken; NULL for any other value. */
static inline struct ir_op *ring_of(const struct ir_value *stage)
{
    return stage && ir_defined_by(stage, IR_STAGE_TAKE) ? stage->op->operands[0]->op : NULL;
}

static inline struct panels panels_of(const struct ir_value *tile)
{
    return (struct panels){ tile->op->gpu->offsets, tile->op->gpu->swizzle };
}

#endif
