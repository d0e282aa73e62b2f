/* Elements that change warps go through shared memory. This spells those stores and loads out, so that later passes can
 * place their buffers and barriers. */
#include "compiler/gpu/lower/edit.h"

enum { EXCHANGE_BYTES = 32768, PIPELINED_EXCHANGE_BYTES = 16384, PARTIAL_BITS_PER_THREAD = 3, MAX_GATHERED = 32 };
enum { SMALL_EXCHANGE_BYTES = 1024 };

struct exchanger {
    const struct survey *s;
    struct ir_builder b;
};

static struct ir_value *new_tile(struct exchanger *x, const struct ir_value *like, const struct linear_map *offsets,
                                 int bytes, bool per_warp)
{
    int align = (int)lesser(greater(bytes, VECTOR_BYTES), BANK_ROW_BYTES);
    struct ir_value *buffer =
        build_handle(&x->b, IR_SHARED_ALLOC, NO_OPERANDS, WITH(.bytes = bytes, .align = align, .per_warp = per_warp));
    return build_shared_tile(&x->b, buffer, 0, like, &(struct panels){ *offsets, 0 });
}

static bool stays_within_warps(const struct layout *from, const struct layout *to)
{
    for (int i = LANE_BITS; i < from->threads.bits; i++)
        if (!from->threads.image[i] || from->threads.image[i] != to->threads.image[i])
            return false;
    return true;
}

/* With `flip`, each thread gets the elements whose indices differ in those bits. */
static struct ir_value *exchange(struct exchanger *x, struct ir_value *value, const struct layout *from,
                                 const struct layout *to, uint32_t flip)
{
    /* A large tile goes in rounds, along bits that are registers on both sides. */
    int bytes = tile_bytes(value), limit = x->s->has_producer ? PIPELINED_EXCHANGE_BYTES : EXCHANGE_BYTES;
    uint32_t mask = 0, index = 0;
    for (int i = from->bits - 1; i >= 0 && bytes > limit; i--) {
        if (bit(i) & layout_register_bits(from) & layout_register_bits(to)) {
            mask |= bit(i);
            bytes /= 2;
        }
    }
    struct linear_map offsets = exchange_offsets(from, to, dtype_size(value->dtype), mask);
    struct ir_value *tile = new_tile(x, value, &offsets, bytes, !flip && stays_within_warps(from, to)), *moved = NULL;
    do {
        build_op(&x->b, IR_SHARED_STORE, OPERANDS(tile, value),
                 WITH(.layout = from->threads, .mask = mask, .index = index));
        struct ir_op *load = build_op(&x->b, IR_SHARED_LOAD, (struct ir_value *[]){ tile, moved }, 1 + !!moved,
                                      WITH(.mask = mask, .index = index, .flip = flip));
        moved = add_result_like(x->b.kernel, load, value, to);
    } while ((index = next_subset(index, mask)));
    return moved;
}

/* Even for a scalar, with all the consumers' thread bits. */
static struct layout full_layout(const struct exchanger *x, const struct ir_value *value)
{
    struct layout layout = layout_of(value);
    layout.threads.bits = x->s->thread_bits;
    return layout;
}

static struct ir_value *spill(struct exchanger *x, const struct ir_op *op)
{
    struct ir_value *whole = op->operands[0];
    struct panels in_order = panels_row_major(index_bit_count(&whole->shape), dtype_size(whole->dtype));
    struct ir_value *tile = new_tile(x, whole, &in_order.plain, tile_bytes(whole), false);
    build_op(&x->b, IR_SHARED_STORE, OPERANDS(tile, whole), WITH(.layout = op->gpu->layout));
    return tile;
}

static struct ir_value *lower_take(struct exchanger *x, const struct ir_op *op)
{
    struct layout layout = layout_of(op->results[0]);
    struct ir_value *tile = spill(x, op);
    return add_result_like(x->b.kernel, build_op(&x->b, IR_SHARED_GATHER, OPERANDS(tile, op->operands[1]), NULL),
                           op->results[0], &layout);
}

static bool picks_registers(const struct ir_op *extract)
{
    struct linear_map map = map_to_operand(extract);
    return !(map_reach(&extract->gpu->layout) & ~map_reach(&map));
}

static struct ir_value *lower_extract(struct exchanger *x, const struct ir_op *op)
{
    struct ir_builder *b = &x->b;
    const struct ir_value *part = op->results[0];
    struct ir_value *whole = spill(x, op), *start = ir_int(b, DT_I32, 0);
    for (int axis = 0; axis < part->shape.rank; axis++) {
        int bytes = dtype_size(part->dtype) * part->shape.dims[axis] << axis_first_bit(&whole->shape, axis);
        start = ir_binary(b, IR_ADD, start, ir_binary(b, IR_MUL, op->operands[1 + axis], ir_int(b, DT_I32, bytes)));
    }
    struct linear_map map = map_to_operand(op);
    struct panels panels = { map_compose(&whole->op->gpu->offsets, &map), 0 };
    struct ir_value *tile = build_shared_tile(b, shared_base(whole), 0, part, &panels);
    ir_add_operand(b->kernel, tile->op, start);
    struct layout layout = layout_of(part);
    return add_result_like(b->kernel, build_op(b, IR_SHARED_LOAD, OPERANDS(tile), NULL), part, &layout);
}

/* An op with the region of the reduction or scan `fold`. */
static struct ir_op *build_step(struct exchanger *x, const struct ir_op *fold, enum ir_opcode code,
                                struct ir_value *const *operands, int count, const struct ir_gpu *gpu)
{
    struct ir_kernel *kernel = x->b.kernel;
    const struct ir_block *region = fold->regions[0];
    struct ir_op *step = build_op(&x->b, code, operands, count, gpu);
    step->as.fold.reverse = fold->as.fold.reverse;
    for (int i = 0; i < region->nargs; i++)
        ir_add_arg(kernel, step->regions[0], region->args[i]->dtype, NULL);
    struct ir_builder inner = ir_builder_at_end(&x->b, step->regions[0]);
    IR_FOR_EACH_OP(op, region) {
        struct ir_op *copy = op->note = ir_clone(&inner, op, NULL, 0);
        for (int i = 0; i < op->noperands; i++) {
            const struct ir_value *value = op->operands[i];
            if (ir_defining_block(value) == region)
                copy->operands[i] =
                    value->op ? ((struct ir_op *)value->op->note)->results[0] : inner.block->args[value->index];
        }
    }
    return step;
}

static struct layout without_bits(const struct layout *layout, uint32_t dropped)
{
    struct linear_map kept = map_keeping(layout->bits, ~dropped);
    return layout_through(layout, &kept, layout->bits - __builtin_popcount(dropped));
}

/* A tile of rank 1, between two steps. */
static struct ir_value *add_flat_result(struct exchanger *x, struct ir_op *step, enum dtype dtype,
                                        const struct layout *layout)
{
    return add_result_like(x->b.kernel, step,
                           &(struct ir_value){ .dtype = dtype, .shape = { 1, { 1 << layout->bits } } }, layout);
}

/* Every warp reads all warps' partial results: a few into each thread, and the rest across its idle lanes. */
static struct layout gathering_layout(const struct layout *partials, uint32_t axis)
{
    struct layout layout = *partials;
    uint32_t spread = axis;
    for (int i = 0; i < PARTIAL_BITS_PER_THREAD && layout_register_count(partials) << i < WARP_SIZE / 2; i++)
        spread &= spread - 1;
    for (int i = 0; i < layout.threads.bits; i++) {
        if (layout.threads.image[i] & axis) {
            layout.threads.image[i] = 0;
        } else if (i < LANE_BITS && !layout.threads.image[i]) {
            layout.threads.image[i] = lowest_bit(spread);
            spread &= spread - 1;
        }
    }
    return layout;
}

/* Where there are too many for that, the warps that would all get the same results each take some of them. */
static struct layout sharing_layout(const struct layout *gathering, const struct layout *partials, uint32_t axis)
{
    struct layout layout = *gathering;
    uint32_t spare = layout_register_bits(&layout) & ~axis;
    if (layout_register_count(&layout) <= MAX_GATHERED)
        return layout;
    for (int i = LANE_BITS; i < layout.threads.bits && spare; i++) {
        if (partials->threads.image[i] & axis) {
            layout.threads.image[i] = highest_bit(spare);
            spare &= ~highest_bit(spare);
        }
    }
    return layout;
}

static void lower_reduction(struct exchanger *x, struct ir_op *op, struct ir_value **values)
{
    struct layout layout = layout_attribute(op, &op->operands[0]->shape);
    uint32_t axis = ir_axis_bits(&op->operands[0]->shape, op->as.fold.axis),
             in_warps = axis & ~layout_warp_bits(&layout);
    struct layout wanted = without_bits(&layout, axis);
    bool is_shared = false, is_combined = in_warps != axis || (axis & layout_register_bits(&layout));
    if (in_warps != axis) {
        struct ir_op *step =
            build_step(x, op, IR_WARP_REDUCE, values, op->noperands, WITH(.layout = layout.threads, .mask = in_warps));
        struct linear_map kept = map_keeping(layout.bits, ~in_warps);
        struct layout partials = without_bits(&layout, in_warps);
        axis = map_apply(&kept, axis);
        struct layout gathering = gathering_layout(&partials, axis);
        layout = sharing_layout(&gathering, &partials, axis);
        is_shared = !layout_equal(&layout, &gathering);
        for (int i = 0; i < op->noperands; i++)
            values[i] = exchange(x, add_flat_result(x, step, values[i]->dtype, &partials), &partials, &layout, 0);
        /* With all the stores first, one barrier serves every operand. */
        for (int i = 0; i < op->noperands && tile_bytes(values[i]) <= SMALL_EXCHANGE_BYTES; i++)
            ir_op_move(values[i]->op, op);
    }
    /* Two lanes that combine the same pair in opposite orders must get the same bits, or uniform branches diverge. One
     * commutative instruction does, unless the product that feeds it is fused into it. */
    const struct ir_block *region = op->regions[0];
    bool is_symmetric = region->first->next == region->last && (is_combined || !dtype_is_float(values[0]->dtype));
    bool agrees = !is_symmetric && (axis & map_reach(&layout.threads));
    struct ir_op *step = build_step(x, op, IR_WARP_REDUCE, values, op->noperands,
                                    WITH(.layout = layout.threads, .mask = axis, .agrees = agrees));
    layout = without_bits(&layout, axis);
    for (int i = 0; i < op->noperands; i++)
        values[i] = add_result_like(x->b.kernel, step, op->results[i], &layout);
    for (int i = 0; i < op->noperands && is_shared; i++)
        values[i] = exchange(x, values[i], &layout, &wanted, 0);
}

/* Each step takes a run of the axis's bits that lie within warps, or one that chooses the warp. */
static void lower_scan(struct exchanger *x, struct ir_op *op, struct ir_value **values)
{
    int count = op->noperands;
    struct layout layout = layout_attribute(op, &op->operands[0]->shape), totals = layout;
    uint32_t axis = ir_axis_bits(&op->operands[0]->shape, op->as.fold.axis), warps = layout_warp_bits(&layout);
    for (int i = 0; i < count; i++)
        values[count + i] = values[i];
    for (uint32_t done = 0, rest = axis, mask; rest; done |= mask, rest &= ~mask) {
        bool crosses_warps = lowest_bit(rest) & warps;
        mask = crosses_warps ? lowest_bit(rest) : rest & (lowest_bit(rest & warps) - 1);
        for (int i = 0; i < count && crosses_warps; i++)
            values[2 * count + i] = exchange(x, values[count + i], &totals, &totals, lowest_bit(axis));
        struct ir_op *step = build_step(x, op, IR_WARP_SCAN, values, (2 + crosses_warps) * count,
                                        WITH(.layout = layout.threads, .mask = mask, .index = done));
        totals = without_bits(&layout, done | mask);
        for (int i = 0; i < count; i++)
            values[i] = add_result_like(x->b.kernel, step, op->results[i], &layout);
        for (int i = 0; i < count; i++)
            values[count + i] = add_flat_result(x, step, values[i]->dtype, &totals);
    }
}

/* Gives what stands for the op's results, or NULL if it stays. */
static struct ir_value **lower(struct exchanger *x, struct ir_op *op)
{
    bool is_fold = op->code == IR_REDUCE || op->code == IR_SCAN;
    if (!is_fold && op->code != IR_CONVERT_LAYOUT && !(op->code == IR_EXTRACT && !picks_registers(op)) &&
        !(op->code == IR_TAKE && !ir_defined_by(op->operands[0], IR_TABLE)))
        return NULL;
    struct ir_value **values = ARENA_ARRAY(x->s->arena, struct ir_value *, 3 * op->nresults);
    for (int i = 0; i < op->nresults; i++)
        values[i] = op->operands[i];
    if (is_fold) {
        (op->code == IR_REDUCE ? lower_reduction : lower_scan)(x, op, values);
        return values;
    }
    struct layout from = full_layout(x, op->operands[0]), to = full_layout(x, op->results[0]);
    values[0] = op->code == IR_TAKE      ? lower_take(x, op)
                : op->code == IR_EXTRACT ? lower_extract(x, op)
                                         : exchange(x, op->operands[0], &from, &to, 0);
    values[0] = keep_facts(&x->b, values[0], x->s->facts[op->results[0]->id]);
    return values;
}

bool gpu_lower_exchanges(struct job *job)
{
    struct exchanger x = { .s = survey_kernel(job, SURVEY_FACTS) };
    bool changed = false;
    for (int i = 0; i < x.s->op_count; i++) {
        struct ir_op *op = x.s->ops[i];
        x.b = ir_builder_before(job->kernel, op);
        struct ir_value **values = lower(&x, op);
        for (int j = 0; values && j < op->nresults; j++)
            ir_replace(op->results[j], values[j]);
        if (values)
            ir_op_erase(op);
        changed |= values != NULL;
    }
    ir_apply_replacements(job->kernel->body);
    return changed;
}
