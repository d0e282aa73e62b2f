/* Indices that are clamped, wrapped or replaced at an array's edge, and masks, mostly leave a tile whole. The producer
 * tests for that at each copy, and then lets TMA fill the stage. */
#include "compiler/gpu/layout/tma.h"
#include "compiler/gpu/lower/edit.h"

#include <string.h>

struct guess {
    struct ir_builder b;
    struct ir_value *holds;
    int budget;
};

/* A copy, and the plain form that it has where `holds`. */
struct proposal {
    struct ir_op *copy, *plain;
    struct ir_value *holds;
};

static bool suppose(struct guess *g, struct ir_value *mask, bool wanted)
{
    struct ir_value *test = opt_test_whole_mask(&g->b, mask, wanted);
    if (test)
        g->holds = ir_binary(&g->b, IR_AND, g->holds, test);
    return test;
}

static bool suppose_order(struct guess *g, enum ir_opcode code, struct ir_value *x, struct ir_value *y)
{
    return suppose(g, ir_binary(&g->b, code, x, y), true);
}

/* The operand that an op passes on wherever it has nothing to do, on that supposition; else NULL. */
static struct ir_value *usual_operand(struct guess *g, enum ir_opcode code, struct ir_value *const *operands)
{
    int first = code == IR_SELECT, side = !ir_spanned_bits(operands[first]);
    struct ir_value *x = operands[first + side], *limit = operands[first + !side];
    if (ir_spanned_bits(limit))
        return NULL;
    bool holds = code == IR_SELECT ? suppose(g, operands[0], !side)
                 : code == IR_MIN  ? suppose_order(g, IR_LE, x, limit)
                 : code == IR_MAX  ? suppose_order(g, IR_LE, limit, x)
                                   : !side && suppose_order(g, IR_LE, ir_int(&g->b, x->dtype, 0), x) &&
                                        suppose_order(g, IR_LT, x, limit);
    return holds ? x : NULL;
}

static struct ir_value *usual_index(struct guess *g, struct ir_value *index)
{
    const struct ir_op *op = index->op;
    if (!op || !ir_spanned_bits(index) || !dtype_is_integer(index->dtype) || --g->budget < 0 ||
        !(opt_is_shape_op(op) || ir_op_class(op) == IR_ELEMENTWISE))
        return index;
    struct ir_value *operands[IR_MAX_ELEMENTWISE_OPERANDS];
    bool changed = false;
    for (int i = 0; i < op->noperands; i++)
        changed |= (operands[i] = usual_index(g, op->operands[i])) != op->operands[i];
    bool limits = op->code == IR_SELECT || op->code == IR_MIN || op->code == IR_MAX || op->code == IR_MOD;
    struct ir_value *usual = limits ? usual_operand(g, op->code, operands) : NULL;
    return usual ? usual : changed ? opt_rebuild(&g->b, op, operands) : index;
}

static bool propose(struct ir_kernel *kernel, struct proposal *proposal)
{
    struct ir_op *copy = proposal->copy;
    struct guess g = { ir_builder_before(kernel, copy), .budget = OPT_SEARCH_BUDGET };
    struct ir_value *always = g.holds = ir_int(&g.b, DT_BOOL, true), *indices[IR_MAX_RANK];
    if (copy->as.access.live.rank || !access_pads_with_zero(copy) || !suppose(&g, copy->operands[ACCESS_MASK], true))
        return false;
    for (int i = ACCESS_FIRST_INDEX; i < copy->noperands; i++)
        indices[i - ACCESS_FIRST_INDEX] = usual_index(&g, copy->operands[i]);
    if (ir_defined_by(g.holds, IR_CONST))
        return false;
    struct ir_op *plain = ir_clone(&g.b, copy, NULL, 0);
    plain->operands[ACCESS_MASK] = always;
    memcpy(plain->operands + ACCESS_FIRST_INDEX, indices, (copy->noperands - ACCESS_FIRST_INDEX) * sizeof *indices);
    *proposal = (struct proposal){ copy, plain, g.holds };
    return true;
}

/* The stage's readers must find the tile as they expect it. */
static bool give_to_tma(const struct survey *s, struct ir_op *plain, struct launch_plan *maps)
{
    if (why_not_tma(s, plain, maps))
        return false;
    struct ir_gpu *gpu = ir_edit_gpu(s->kernel, plain);
    *gpu = (struct ir_gpu){ .fill = FILL_TMA, .inner = contiguous_view_axis(s, plain), .stable = gpu->stable };
    gpu->box = tma_largest_box(plain, gpu->inner);
    gpu->bytes = tile_bytes(plain->operands[ACCESS_EXPECTED]);
    struct panels made = tma_form_of(plain).panels, wanted = panels_of(plain->operands[ACCESS_EXPECTED]);
    if (made.width != wanted.width || memcmp(&made.plain, &wanted.plain, sizeof made.plain) != 0)
        return false;
    tma_map_of(maps, plain);
    return true;
}

static void choose_at_run_time(struct ir_kernel *kernel, const struct proposal *proposal)
{
    struct ir_builder b = ir_builder_before(kernel, proposal->copy);
    struct ir_op *branch = build_op(&b, IR_IF, OPERANDS(proposal->holds), NULL);
    ir_op_move(proposal->plain, open_empty_region(kernel, branch->regions[0]).before);
    ir_op_move(proposal->copy, open_empty_region(kernel, branch->regions[1]).before);
    ir_edit_gpu(kernel, ring_of(shared_base(proposal->copy->operands[ACCESS_EXPECTED])))->speculates = true;
}

bool gpu_speculate_copies(struct job *job)
{
    struct ir_kernel *kernel = job->kernel;
    struct proposal *proposals = NULL;
    int count = 0, values = kernel->value_count;
    IR_WALK(op, kernel->body) {
        struct proposal proposal = { .copy = op };
        if (op->code == IR_ASYNC_COPY && op->gpu->fill != FILL_TMA && target_has(&job->target, HAS_TMA) &&
            propose(kernel, &proposal))
            ARENA_PUSH(kernel->arena, proposals, count, proposal);
    }
    struct launch_plan maps = { 0 };
    bool changed = false;
    if (count) {
        tma_collect_maps(kernel, &maps);
        opt_simplify_accesses(kernel);
    }
    const struct survey *s = count ? survey_kernel(job, SURVEY_FACTS) : NULL;
    for (int i = 0; i < count; i++) {
        if (give_to_tma(s, proposals[i].plain, &maps)) {
            choose_at_run_time(kernel, &proposals[i]);
            changed = true;
        } else {
            ir_op_erase(proposals[i].plain);
        }
    }
    if (kernel->value_count > values)
        opt_dce(kernel);
    return changed;
}
