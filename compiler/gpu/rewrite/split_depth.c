/* A step whose loads fill much of shared memory leaves no room for the next step's. Its MMAs become chains over parts
 * of their depth, and each part has loads, and so a stage, of its own. */
#include "compiler/gpu/layout/mma.h"
#include "compiler/gpu/rewrite/rewrite.h"
#include "compiler/gpu/survey.h"
#include "compiler/opt/split/split.h"

enum { WANTED_STEPS = 3, WANTED_PARTS = 6, LEAST_PARTS = 4, MAX_SPLITS = 16 };

static bool is_reshuffle(const struct ir_op *op)
{
    return opt_is_shape_op(op) && op->code != IR_BROADCAST;
}

/* The load that gives the operand and nothing else, if it may as well be made right before the MMA. */
static const struct ir_op *own_load(const struct survey *s, const struct ir_op *mma, int role)
{
    const struct ir_value *value = mma->operands[role];
    while (use_count(s, value) == 1 && is_reshuffle(value->op))
        value = value->op->operands[0];
    const struct ir_op *load = use_count(s, value) == 1 ? ir_defined_by(value, IR_LOAD) : NULL;
    if (!load || load->block != mma->block || ir_own_effects(load).flags != FX_READ)
        return NULL;
    for (const struct ir_op *op = load->next; op != mma; op = op->next)
        if (ir_effects_conflict(ir_own_effects(load), ir_op_effects(op)))
            return NULL;
    for (int i = 0; i < load->noperands; i++)
        if (!is_uniform(load->operands[i]))
            return NULL;
    return load;
}

static int loaded_bytes(const struct survey *s, const struct ir_op *op)
{
    int bytes = 0;
    for (int role = MMA_A; role <= MMA_B && op->code == IR_MMA; role++)
        bytes += own_load(s, op, role) ? held_bytes(s->needed, op->operands[role]) : 0;
    return bytes;
}

/* Rows of 128 bytes are the fastest, so shorter ones are a last resort. */
static int choose_depth(const struct survey *s, const struct ir_op *mma)
{
    int room = target_shared_bytes(s->target), bytes = loaded_bytes(s, mma), step_bytes = 0;
    int size = dtype_size(mma->operands[MMA_A]->dtype), depth = ir_mma_depth(mma);
    if (!bytes || !ir_enclosing_loop(mma->block) || !mma_fits_tensor_cores(mma) || size > 4 || mma->as.live_depth)
        return depth;
    IR_FOR_EACH_OP(op, mma->block)
        step_bytes += loaded_bytes(s, op);
    for (; step_bytes * WANTED_STEPS > room && bytes * WANTED_PARTS > room; depth /= 2, bytes /= 2) {
        bool is_forced = step_bytes > room / 2 && bytes * LEAST_PARTS > room;
        if (depth * size <= (is_forced ? BANK_ROW_BYTES / 2 : BANK_ROW_BYTES))
            break;
    }
    return depth;
}

static struct ir_value *load_part(struct ir_builder *b, const struct ir_value *value, const struct window *window)
{
    const struct ir_op *op = value->op;
    if (op->code == IR_LOAD) {
        b->location = op->location;
        return split_access(b, IR_LOAD, &op->as.access, op->operands, window);
    }
    struct window source = window_on_operand(op, window);
    struct ir_value *part = load_part(b, op->operands[0], &source);
    struct ir_shape shape = window_shape(&value->shape, window);
    return op->code == IR_PERMUTE ? ir_permute(b, part, op->as.axes) : ir_reshape(b, part, &shape);
}

/* What the loop does not change is cut up before it. */
static struct ir_value *operand_part(const struct survey *s, struct ir_op *mma, int role, bool is_loaded, int depth,
                                     int part)
{
    struct ir_value *whole = mma->operands[role];
    struct ir_op *loop = ir_enclosing_loop(mma->block);
    struct ir_builder b = ir_builder_before(s->kernel, is_made_outside(whole, loop) ? loop : mma);
    struct ir_shape shape = whole->shape;
    shape.dims[shape.rank - 1 - role] = depth;
    struct window window = window_of_shape(&whole->shape, &shape);
    window_fix(&window, all_index_bits(&whole->shape) & ~window.inside, ir_int(&b, DT_I32, part));
    return is_loaded ? load_part(&b, whole, &window) : window_extract(&b, whole, &window);
}

static void split(const struct survey *s, struct ir_op *mma, int depth)
{
    bool is_loaded[] = { own_load(s, mma, MMA_A), own_load(s, mma, MMA_B) };
    struct ir_builder b = ir_builder_before(s->kernel, mma);
    struct ir_value *sum = mma->operands[MMA_ACC];
    for (int part = 0; part < ir_mma_depth(mma) / depth; part++) {
        struct ir_value *left = operand_part(s, mma, MMA_A, is_loaded[MMA_A], depth, part);
        struct ir_value *right = operand_part(s, mma, MMA_B, is_loaded[MMA_B], depth, part);
        sum = ir_build_value(&b, IR_MMA, sum->dtype, &sum->shape, (struct ir_value *[]){ left, right, sum }, 3);
        sum->op->as = mma->as;
    }
    ir_replace(mma->results[0], sum);
}

bool gpu_split_depth(struct job *job)
{
    bool has_mma = false, changed = false;
    IR_WALK(op, job->kernel->body)
        has_mma |= op->code == IR_MMA;
    const struct survey *s = has_mma ? survey_kernel(job, 0) : NULL;
    int *depths = s ? ARENA_ARRAY(s->arena, int, s->op_count) : NULL;
    for (int i = 0; s && i < s->op_count; i++)
        depths[i] = s->ops[i]->code == IR_MMA ? choose_depth(s, s->ops[i]) : 0;
    for (int i = 0; s && i < s->op_count; i++) {
        int parts = depths[i] ? ir_mma_depth(s->ops[i]) / depths[i] : 1;
        /* A float16 sum would be rounded after each part. */
        if (parts > 1 && parts <= MAX_SPLITS && s->ops[i]->results[0]->dtype != DT_F16) {
            split(s, s->ops[i], depths[i]);
            changed = true;
        }
    }
    if (changed) {
        ir_apply_replacements(job->kernel->body);
        opt_simplify(job->kernel);
    }
    return changed;
}
