/* Reductions and scans. Both work through an axis one index bit at a time: in registers, by a shuffle, or through
 * shared memory, as the layout has that bit. */
#include "compiler/gpu/emit.h"

enum { MAX_OPERANDS = 3 };

/* The same registers of several tiles: `rows[i]` holds register i of each. */
struct bundle {
    struct emitter *e;
    const struct ir_op *op;
    struct layout layout;
    LLVMValueRef **rows;
};

static LLVMValueRef *combine(const struct bundle *b, const LLVMValueRef *running, const LLVMValueRef *next)
{
    struct emitter *e = b->e;
    const struct ir_block *region = b->op->regions[0];
    int count = b->op->noperands;
    LLVMValueRef *results = new_values(e, count), operands[MAX_OPERANDS];
    for (int i = 0; i < 2 * count; i++)
        e->loose_values[region->args[i]->id] = i < count ? running[i] : next[i - count];
    IR_FOR_EACH_OP(op, region) {
        LLVMValueRef *values = op->code == IR_YIELD ? results : operands;
        for (int i = 0; i < op->noperands; i++) {
            const struct ir_value *operand = op->operands[i];
            values[i] = defining_block(operand) == region ? e->loose_values[operand->id] : scalar_of(e, operand);
        }
        if (op->code == IR_CONST)
            e->loose_values[op->results[0]->id] = lower_constant(e->unit, op->results[0]->dtype, op->as.bits);
        else if (op->code != IR_YIELD)
            e->loose_values[op->results[0]->id] = lower_elementwise(e->unit, op, operands);
    }
    return results;
}

static struct bundle new_bundle(struct emitter *e, const struct ir_op *op, const struct layout *layout)
{
    int count = layout_register_count(layout);
    struct bundle b = { e, op, *layout, ARENA_ARRAY(e->arena, LLVMValueRef *, count) };
    for (int reg = 0; reg < count; reg++)
        b.rows[reg] = new_values(e, op->noperands);
    return b;
}

static void set_tile(const struct bundle *b, int which, const LLVMValueRef *registers)
{
    for (int reg = 0; reg < layout_register_count(&b->layout); reg++)
        b->rows[reg][which] = registers[reg];
}

static LLVMValueRef *get_tile(const struct bundle *b, int which)
{
    LLVMValueRef *registers = new_values(b->e, layout_register_count(&b->layout));
    for (int reg = 0; reg < layout_register_count(&b->layout); reg++)
        registers[reg] = b->rows[reg][which];
    return registers;
}

static struct bundle gather_operands(struct emitter *e, const struct ir_op *op)
{
    const struct ir_value *leader = op->operands[0];
    for (int i = 1; i < op->noperands && !plan_value(e->plan, leader)->has_layout; i++)
        leader = op->operands[i];
    struct bundle b = new_bundle(e, op, layout_of(e, leader));
    for (int i = 0; i < op->noperands; i++)
        set_tile(&b, i, tile_in(e, op->operands[i], &b.layout));
    return b;
}

static void define_results(const struct bundle *b)
{
    for (int i = 0; i < b->op->nresults; i++)
        define(b->e, b->op->results[i], get_tile(b, i), &b->layout);
}

static LLVMValueRef *shuffle_row(const struct bundle *b, const LLVMValueRef *row, enum hw_shuffle mode,
                                 LLVMValueRef lane)
{
    LLVMValueRef *moved = new_values(b->e, b->op->noperands), words[2];
    for (int i = 0; i < b->op->noperands; i++) {
        enum dtype dtype = b->op->operands[i]->dtype;
        pack_words(b->e, dtype, &row[i], 1, words);
        for (int j = 0; j < word_count(dtype, 1); j++)
            words[j] = HW(b->e, shuffle, mode, words[j], lane);
        unpack_words(b->e, dtype, words, 1, &moved[i]);
    }
    return moved;
}

/* The bundle without the index bits of `dropped`, from the registers where they are zero. */
static struct bundle drop_bits(const struct bundle *b, uint32_t dropped)
{
    struct linear_map map = map_keeping(b->layout.bits, ~dropped), back;
    struct layout layout = layout_through(&b->layout, &map, b->layout.bits - __builtin_popcount(dropped));
    struct bundle smaller_bundle = new_bundle(b->e, b->op, &layout);
    back = map_inverse(&map, layout.bits);
    for (int reg = 0; reg < layout_register_count(&layout); reg++)
        for (int i = 0; i < b->op->noperands; i++)
            smaller_bundle.rows[reg][i] =
                b->rows[layout_register_of(&b->layout, map_apply(&back, layout_index_of(&layout, reg)))][i];
    return smaller_bundle;
}

/* Two lanes that combine the same pair in opposite orders must get the same bits, or uniform branches diverge. One
 * commutative instruction does, unless the product that feeds it is fused into it. */
static bool lanes_agree(const struct ir_op *op, bool is_combined_already)
{
    const struct ir_block *region = op->regions[0];
    return region->first->next == region->last && (is_combined_already || !dtype_is_float(op->operands[0]->dtype));
}

/* Reduces along those of the `*axis` bits that lie within a warp, and leaves the others in it. */
static struct bundle reduce_within_warps(struct bundle b, uint32_t *axis, bool is_combined_already)
{
    uint32_t in_registers = *axis & layout_register_bits(&b.layout), lanes = 0;
    int count = layout_register_count(&b.layout), folded = 0;
    for (uint32_t rest = in_registers; rest; rest &= rest - 1) {
        int step = layout_register_of(&b.layout, lowest_bit(rest));
        folded |= step;
        for (int reg = 0; reg < count; reg++)
            if (!(reg & folded))
                b.rows[reg] = combine(&b, b.rows[reg], b.rows[reg | step]);
    }
    for (int i = 0; i < LANE_BITS; i++) {
        if (!(b.layout.threads.image[i] & *axis))
            continue;
        lanes |= bit(i);
        for (int reg = 0; reg < count; reg++)
            if (!(reg & folded))
                b.rows[reg] =
                    combine(&b, b.rows[reg], shuffle_row(&b, b.rows[reg], HW_SHUFFLE_XOR, int32(b.e, bit(i))));
    }
    uint32_t dropped = *axis & ~layout_warp_bits(&b.layout);
    struct linear_map map = map_keeping(b.layout.bits, ~dropped);
    *axis = map_apply(&map, *axis);
    b = drop_bits(&b, dropped);
    if (lanes && !*axis && !lanes_agree(b.op, is_combined_already || in_registers)) {
        LLVMValueRef first = compute_const(b.e, LLVMAnd, b.e->thread, (WARP_SIZE - 1) & ~lanes);
        for (int reg = 0; reg < layout_register_count(&b.layout); reg++)
            b.rows[reg] = shuffle_row(&b, b.rows[reg], HW_SHUFFLE_INDEX, first);
    }
    return b;
}

/* Every warp reads all warps' partial results: a few into each thread, and the rest across its idle lanes. */
static struct bundle gather_partials(const struct bundle *b, uint32_t axis)
{
    enum { BITS_PER_THREAD = 3 };
    struct layout layout = b->layout;
    uint32_t spread = axis;
    for (int i = 0; i < BITS_PER_THREAD && layout_register_count(&b->layout) << i < WARP_SIZE / 2; i++)
        spread &= spread - 1;
    for (int i = 0; i < layout.threads.bits; i++) {
        if (layout.threads.image[i] & axis) {
            layout.threads.image[i] = 0;
        } else if (i < LANE_BITS && !layout.threads.image[i]) {
            layout.threads.image[i] = lowest_bit(spread);
            spread &= spread - 1;
        }
    }
    struct bundle gathered = new_bundle(b->e, b->op, &layout);
    for (int i = 0; i < b->op->noperands; i++)
        set_tile(&gathered, i, exchange(b->e, b->op->operands[i]->dtype, get_tile(b, i), &b->layout, &layout));
    return gathered;
}

void emit_reduction(struct emitter *e, const struct ir_op *op)
{
    uint32_t axis = ir_axis_bits(&op->operands[0]->shape, op->as.fold.axis);
    struct bundle b = reduce_within_warps(gather_operands(e, op), &axis, false);
    if (axis) {
        b = gather_partials(&b, axis);
        b = reduce_within_warps(b, &axis, true);
    }
    define_results(&b);
}

/* What the thread whose number differs in `thread_bit` holds in the same registers. */
static struct bundle partners_of(const struct bundle *b, uint32_t thread_bit)
{
    struct emitter *e = b->e;
    struct bundle partners = new_bundle(e, b->op, &b->layout);
    if (thread_bit < WARP_SIZE) {
        for (int reg = 0; reg < layout_register_count(&b->layout); reg++)
            partners.rows[reg] = shuffle_row(b, b->rows[reg], HW_SHUFFLE_XOR, int32(e, thread_bit));
        return partners;
    }
    for (int i = 0; i < b->op->noperands; i++) {
        enum dtype dtype = b->op->operands[i]->dtype;
        int offset = claim_shared(e, dtype_size(dtype) << b->layout.bits, VECTOR_BYTES);
        struct shared_tile tile = { int32(e, offset), exchange_offsets(&b->layout, &b->layout, dtype_size(dtype), 0),
                                    dtype };
        LLVMValueRef *registers = get_tile(b, i), thread = e->thread;
        shared_write(e, &tile, &b->layout, &(struct selection){ 0 }, registers);
        emit_barrier(e);
        e->thread = compute_const(e, LLVMXor, thread, thread_bit);
        shared_read(e, &tile, &b->layout, &(struct selection){ 0 }, registers);
        e->thread = thread;
        release_shared(e, offset);
        set_tile(&partners, i, registers);
    }
    return partners;
}

static LLVMValueRef *choose_row(const struct bundle *b, LLVMValueRef condition, const LLVMValueRef *x,
                                const LLVMValueRef *y)
{
    LLVMValueRef *row = new_values(b->e, b->op->noperands);
    for (int i = 0; i < b->op->noperands; i++)
        row[i] = choose(b->e->unit, condition, x[i], y[i]);
    return row;
}

/* A scan in progress: runs along the axis's `joined` bits are scanned, and `totals` has one element for each run. */
struct scan {
    struct bundle prefixes, totals;
    uint32_t joined;
};

static int total_register(const struct scan *s, int reg)
{
    struct linear_map map = map_keeping(s->prefixes.layout.bits, ~s->joined);
    return layout_register_of(&s->totals.layout, map_apply(&map, layout_index_of(&s->prefixes.layout, reg)));
}

static void join_in_registers(struct scan *s, uint32_t index_bit, uint32_t total_bit)
{
    int step = layout_register_of(&s->prefixes.layout, index_bit);
    int total_step = layout_register_of(&s->totals.layout, total_bit);
    int earlier = s->prefixes.op->as.fold.reverse ? total_step : 0;
    for (int reg = 0; reg < layout_register_count(&s->prefixes.layout); reg++)
        if ((reg & step) == (earlier ? 0 : step))
            s->prefixes.rows[reg] =
                combine(&s->prefixes, s->totals.rows[total_register(s, reg) ^ total_step], s->prefixes.rows[reg]);
    for (int reg = 0; reg < layout_register_count(&s->totals.layout); reg++)
        if (!(reg & total_step))
            s->totals.rows[reg] =
                combine(&s->totals, s->totals.rows[reg ^ earlier], s->totals.rows[reg ^ earlier ^ total_step]);
}

static void join_across_threads(struct scan *s, uint32_t thread_bit)
{
    struct emitter *e = s->prefixes.e;
    struct bundle partners = partners_of(&s->totals, thread_bit);
    LLVMValueRef is_later = compare_int(e->unit, s->prefixes.op->as.fold.reverse ? LLVMIntEQ : LLVMIntNE,
                                        compute_const(e, LLVMAnd, e->thread, thread_bit), 0);
    for (int reg = 0; reg < layout_register_count(&s->prefixes.layout); reg++) {
        LLVMValueRef *own = s->prefixes.rows[reg];
        s->prefixes.rows[reg] =
            choose_row(&partners, is_later, combine(&partners, partners.rows[total_register(s, reg)], own), own);
    }
    for (int reg = 0; reg < layout_register_count(&s->totals.layout); reg++) {
        LLVMValueRef *own = s->totals.rows[reg], *other = partners.rows[reg];
        s->totals.rows[reg] = combine(&partners, choose_row(&partners, is_later, other, own),
                                      choose_row(&partners, is_later, own, other));
    }
}

void emit_prefix_scan(struct emitter *e, const struct ir_op *op)
{
    uint32_t axis = ir_axis_bits(&op->operands[0]->shape, op->as.fold.axis);
    struct scan s = { .prefixes = gather_operands(e, op) };
    s.totals = drop_bits(&s.prefixes, 0);
    for (uint32_t rest = axis; rest; rest &= rest - 1) {
        uint32_t thread_bit = map_find(&s.prefixes.layout.threads, lowest_bit(rest));
        if (thread_bit)
            join_across_threads(&s, thread_bit);
        else
            join_in_registers(&s, lowest_bit(rest), lowest_bit(axis));
        s.totals = drop_bits(&s.totals, lowest_bit(axis));
        s.joined |= lowest_bit(rest);
    }
    define_results(&s.prefixes);
}
