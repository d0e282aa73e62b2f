#include "compiler/ir/fold.h"
#include "runtime/formula.h"

#include <string.h>

enum { MAX_WORK = 1 << 24 };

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
    step->result_spare = 64 - 8 * dtype_size(step->result);
    if (step->kind == STEP_COMPUTE)
        step->kind = short_cut(step);
}

static inline int64_t signed_operand(const struct step *step, const uint64_t *registers, int index)
{
    return (int64_t)(registers[step->operands[index]] << step->input_spare) >> step->input_spare;
}

static uint64_t fold_step(const struct step *step, const uint64_t *registers)
{
    uint64_t operands[] = { registers[step->operands[0]], registers[step->operands[1]], registers[step->operands[2]] };
    return fold_elementwise(step->code, step->result, step->input, operands, &step->arith);
}

/* Of a positive `b`, which is most often a tile's extent. */
static inline int64_t floor_quotient(int64_t a, int64_t b)
{
    return b & (b - 1) ? a / b - (a % b < 0) : a >> __builtin_ctzll(b);
}

/* The bits above the result's width are left to the caller. */
static inline uint64_t compute(const struct step *step, const uint64_t *registers)
{
    int64_t a = signed_operand(step, registers, 0), b = signed_operand(step, registers, 1);
    bool b_is_shift = (uint64_t)b < 64U - step->input_spare;
    switch (step->kind) {
    case STEP_ADD:
        return (uint64_t)a + b;
    case STEP_SUB:
        return (uint64_t)a - b;
    case STEP_MUL:
        return (uint64_t)a * b;
    case STEP_FLOOR_DIV:
        return b > 0 ? (uint64_t)floor_quotient(a, b) : fold_step(step, registers);
    case STEP_MOD:
        return b > 0 ? a - (uint64_t)floor_quotient(a, b) * b : fold_step(step, registers);
    case STEP_MIN:
        return a < b ? a : b;
    case STEP_MAX:
        return a < b ? b : a;
    case STEP_AND:
        return a & b;
    case STEP_OR:
        return a | b;
    case STEP_XOR:
        return a ^ b;
    case STEP_SHL:
        return b_is_shift ? (uint64_t)a << b : 0;
    case STEP_SHR:
        return a >> (b_is_shift ? b : 63);
    case STEP_EQ:
        return a == b;
    case STEP_NE:
        return a != b;
    case STEP_LT:
        return a < b;
    case STEP_LE:
        return a <= b;
    case STEP_SELECT:
        return registers[step->operands[0]] ? (uint64_t)b : registers[step->operands[2]];
    case STEP_RESIZE:
        return a;
    default:
        return fold_step(step, registers);
    }
}

const char *formula_run(const struct formula *formula, const uint64_t *slots, uint64_t *results)
{
    uint64_t registers[FORMULA_MAX_REGISTERS];
    memcpy(registers, formula->constants, formula->constant_count * sizeof *registers);
    const struct step *steps = formula->steps, *end = steps + formula->step_count;
    int64_t work = 0;
    for (const struct step *next = steps; next < end;) {
        const struct step *step = next++;
        uint64_t mask = UINT64_MAX >> step->result_spare;
        if (step->kind == STEP_COMPUTE || step->kind > STEP_JUMP_UNLESS) {
            registers[step->target] = compute(step, registers) & mask;
        } else if (step->kind == STEP_SLOT) {
            registers[step->target] = slots[step->operands[0]] & mask;
        } else if (step->kind == STEP_MOVE) {
            registers[step->target] = registers[step->operands[0]];
        } else if (step->kind == STEP_JUMP || !registers[step->operands[0]]) {
            next = steps + step->target;
            work += next <= step ? step - next + 1 : 0;
            if (work > MAX_WORK)
                return "working out @grid or a default takes too long: it may take 16 million steps";
        }
    }
    for (int i = 0; i < formula->result_count; i++)
        results[i] = registers[formula->results[i]];
    uint64_t failed = formula->refusals.count ? results[formula->result_count - 1] : 0;
    return failed - 1 < (uint64_t)formula->refusals.count ? formula->refusals.messages[failed - 1] : NULL;
}
