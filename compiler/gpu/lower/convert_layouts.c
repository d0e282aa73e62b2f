/* After this pass every op finds its operands where it needs them: in the registers of one layout, or in shared memory.
 * Cheap tiles and renamings are made where they are used, in the layout wanted there, and the originals die. The
 * producer makes all its tiles that way. */
#include "compiler/gpu/layout/access.h"
#include "compiler/gpu/layout/mma.h"
#include "compiler/gpu/lower/edit.h"

enum {
    MAX_PARKED_BYTES = 32 * 1024, /* more would leave the rings too little */
    HOISTED_REGISTERS = 40,
    MAX_FREE_EXTRACT_BITS = 2,
};

/* One more way in which a value is at hand. Forms last until the region that made them ends. */
struct form {
    int id;
    struct ir_value *value;
    const struct ir_op *copy_for; /* NULL for registers; else the MMA that reads this copy in shared memory */
    struct form *older_of_value, *older;
};

struct converter {
    const struct survey *s;
    struct ir_builder b;
    bool in_producer;
    struct layout *assigned; /* by id, as is the next */
    struct form **forms, *newest;
};

static struct ir_value *remember(struct converter *c, const struct ir_value *value, struct ir_value *as,
                                 const struct ir_op *copy_for)
{
    struct form form = { value->id, as, copy_for, c->forms[value->id], c->newest };
    c->forms[value->id] = c->newest = arena_copy(c->s->arena, &form, 1, sizeof form);
    return as;
}

static void forget_forms(struct converter *c, const struct form *keep)
{
    for (; c->newest != keep; c->newest = c->newest->older)
        c->forms[c->newest->id] = c->newest->older_of_value;
}

static bool is_made_on_demand(const struct converter *c, const struct ir_value *value)
{
    enum residence residence = c->s->residences[value->id];
    return !is_uniform(value) &&
           (residence == REMATERIALIZED || residence == RENAMED || (c->in_producer && residence != IN_SHARED));
}

static struct layout source_layout(const struct ir_op *op, const struct layout *layout)
{
    struct linear_map map = map_to_operand(op);
    return layout_through(layout, &map, index_bit_count(&op->operands[0]->shape));
}

static struct ir_value *in_layout(struct converter *c, struct ir_value *value, const struct layout *layout);

static struct ir_value *make_again(struct converter *c, const struct ir_op *op, const struct layout *layout)
{
    struct ir_value **operands = arena_copy(c->s->arena, op->operands, op->noperands, sizeof *operands);
    struct layout source = opt_is_shape_op(op) ? source_layout(op, layout) : *layout;
    for (int i = op->code == IR_TAKE; i < op->noperands; i++) /* a table stays in memory */
        operands[i] = in_layout(c, operands[i], &source);
    struct ir_op *copy = ir_build(&c->b, op->code, operands, op->noperands);
    copy->as = op->as;
    copy->gpu = op->gpu;
    copy->location = op->location;
    return add_result_like(c->s->kernel, copy, op->results[0], layout);
}

static struct ir_value *in_layout(struct converter *c, struct ir_value *value, const struct layout *layout)
{
    if (is_uniform(value) || ir_defined_by(value, IR_CONST))
        return value;
    for (const struct form *form = c->forms[value->id]; form; form = form->older_of_value) {
        struct layout has = layout_of(form->value);
        if (!form->copy_for && layout_equal(&has, layout))
            return form->value;
    }
    if (is_made_on_demand(c, value))
        return remember(c, value, make_again(c, value->op, layout), NULL);
    struct layout own = layout_of(value);
    bool is_shared = c->s->residences[value->id] == IN_SHARED;
    if (!is_shared && layout_equal(&own, layout))
        return value;
    struct ir_op *move = build_op(&c->b, is_shared ? IR_SHARED_LOAD : IR_CONVERT_LAYOUT, OPERANDS(value), NULL);
    return remember(c, value, add_result_like(c->s->kernel, move, value, layout), NULL);
}

static void bring(struct converter *c, struct ir_op *op, int operand, const struct layout *layout)
{
    op->operands[operand] = in_layout(c, op->operands[operand], layout);
}

/* For a value that arises in another layout than it was assigned. It is converted now, not in a loop that uses it. */
static void arises_in(struct converter *c, struct ir_value *value, const struct layout *layout, struct ir_op *before)
{
    struct ir_builder b = c->b;
    set_layout(c->s->kernel, value, layout);
    c->b = ir_builder_before(c->s->kernel, before);
    in_layout(c, value, &c->assigned[value->id]);
    c->b = b;
}

static bool is_readable(const struct ir_op *mma, int role, const struct panels *panels)
{
    struct descriptor_form form;
    return mma->gpu->unit != MMA_WGMMA || mma_descriptor_form(mma, role, panels, &form);
}

/* Rows run the way that the registers' vectors do, if the MMA can read them so. */
static struct ir_value *copy_to_shared(struct converter *c, const struct ir_op *mma, int role)
{
    struct ir_value *value = mma->operands[role];
    const struct layout *layout = &c->assigned[value->id];
    struct mma_axes axes = mma_form_of(mma).axes[role];
    uint32_t registers = layout_register_bits(layout), outer = axes.m | axes.n;
    struct panels panels = panels_new(layout->bits, dtype_size(value->dtype), outer, axes.k);
    if ((registers & lowest_bit(axes.k)) || !(registers & lowest_bit(outer)) || !is_readable(mma, role, &panels))
        panels = panels_new(layout->bits, dtype_size(value->dtype), axes.k, outer);
    struct ir_value *held = in_layout(c, value, layout);
    c->b.location = value->op ? value->op->location : c->b.location;
    struct ir_value *buffer =
        build_handle(&c->b, IR_SHARED_ALLOC, NO_OPERANDS, WITH(.bytes = tile_bytes(value), .align = PANEL_ALIGNMENT));
    struct ir_value *tile = build_shared_tile(&c->b, buffer, 0, value, &panels);
    build_op(&c->b, IR_SHARED_STORE, OPERANDS(tile, held), WITH(.layout = layout->threads));
    return tile;
}

static bool suits_registers(const struct converter *c, const struct ir_op *mma, int role)
{
    struct ir_value *value = mma->operands[role];
    struct linear_map map;
    const struct ir_value *origin = origin_of(c->s, value, &map);
    struct mma_form form = mma_form_of(mma);
    /* Reading a loop's fixed left operand from shared memory is faster than copying its registers at every step. */
    bool is_better_parked =
        is_made_outside(origin, ir_enclosing_loop(mma->block)) && tile_bytes(value) <= MAX_PARKED_BYTES;
    if (form.unit == MMA_FMA || (form.unit == MMA_WGMMA && (role == MMA_B || is_better_parked)))
        return false;
    struct layout wanted = layout_through(&form.layouts[role], &map, index_bit_count(&origin->shape));
    return c->s->residences[value->id] == REMATERIALIZED || c->s->residences[origin->id] == IN_SHARED ||
           layout_equal(&c->assigned[origin->id], &wanted);
}

/* The operand's stage, if the MMA can read it as it lies there. */
static bool find_in_stage(const struct converter *c, const struct ir_op *mma, int role, const struct ir_value **tile,
                          struct panels *panels)
{
    struct linear_map map;
    *tile = origin_of(c->s, mma->operands[role], &map);
    if (c->s->residences[(*tile)->id] != IN_SHARED)
        return false;
    *panels = panels_of(*tile);
    panels->plain = map_compose(&panels->plain, &map);
    return is_readable(mma, role, panels);
}

static struct ir_value *find_copy(const struct converter *c, const struct ir_op *mma, int role)
{
    for (const struct form *form = c->forms[mma->operands[role]->id]; form; form = form->older_of_value)
        if (form->copy_for == mma && form->value->op->mark == role)
            return form->value;
    return NULL;
}

static struct ir_value *place_operand(struct converter *c, const struct ir_op *mma, int role,
                                      const struct layout *layout)
{
    const struct ir_value *tile;
    struct panels panels;
    if (find_in_stage(c, mma, role, &tile, &panels)) {
        struct ir_value *renamed =
            build_shared_tile(&c->b, shared_base(tile), tile->op->gpu->offset, mma->operands[role], &panels);
        ir_edit_gpu(c->s->kernel, renamed->op)->bytes = tile->op->gpu->bytes;
        return renamed;
    }
    if (suits_registers(c, mma, role))
        return in_layout(c, mma->operands[role], layout);
    struct ir_value *copy = find_copy(c, mma, role);
    return copy ? copy : copy_to_shared(c, mma, role);
}

static void convert_mma(struct converter *c, struct ir_op *op)
{
    struct mma_form form = mma_form_of(op);
    for (int role = MMA_A; role <= MMA_B; role++)
        op->operands[role] = place_operand(c, op, role, &form.layouts[role]);
    bring(c, op, MMA_ACC, &form.layouts[MMA_ACC]);
    if (form.unit == MMA_WGMMA) /* converting now would be waiting for it */
        set_layout(c->s->kernel, op->results[0], &form.layouts[MMA_ACC]);
    else
        arises_in(c, op->results[0], &form.layouts[MMA_ACC], op->next);
}

/* Operands that a loop does not change go to shared memory before it. */
static void hoist_operands(struct converter *c, const struct ir_op *loop)
{
    for (int i = loop->mark; i < end_of(c->s, loop); i++) {
        const struct ir_op *mma = c->s->ops[i];
        for (int role = MMA_A; role <= MMA_B && mma->code == IR_MMA; role++) {
            const struct ir_value *origin;
            struct panels panels;
            if (!find_in_stage(c, mma, role, &origin, &panels) && is_made_outside(origin, loop) &&
                !suits_registers(c, mma, role) && !find_copy(c, mma, role))
                remember(c, mma->operands[role], copy_to_shared(c, mma, role), mma)->op->mark = role;
        }
    }
}

static struct layout operand_layout(const struct ir_op *access, int operand)
{
    struct layout layout = access_layout_of(access);
    if (operand >= ACCESS_FIRST_INDEX && (access->gpu->row_axes & bit(operand - ACCESS_FIRST_INDEX)))
        layout.threads = access->gpu->rows;
    return layout;
}

static void hoist_tile(struct converter *c, const struct ir_op *loop, struct ir_value *value,
                       const struct layout *layout, int *registers_left, int *steps_left)
{
    const struct ir_op *op = value->op;
    if (!is_made_on_demand(c, value) || ir_op_class(op) == IR_LEAF || --*steps_left < 0)
        return;
    if (opt_is_shape_op(op) || op->code == IR_CAST || !is_made_outside(value, loop)) {
        struct layout source = opt_is_shape_op(op) ? source_layout(op, layout) : *layout;
        for (int i = 0; i < op->noperands; i++)
            hoist_tile(c, loop, op->operands[i], &source, registers_left, steps_left);
    } else if (layout_register_count(layout) <= *registers_left) {
        *registers_left -= layout_register_count(layout);
        in_layout(c, value, layout);
    }
}

/* In a loop, the producer has no time to load or divide the same indices again at every step. */
static void hoist_indices(struct converter *c, const struct ir_op *loop)
{
    int registers_left = HOISTED_REGISTERS;
    for (int i = loop->mark; i < end_of(c->s, loop); i++) {
        const struct ir_op *copy = c->s->ops[i];
        if (ir_op_class(copy) != IR_ACCESS || copy->gpu->fill <= FILL_TMA || copy->block->owner->code == IR_ROUNDS)
            continue;
        int steps_left = OPT_SEARCH_BUDGET;
        for (int j = ACCESS_MASK; j < copy->noperands; j++) {
            struct layout layout = operand_layout(copy, j);
            hoist_tile(c, loop, copy->operands[j], &layout, &registers_left, &steps_left);
        }
    }
}

static void convert_access(struct converter *c, struct ir_op *op)
{
    for (int i = ACCESS_MASK; i < op->noperands; i++) {
        struct layout layout = operand_layout(op, i);
        if (i != ACCESS_EXPECTED || op->code == IR_ATOMIC)
            bring(c, op, i, &layout);
    }
    /* The threads that only hold copies have not made the access. */
    struct layout layout = access_layout_of(op);
    if (op->nresults && use_count(c->s, op->results[0]) && layout_copy_bits(&layout) &&
        (op->code == IR_ATOMIC || op->gpu->owners_only)) {
        struct ir_builder b = builder_after(c->s->kernel, op);
        struct ir_op *broadcast = build_op(&b, IR_CONVERT_LAYOUT, NO_OPERANDS, NULL);
        ir_add_operand(b.kernel, broadcast, hand_down(b.kernel, op->results[0], broadcast));
    }
}

static void convert_fold(struct converter *c, struct ir_op *op)
{
    const struct ir_value *leader = op->operands[0];
    for (int i = 1; i < op->noperands && !leader->layout; i++)
        leader = op->operands[i];
    struct layout layout = c->assigned[leader->id], result = layout;
    ir_edit_gpu(c->s->kernel, op)->layout = layout.threads;
    if (op->code == IR_REDUCE) {
        struct linear_map kept = map_keeping(layout.bits, ~ir_axis_bits(&leader->shape, op->as.fold.axis));
        result = layout_through(&layout, &kept, index_bit_count(&op->results[0]->shape));
    }
    for (int i = 0; i < op->noperands; i++) {
        bring(c, op, i, &layout);
        arises_in(c, op->results[i], &result, op->next);
    }
}

/* It is free if it only picks among each thread's own registers. */
static void convert_extract(struct converter *c, struct ir_op *op)
{
    const struct ir_value *whole = op->operands[0];
    struct linear_map map = map_to_operand(op), inverse = map_inverse(&map, index_bit_count(&whole->shape));
    uint32_t picked = low_bits(inverse.bits) & ~map_reach(&map);
    bool has_any_layout =
        c->s->residences[whole->id] == REMATERIALIZED && __builtin_popcount(picked) <= MAX_FREE_EXTRACT_BITS;
    for (int i = 1; i < op->noperands; i++)
        has_any_layout &= ir_defined_by(op->operands[i], IR_CONST) != NULL;
    struct layout source =
        has_any_layout ? source_layout(op, &c->assigned[op->results[0]->id]) : c->assigned[whole->id];
    ir_edit_gpu(c->s->kernel, op)->layout = source.threads;
    bring(c, op, 0, &source);
    struct layout result = layout_through(&source, &inverse, map.bits);
    if (!(picked & ~layout_register_bits(&source)))
        arises_in(c, op->results[0], &result, op->next);
}

static void convert_block(struct converter *c, struct ir_block *block);

static void convert_control(struct converter *c, struct ir_op *op)
{
    for (int i = 0; i < op->nresults && ir_is_loop(op); i++)
        *ir_carried_first(op, i) = in_layout(c, *ir_carried_first(op, i), &c->assigned[op->results[i]->id]);
    const struct form *outside = c->newest;
    if (ir_is_loop(op) && !op->gpu->persistent)
        (c->in_producer ? hoist_indices : hoist_operands)(c, op);
    for (int i = 0; i < op->nregions; i++) {
        const struct form *scope = c->newest;
        struct ir_block *region = op->regions[i];
        struct ir_op *first = region->first;
        c->in_producer = op->code == IR_IF_PRODUCER ? i == 0 : c->in_producer;
        for (int j = 0; j < op->nresults && ir_is_loop(op); j++)
            arises_in(c, ir_carried_arg(op, j), &c->assigned[op->results[j]->id], first);
        convert_block(c, region);
        for (int j = 0; j < op->nresults; j++)
            *ir_yielded(region, j) = in_layout(c, *ir_yielded(region, j), &c->assigned[op->results[j]->id]);
        forget_forms(c, scope);
    }
    forget_forms(c, outside);
}

static void convert_op(struct converter *c, struct ir_op *op)
{
    if (ir_op_class(op) == IR_CONTROL || op->code == IR_IF_PRODUCER || op->code == IR_ROUNDS) {
        convert_control(c, op);
    } else if (ir_op_class(op) == IR_ACCESS) {
        convert_access(c, op);
    } else if (op->code == IR_MMA) {
        convert_mma(c, op);
    } else if (op->code == IR_REDUCE || op->code == IR_SCAN) {
        convert_fold(c, op);
    } else if (op->code == IR_EXTRACT) {
        convert_extract(c, op);
    } else if (op->code == IR_TAKE) {
        const struct layout *table = &c->assigned[op->operands[0]->id];
        ir_edit_gpu(c->s->kernel, op)->layout = table->threads;
        if (!ir_defined_by(op->operands[0], IR_TABLE))
            bring(c, op, 0, table);
        bring(c, op, 1, &c->assigned[op->results[0]->id]);
    } else if (op->code == IR_SHARED_STORE || op->code == IR_SHARED_ADD) {
        struct layout layout = layout_attribute(op, &op->operands[1]->shape);
        for (int i = 1; i < op->noperands; i++)
            bring(c, op, i, &layout);
    } else if (ir_op_class(op) == IR_ELEMENTWISE || opt_is_shape_op(op)) {
        const struct layout *layout = &c->assigned[op->results[0]->id];
        struct layout source = opt_is_shape_op(op) ? source_layout(op, layout) : *layout;
        for (int i = 0; i < op->noperands; i++)
            bring(c, op, i, &source);
    }
}

/* Leaves the builder before the yield. Ops that the pass has added have no note. */
static void convert_block(struct converter *c, struct ir_block *block)
{
    IR_FOR_EACH_OP(op, block) {
        c->b = ir_builder_before(c->s->kernel, op);
        if (op->note && !(op->nresults == 1 && is_made_on_demand(c, op->results[0])))
            convert_op(c, op);
    }
}

static void note_assigned(struct converter *c, struct ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        const struct ir_value *value = values[i];
        struct layout *layout = &c->assigned[value->id];
        *layout = value->layout ? layout_of(value) : layout_plain(index_bit_count(&value->shape), c->s->thread_bits);
        if (shared_base(value) && value->op->gpu->layout.bits)
            *layout = layout_attribute(value->op, &value->shape);
    }
}

bool gpu_convert_layouts(struct job *job)
{
    struct ir_kernel *kernel = job->kernel;
    struct converter c = { .s = survey_kernel(job, 0),
                           .assigned = ARENA_ARRAY(kernel->arena, struct layout, kernel->value_count),
                           .forms = ARENA_ARRAY(kernel->arena, struct form *, kernel->value_count) };
    IR_WALK(op, kernel->body) {
        op->note = &c;
        note_assigned(&c, op->results, op->nresults);
        if (op->nregions)
            note_assigned(&c, op->regions[0]->args, op->regions[0]->nargs);
    }
    convert_block(&c, kernel->body);
    opt_dce(kernel);
    return true;
}
