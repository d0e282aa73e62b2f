/* From scalar IR to steps. */
#include "runtime/launch/host_expr.h"
#include "runtime/task.h"

struct assembler {
    struct arena *arena;
    bool *live;     /* by value id */
    int *registers; /* by value id */
    int register_count;
    uint64_t *constants;
    int constant_count;
    struct step *steps;
    int step_count;
    int first_reusable; /* no step from here on is a jump, a move or the target of a jump */
    int overlap_words;  /* the first of the registers that every overlap test reads, or 0 */
    bool is_function;   /* whose program has nothing dead in it */
    uint32_t *lists;
    int list_length;
};

/* Every expression starts with these two constants. */
enum { REGISTER_ZERO, REGISTER_ONE };
/* How far back to look for an equal constant or step. */
enum { REUSE_WINDOW = 128 };

static bool is_live(const struct assembler *assembler, const struct ir_op *op)
{
    for (int i = 0; i < op->nresults; i++)
        if (assembler->live[op->results[i]->id])
            return true;
    return op->code == IR_YIELD || (assembler->is_function && ir_op_class(op) != IR_LEAF);
}

static int constant_register(struct assembler *assembler, uint64_t bits)
{
    for (int i = 0; i < assembler->constant_count && i < REUSE_WINDOW; i++)
        if (assembler->constants[i] == bits)
            return i;
    return ARENA_PUSH(assembler->arena, assembler->constants, assembler->constant_count, bits);
}

/* Marks what the block's yield needs, and gives the constants among that their registers. */
static void find_live(struct assembler *assembler, const struct ir_block *block)
{
    IR_FOR_EACH_OP_REVERSE(op, block) {
        if (!is_live(assembler, op))
            continue;
        for (int i = 0; i < op->nregions; i++)
            find_live(assembler, op->regions[i]);
        for (int i = op->code == IR_CALL; i < op->noperands; i++)
            assembler->live[op->operands[i]->id] = true;
        if (op->code == IR_CONST)
            assembler->registers[op->results[0]->id] = constant_register(assembler, op->as.bits);
    }
}

static int register_of(const struct assembler *assembler, const struct ir_value *value)
{
    return assembler->registers[value->id];
}

static int define(struct assembler *assembler, const struct ir_value *value)
{
    return assembler->registers[value->id] = assembler->register_count++;
}

static int emit(struct assembler *assembler, struct step step)
{
    step_speed_up(&step);
    return ARENA_PUSH(assembler->arena, assembler->steps, assembler->step_count, step);
}

static int emit_simple(struct assembler *assembler, enum step_kind kind, int target, int operand)
{
    assembler->first_reusable = assembler->step_count + 1;
    return emit(assembler, (struct step){ .kind = kind, .result = DT_I64, .target = target, .operands = { operand } });
}

static void land(struct assembler *assembler, int jump)
{
    assembler->steps[jump].target = assembler->first_reusable = assembler->step_count;
}

/* Through temporaries, since a loop may swap its values. */
static void assign(struct assembler *assembler, struct ir_value *const *targets, struct ir_value *const *sources,
                   int count)
{
    int first = assembler->register_count;
    for (int i = 0; count > 1 && i < count; i++)
        emit_simple(assembler, STEP_MOVE, assembler->register_count++, register_of(assembler, sources[i]));
    for (int i = 0; i < count; i++)
        emit_simple(assembler, STEP_MOVE, register_of(assembler, targets[i]),
                    count > 1 ? first + i : register_of(assembler, sources[i]));
}

static void assemble_block(struct assembler *assembler, const struct ir_block *block);

static void assemble_if(struct assembler *assembler, const struct ir_op *op)
{
    for (int i = 0; i < op->nresults; i++)
        define(assembler, op->results[i]);
    int jump = emit_simple(assembler, STEP_JUMP_UNLESS, 0, register_of(assembler, op->operands[0]));
    for (int arm = 0; arm < 2; arm++) {
        assemble_block(assembler, op->regions[arm]);
        assign(assembler, op->results, op->regions[arm]->last->operands, op->nresults);
        int pending = jump;
        if (arm == 0)
            jump = emit_simple(assembler, STEP_JUMP, 0, 0);
        land(assembler, pending);
    }
}

/* A loop's results share the registers of the values that it carries. */
static void start_carried(struct assembler *assembler, const struct ir_op *op, int skipped)
{
    for (int i = 0; i < op->nresults; i++)
        assembler->registers[op->results[i]->id] = define(assembler, op->regions[0]->args[skipped + i]);
    assign(assembler, op->results, op->operands + skipped, op->nresults);
}

static void assemble_for(struct assembler *assembler, const struct ir_op *op)
{
    const struct ir_block *body = op->regions[0];
    enum dtype dtype = op->operands[0]->dtype;
    int counter = define(assembler, body->args[0]), more = assembler->register_count++;
    start_carried(assembler, op, 1);
    emit_simple(assembler, STEP_MOVE, counter, REGISTER_ZERO);
    int top = emit(assembler, (struct step){ .code = IR_LT,
                                             .result = DT_BOOL,
                                             .input = dtype,
                                             .target = more,
                                             .operands = { counter, register_of(assembler, op->operands[0]) } });
    int leave = emit_simple(assembler, STEP_JUMP_UNLESS, 0, more);
    assemble_block(assembler, body);
    assign(assembler, op->results, body->last->operands, op->nresults);
    emit(assembler, (struct step){ .code = IR_ADD,
                                   .result = dtype,
                                   .input = dtype,
                                   .target = counter,
                                   .operands = { counter, REGISTER_ONE } });
    emit_simple(assembler, STEP_JUMP, top, 0);
    land(assembler, leave);
}

static void assemble_loop(struct assembler *assembler, const struct ir_op *op)
{
    const struct ir_block *body = op->regions[0];
    start_carried(assembler, op, 0);
    int top = assembler->first_reusable = assembler->step_count, more = assembler->register_count++;
    assemble_block(assembler, body);
    emit_simple(assembler, STEP_MOVE, more, register_of(assembler, body->last->operands[0]));
    assign(assembler, op->results, body->last->operands + 1, op->nresults);
    int leave = emit_simple(assembler, STEP_JUMP_UNLESS, 0, more);
    emit_simple(assembler, STEP_JUMP, top, 0);
    land(assembler, leave);
}

static bool computes_the_same(const struct step *a, const struct step *b)
{
    return a->kind == b->kind && a->kind != STEP_COMPUTE && a->result == b->result && a->input == b->input &&
           memcmp(a->operands, b->operands, sizeof a->operands) == 0;
}

/* The register of an earlier step that gives the same result, or -1. Helpers in defaults repeat much of their work. */
static int find_earlier(const struct assembler *assembler, struct step step)
{
    step_speed_up(&step);
    for (int i = assembler->step_count - 1; i >= assembler->first_reusable && assembler->step_count - i < REUSE_WINDOW;
         i--)
        if (computes_the_same(&assembler->steps[i], &step))
            return assembler->steps[i].target;
    return -1;
}

static void assemble_scalar(struct assembler *assembler, const struct ir_op *op)
{
    if (op->code == IR_ASSUME) {
        assembler->registers[op->results[0]->id] = register_of(assembler, op->operands[0]);
        return;
    }
    struct step step = { .code = op->code, .result = op->results[0]->dtype };
    if (op->code == IR_PARAM) {
        step.kind = STEP_SLOT;
        step.operands[0] = op->as.param.slot;
    } else {
        step.arith = op->as.arith;
    }
    for (int i = 0; i < op->noperands; i++) {
        step.operands[i] = register_of(assembler, op->operands[i]);
        step.input = op->operands[i]->dtype;
    }
    if ((assembler->registers[op->results[0]->id] = find_earlier(assembler, step)) >= 0)
        return;
    step.target = define(assembler, op->results[0]);
    emit(assembler, step);
}

static void assemble_overlap_test(struct assembler *assembler, const struct ir_op *op)
{
    if (!assembler->overlap_words) {
        assembler->overlap_words = assembler->register_count;
        assembler->register_count += OVERLAP_WORDS;
    }
    for (int i = 1; i < op->noperands; i++)
        emit_simple(assembler, STEP_MOVE, assembler->overlap_words + i - 1, register_of(assembler, op->operands[i]));
    emit_simple(assembler, STEP_OVERLAPS, define(assembler, op->results[0]), assembler->overlap_words);
}

static void assemble_call(struct assembler *assembler, const struct ir_op *op)
{
    uint64_t address = op->operands[0]->op->as.bits;
    if (address == CALL_OVERLAPS) {
        assemble_overlap_test(assembler, op);
        return;
    }
    struct step step = { .kind = STEP_MULTIPROCESSORS, .result = DT_I64, .target = assembler->register_count };
    if (address >= CALL_FIRST_ACTION) {
        step.kind = STEP_ACT;
        step.operands[0] = address - CALL_FIRST_ACTION;
        step.operands[1] = assembler->list_length;
        step.operands[2] = op->noperands - 1;
    }
    for (int i = 1; i < op->noperands; i++)
        ARENA_PUSH(assembler->arena, assembler->lists, assembler->list_length, register_of(assembler, op->operands[i]));
    for (int i = 0; i < op->nresults; i++)
        define(assembler, op->results[i]);
    emit(assembler, step);
}

static void assemble_block(struct assembler *assembler, const struct ir_block *block)
{
    IR_FOR_EACH_OP(op, block) {
        if (!is_live(assembler, op) || op->code == IR_CONST || op->code == IR_YIELD)
            continue;
        if (op->code == IR_IF)
            assemble_if(assembler, op);
        else if (op->code == IR_FOR)
            assemble_for(assembler, op);
        else if (op->code == IR_LOOP)
            assemble_loop(assembler, op);
        else if (op->code == IR_CALL)
            assemble_call(assembler, op);
        else
            assemble_scalar(assembler, op);
    }
}

static struct host_expr *assemble(struct arena *arena, const struct ir_kernel *program, bool is_function)
{
    struct assembler assembler = { .arena = arena,
                                   .live = ARENA_ARRAY(arena, bool, program->value_count),
                                   .registers = ARENA_ARRAY(arena, int, program->value_count),
                                   .is_function = is_function };
    for (uint64_t value = REGISTER_ZERO; value <= REGISTER_ONE; value++)
        ARENA_PUSH(arena, assembler.constants, assembler.constant_count, value);
    find_live(&assembler, program->body);
    assembler.register_count = assembler.constant_count;
    assemble_block(&assembler, program->body);
    steps_fuse(assembler.steps, assembler.step_count, assembler.constants, assembler.constant_count);

    const struct ir_op *yield = program->body->last;
    uint16_t *results = ARENA_ARRAY(arena, uint16_t, yield->noperands);
    for (int i = 0; i < yield->noperands; i++)
        results[i] = register_of(&assembler, yield->operands[i]);
    struct host_expr *expr = ARENA_NEW(arena, struct host_expr);
    *expr = (struct host_expr){ .constant_count = assembler.constant_count,
                                .constants = assembler.constants,
                                .step_count = assembler.step_count,
                                .steps = assembler.steps,
                                .result_count = yield->noperands,
                                .results = results,
                                .register_count = assembler.register_count,
                                .list_length = assembler.list_length,
                                .lists = assembler.lists };
    return expr;
}

const struct host_expr *host_expr_compile(struct arena *arena, const struct ir_kernel *program,
                                          struct spec_refusals refusals)
{
    struct host_expr *expr = assemble(arena, program, false);
    expr->refusals = refusals;
    bool fits = expr->register_count <= HOST_EXPR_MAX_REGISTERS && expr->step_count <= HOST_EXPR_MAX_STEPS &&
                expr->result_count <= HOST_EXPR_MAX_RESULTS && program->slot_count <= UINT16_MAX;
    return fits ? expr : NULL;
}

const struct host_expr *host_expr_compile_function(struct arena *arena, const struct ir_kernel *program)
{
    const struct host_expr *expr = assemble(arena, program, true);
    return expr->register_count <= HOST_FUNCTION_MAX_REGISTERS && expr->step_count <= HOST_FUNCTION_MAX_STEPS ? expr
                                                                                                              : NULL;
}

const struct host_expr *host_expr_copy(struct arena *arena, const struct host_expr *expr)
{
    if (!expr)
        return NULL;
    struct host_expr *copy = arena_copy(arena, expr, 1, sizeof *expr);
    copy->constants = arena_copy(arena, expr->constants, expr->constant_count, sizeof *expr->constants);
    copy->steps = arena_copy(arena, expr->steps, expr->step_count, sizeof *expr->steps);
    copy->results = arena_copy(arena, expr->results, expr->result_count, sizeof *expr->results);
    copy->lists = arena_copy(arena, expr->lists, expr->list_length, sizeof *expr->lists);
    copy->refusals.messages = copy_strings(arena, expr->refusals.messages, expr->refusals.count);
    return copy;
}
