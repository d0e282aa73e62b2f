/* The steps of reductions and scans. Both work through an axis one index bit at a time: in registers or by a shuffle,
 * as the layout has that bit. */
#include "compiler/gpu/emit/emit.h"

/* The same registers of several tiles: `rows[i]` holds register i of each. */
struct bundle {
    struct emitter *e;
    const struct ir_op *op;
    struct layout layout;
    LLVMValueRef **rows;
};

static int width_of(const struct ir_op *op)
{
    return op->regions[0]->nargs / 2;
}

static LLVMValueRef *combine(const struct bundle *b, const LLVMValueRef *running, const LLVMValueRef *next)
{
    struct emitter *e = b->e;
    const struct ir_block *region = b->op->regions[0];
    int count = width_of(b->op);
    LLVMValueRef *results = new_values(e, count), operands[IR_MAX_ELEMENTWISE_OPERANDS];
    for (int i = 0; i < 2 * count; i++)
        define_scalar(e, region->args[i], i < count ? running[i] : next[i - count]);
    IR_FOR_EACH_OP(op, region) {
        for (int i = 0; i < op->noperands; i++)
            (op->code == IR_YIELD ? results : operands)[i] = scalar_of(e, op->operands[i]);
        if (ir_op_class(op) == IR_ELEMENTWISE)
            define_scalar(e, op->results[0], lower_elementwise(e->unit, op, operands));
    }
    return results;
}

static struct bundle new_bundle(struct emitter *e, const struct ir_op *op, const struct layout *layout)
{
    int count = layout_register_count(layout);
    struct bundle b = { e, op, *layout, ARENA_ARRAY(e->arena, LLVMValueRef *, count) };
    for (int reg = 0; reg < count; reg++)
        b.rows[reg] = new_values(e, width_of(op));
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

/* From the op's operands, or to its results, from `first` on. */
static struct bundle gather_operands(struct emitter *e, const struct ir_op *op, int first, const struct layout *layout)
{
    struct bundle b = new_bundle(e, op, layout);
    for (int i = 0; i < width_of(op); i++)
        set_tile(&b, i, registers_of(e, op->operands[first + i], layout));
    return b;
}

static void define_results(const struct bundle *b, int first)
{
    for (int i = 0; i < width_of(b->op); i++)
        define(b->e, b->op->results[first + i], get_tile(b, i));
}

static LLVMValueRef *shuffle_row(const struct bundle *b, const LLVMValueRef *row, enum hw_shuffle mode,
                                 LLVMValueRef lane)
{
    LLVMValueRef *moved = new_values(b->e, width_of(b->op)), words[2];
    for (int i = 0; i < width_of(b->op); i++) {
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
        for (int i = 0; i < width_of(b->op); i++)
            smaller_bundle.rows[reg][i] =
                b->rows[layout_register_of(&b->layout, map_apply(&back, layout_index_of(&layout, reg)))][i];
    return smaller_bundle;
}

void emit_warp_reduce(struct emitter *e, const struct ir_op *op)
{
    struct layout layout = layout_attribute(op, &op->operands[0]->shape);
    struct bundle b = gather_operands(e, op, 0, &layout);
    uint32_t in_registers = op->gpu->mask & layout_register_bits(&layout), lanes = 0;
    int count = layout_register_count(&b.layout), folded = 0;
    for (uint32_t rest = in_registers; rest; rest &= rest - 1) {
        int step = layout_register_of(&b.layout, lowest_bit(rest));
        folded |= step;
        for (int reg = 0; reg < count; reg++)
            if (!(reg & folded))
                b.rows[reg] = combine(&b, b.rows[reg], b.rows[reg | step]);
    }
    for (int i = 0; i < LANE_BITS; i++) {
        if (!(b.layout.threads.image[i] & op->gpu->mask))
            continue;
        lanes |= bit(i);
        for (int reg = 0; reg < count; reg++)
            if (!(reg & folded))
                b.rows[reg] =
                    combine(&b, b.rows[reg], shuffle_row(&b, b.rows[reg], HW_SHUFFLE_XOR, int32(b.e, bit(i))));
    }
    b = drop_bits(&b, op->gpu->mask);
    if (op->gpu->agrees) {
        LLVMValueRef first = compute_const(b.e, LLVMAnd, b.e->thread, (WARP_SIZE - 1) & ~lanes);
        for (int reg = 0; reg < layout_register_count(&b.layout); reg++)
            b.rows[reg] = shuffle_row(&b, b.rows[reg], HW_SHUFFLE_INDEX, first);
    }
    define_results(&b, 0);
}

/* What the thread whose number differs in `thread_bit` holds in the same registers. Another warp's come as operands. */
static struct bundle partners_of(const struct bundle *b, uint32_t thread_bit)
{
    if (thread_bit >= WARP_SIZE)
        return gather_operands(b->e, b->op, 2 * width_of(b->op), &b->layout);
    struct bundle partners = new_bundle(b->e, b->op, &b->layout);
    for (int reg = 0; reg < layout_register_count(&b->layout); reg++)
        partners.rows[reg] = shuffle_row(b, b->rows[reg], HW_SHUFFLE_XOR, int32(b->e, thread_bit));
    return partners;
}

static LLVMValueRef *choose_row(const struct bundle *b, LLVMValueRef condition, const LLVMValueRef *x,
                                const LLVMValueRef *y)
{
    LLVMValueRef *row = new_values(b->e, width_of(b->op));
    for (int i = 0; i < width_of(b->op); i++)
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

void emit_warp_scan(struct emitter *e, const struct ir_op *op)
{
    struct layout layout = layout_attribute(op, &op->operands[0]->shape);
    struct linear_map kept = map_keeping(layout.bits, ~op->gpu->index);
    struct layout totals = layout_through(&layout, &kept, layout.bits - __builtin_popcount(op->gpu->index));
    struct scan s = { gather_operands(e, op, 0, &layout), gather_operands(e, op, width_of(op), &totals),
                      op->gpu->index };
    uint32_t total_bit = map_apply(&kept, lowest_bit(op->gpu->mask));
    for (uint32_t rest = op->gpu->mask; rest; rest &= rest - 1) {
        uint32_t thread_bit = map_find(&layout.threads, lowest_bit(rest));
        if (thread_bit)
            join_across_threads(&s, thread_bit);
        else
            join_in_registers(&s, lowest_bit(rest), total_bit);
        s.totals = drop_bits(&s.totals, total_bit);
        s.joined |= lowest_bit(rest);
    }
    define_results(&s.prefixes, 0);
    define_results(&s.totals, width_of(op));
}
