#include "compiler/ir/fold.h"
#include "runtime/cache/key.h"
#include "runtime/launch/host_expr.h"
#include "runtime/launch/overlap.h"

#include <string.h>

enum { CEIL_DIV_STEPS = 5 };

static enum step_kind short_cut(const struct step *step)
{
    static const unsigned char kinds[] = {
        [IR_ADD] = STEP_ADD, [IR_SUB] = STEP_SUB, [IR_MUL] = STEP_MUL, [IR_FLOOR_DIV] = STEP_FLOOR_DIV,
        [IR_MOD] = STEP_MOD, [IR_MIN] = STEP_MIN, [IR_MAX] = STEP_MAX, [IR_AND] = STEP_AND,
        [IR_OR] = STEP_OR,   [IR_XOR] = STEP_XOR, [IR_SHL] = STEP_SHL, [IR_SHR] = STEP_SHR,
        [IR_EQ] = STEP_EQ,   [IR_NE] = STEP_NE,   [IR_LT] = STEP_LT,   [IR_LE] = STEP_LE,
    };
    if (step->code == IR_SELECT)
        return STEP_SELECT;
    if (!dtype_is_signed(step->input) && step->input != DT_BOOL)
        return STEP_COMPUTE;
    if (step->code == IR_CAST && dtype_is_integer(step->result))
        return STEP_RESIZE;
    return step->code < COUNT_OF(kinds) ? kinds[step->code] : STEP_COMPUTE;
}

void step_speed_up(struct step *step)
{
    step->input_spare = 64 - 8 * dtype_size(step->input);
    step->result_mask = UINT64_MAX >> (64 - 8 * dtype_size(step->result));
    if (step->kind == STEP_COMPUTE)
        step->kind = short_cut(step);
}

static bool is_step(const struct step *step, enum step_kind kind, int64_t first, int64_t second)
{
    return step->kind == kind && step->operands[0] == first && (second < 0 || step->operands[1] == second);
}

/* cdiv(a, b) is a // b + int64(a % b != 0), and much of what a grid expression does. */
void steps_fuse(struct step *steps, int count, const uint64_t *constants, int constant_count)
{
    for (int i = 0; i + CEIL_DIV_STEPS <= count; i++) {
        struct step *step = &steps[i];
        int64_t zero = step[2].operands[1];
        if (step->kind == STEP_FLOOR_DIV && step->result == DT_I64 &&
            is_step(&step[1], STEP_MOD, step->operands[0], step->operands[1]) &&
            is_step(&step[2], STEP_NE, step[1].target, -1) && zero < constant_count && !constants[zero] &&
            is_step(&step[3], STEP_RESIZE, step[2].target, -1) &&
            is_step(&step[4], STEP_ADD, step->target, step[3].target))
            step->kind = STEP_CEIL_DIV;
    }
}

#define BITS(index) registers[step->operands[index]]
/* Shifted up, operands compare as signed numbers. */
#define RAISED(index) ((int64_t)(BITS(index) << step->input_spare))
#define SIGNED(index) (RAISED(index) >> step->input_spare)

__attribute__((noinline)) static uint64_t fold_step(const struct step *step, const uint64_t *registers)
{
    uint64_t operands[] = { BITS(0), BITS(1), BITS(2) };
    return fold_elementwise(step->code, step->result, step->input, operands, &step->arith);
}

/* Of a positive `b`, which is most often a tile's extent. */
static inline int64_t floor_quotient(int64_t a, int64_t b)
{
    return b & (b - 1) ? a / b - (a % b < 0) : a >> __builtin_ctzll(b);
}

/* Later steps may read any of the five results. */
static inline void divide_rounding_up(const struct step *step, uint64_t *registers)
{
    uint64_t quotient = floor_quotient((int64_t)BITS(0), (int64_t)BITS(1)), remainder = BITS(0) - quotient * BITS(1);
    registers[step[0].target] = quotient;
    registers[step[1].target] = remainder;
    registers[step[2].target] = registers[step[3].target] = remainder != 0;
    registers[step[4].target] = quotient + (remainder != 0);
}

/* A damaged bundle may give any words. */
__attribute__((noinline)) static bool test_overlap(const uint64_t *words, const struct words *tables)
{
    uint64_t paired = words[OVERLAP_PAIRED], x_rank = words[OVERLAP_X_RANK], y_rank = words[OVERLAP_Y_RANK];
    if (x_rank > MAX_RANK || y_rank > MAX_RANK || paired > x_rank || paired > y_rank)
        return true;
    struct strided x = { (int64_t)words[OVERLAP_X_SIZE], (int)x_rank, words + OVERLAP_SLOTS };
    struct strided y = { (int64_t)words[OVERLAP_Y_SIZE], (int)y_rank, x.slots + 1 + 2 * x_rank };
    if (!words[OVERLAP_Y_LENGTH])
        return strided_overlap(x, y, (int)paired);
    uint64_t row = y.slots[0] / sizeof *y.slots, width = 1 + 2 * y_rank;
    for (uint64_t i = 0; i < words[OVERLAP_Y_LENGTH] && row + width <= tables->count; i++, row += width) {
        y.slots = tables->items + row;
        if (strided_overlap(x, y, (int)paired))
            return true;
    }
    return false;
}

bool host_expr_perform(const struct host_expr *expr, const struct host_inputs *inputs, uint64_t *registers)
{
    memcpy(registers, expr->constants, expr->constant_count * sizeof *registers);
    const uint64_t *slots = inputs->slots;
    const struct step *end = expr->steps + expr->step_count;
    int64_t work = 0;
    for (const struct step *step = expr->steps; step < end;) {
        uint64_t value;
        switch (step->kind) {
        case STEP_JUMP_UNLESS:
        case STEP_JUMP:
        case STEP_ACT: {
            const struct step *next = step->kind == STEP_ACT                ? inputs->act(inputs, step, registers)
                                      : step->kind == STEP_JUMP || !BITS(0) ? expr->steps + step->target
                                                                            : step + 1;
            if (next <= step && (work += step - next + 1) > HOST_EXPR_MAX_WORK)
                return false;
            step = next;
            continue;
        }
        case STEP_CEIL_DIV:
            if ((int64_t)BITS(1) > 0) {
                divide_rounding_up(step, registers);
                step += CEIL_DIV_STEPS;
                continue;
            }
            value = fold_step(step, registers);
            break;
        case STEP_SLOT:
            value = slots[step->operands[0]];
            break;
        case STEP_MOVE:
            value = BITS(0);
            break;
        case STEP_OVERLAPS:
            value = test_overlap(&BITS(0), inputs->tables);
            break;
        case STEP_MULTIPROCESSORS:
            value = inputs->multiprocessors;
            break;
        case STEP_ADD:
            value = BITS(0) + BITS(1);
            break;
        case STEP_SUB:
            value = BITS(0) - BITS(1);
            break;
        case STEP_MUL:
            value = BITS(0) * BITS(1);
            break;
        case STEP_FLOOR_DIV:
            value = SIGNED(1) > 0 ? (uint64_t)floor_quotient(SIGNED(0), SIGNED(1)) : fold_step(step, registers);
            break;
        case STEP_MOD:
            value =
                SIGNED(1) > 0 ? BITS(0) - floor_quotient(SIGNED(0), SIGNED(1)) * BITS(1) : fold_step(step, registers);
            break;
        case STEP_MIN:
            value = RAISED(0) < RAISED(1) ? BITS(0) : BITS(1);
            break;
        case STEP_MAX:
            value = RAISED(0) < RAISED(1) ? BITS(1) : BITS(0);
            break;
        case STEP_AND:
            value = BITS(0) & BITS(1);
            break;
        case STEP_OR:
            value = BITS(0) | BITS(1);
            break;
        case STEP_XOR:
            value = BITS(0) ^ BITS(1);
            break;
        case STEP_SHL:
            value = BITS(1) < 64 ? BITS(0) << BITS(1) : 0;
            break;
        case STEP_SHR:
            value = SIGNED(0) >> (BITS(1) < 64 ? BITS(1) : 63);
            break;
        case STEP_EQ:
            value = BITS(0) == BITS(1);
            break;
        case STEP_NE:
            value = BITS(0) != BITS(1);
            break;
        case STEP_LT:
            value = RAISED(0) < RAISED(1);
            break;
        case STEP_LE:
            value = RAISED(0) <= RAISED(1);
            break;
        case STEP_SELECT:
            value = BITS(0) ? BITS(1) : BITS(2);
            break;
        case STEP_RESIZE:
            value = SIGNED(0);
            break;
        case STEP_COMPUTE:
            value = fold_step(step, registers);
            break;
        default:
            __builtin_unreachable();
        }
        registers[step->target] = value & step->result_mask;
        step++;
    }
    return true;
}

bool host_expr_tests_overlap(const struct host_expr *expr)
{
    for (int i = 0; expr && i < expr->step_count; i++)
        if (expr->steps[i].kind == STEP_OVERLAPS)
            return true;
    return false;
}

const char *host_expr_run(const struct host_expr *expr, const struct host_inputs *inputs, struct arena *arena,
                          uint64_t *results)
{
    uint64_t few[HOST_EXPR_FEW_REGISTERS];
    uint64_t *registers =
        expr->register_count <= HOST_EXPR_FEW_REGISTERS ? few : ARENA_ARRAY(arena, uint64_t, expr->register_count);
    if (!host_expr_perform(expr, inputs, registers))
        return "working out @grid or a default takes too long: it may take 16 million steps";
    for (int i = 0; i < expr->result_count; i++)
        results[i] = registers[expr->results[i]];
    uint64_t failed = expr->refusals.count ? results[expr->result_count - 1] : 0;
    return failed - 1 < (uint64_t)expr->refusals.count ? expr->refusals.messages[failed - 1] : NULL;
}
