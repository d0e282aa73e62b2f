#include "compiler/ir/fold.h"
#include "runtime/formula.h"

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

/* For any step but a jump. The bits above the result's width are left to the caller. */
static inline uint64_t compute(const struct step *step, const uint64_t *registers, const uint64_t *slots)
{
#define A signed_operand(step, registers, 0)
#define B signed_operand(step, registers, 1)
#define BITS(index) registers[step->operands[index]]
    switch (step->kind) {
    case STEP_SLOT:
        return slots[step->operands[0]];
    case STEP_MOVE:
        return BITS(0);
    case STEP_ADD:
        return BITS(0) + BITS(1);
    case STEP_SUB:
        return BITS(0) - BITS(1);
    case STEP_MUL:
        return BITS(0) * BITS(1);
    case STEP_FLOOR_DIV:
        return B > 0 ? (uint64_t)floor_quotient(A, B) : fold_step(step, registers);
    case STEP_MOD:
        return B > 0 ? BITS(0) - floor_quotient(A, B) * BITS(1) : fold_step(step, registers);
    case STEP_MIN:
        return A < B ? BITS(0) : BITS(1);
    case STEP_MAX:
        return A < B ? BITS(1) : BITS(0);
    case STEP_AND:
        return BITS(0) & BITS(1);
    case STEP_OR:
        return BITS(0) | BITS(1);
    case STEP_XOR:
        return BITS(0) ^ BITS(1);
    case STEP_SHL:
        return BITS(1) < 64 ? BITS(0) << BITS(1) : 0;
    case STEP_SHR:
        return A >> (BITS(1) < 64 ? BITS(1) : 63);
    case STEP_EQ:
        return BITS(0) == BITS(1);
    case STEP_NE:
        return BITS(0) != BITS(1);
    case STEP_LT:
        return A < B;
    case STEP_LE:
        return A <= B;
    case STEP_SELECT:
        return BITS(0) ? BITS(1) : BITS(2);
    case STEP_RESIZE:
        return A;
    default:
        return fold_step(step, registers);
    }
}

const char *formula_run(const struct formula *formula, const uint64_t *slots, uint64_t *results)
{
    uint64_t registers[FORMULA_MAX_REGISTERS];
    for (int i = 0; i < formula->constant_count; i++)
        registers[i] = formula->constants[i];
    const struct step *steps = formula->steps, *end = steps + formula->step_count;
    int64_t work = 0;
    for (const struct step *next = steps; next < end;) {
        const struct step *step = next++;
        if (step->kind != STEP_JUMP && step->kind != STEP_JUMP_UNLESS) {
            registers[step->target] = compute(step, registers, slots) & UINT64_MAX >> step->result_spare;
        } else if (step->kind == STEP_JUMP || !BITS(0)) {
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
