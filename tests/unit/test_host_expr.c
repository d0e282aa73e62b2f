/* The fast paths of host expressions must agree with the constant folder, which tests check on its own. */
#include "compiler/ir/fold.h"
#include "runtime/launch/host_expr.h"
#include "tests/unit/unit.h"

static const int64_t values[] = { 0,  1,  -1,  2,    3,    -7,        7,         8,         31,       32,
                                  63, 64, 127, -128, 1000, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN };

static void compare(enum ir_opcode code, enum dtype result, enum dtype input)
{
    struct step step = { .code = code, .result = result, .input = input, .target = 3, .operands = { 0, 1, 2 } };
    step_speed_up(&step);
    ck_assert_int_ne(step.kind, STEP_COMPUTE);
    for (size_t i = 0; i < COUNT_OF(values) * COUNT_OF(values); i++) {
        uint64_t operands[] = { fold_from_int(code == IR_SELECT ? DT_BOOL : input, values[i / COUNT_OF(values)]),
                                fold_from_int(input, values[i % COUNT_OF(values)]), fold_from_int(input, -5) };
        struct host_expr expr = { 3, operands, 1, &step, 1, .results = (uint16_t[]){ 3 } };
        uint64_t got;
        if (host_expr_run(&expr, &(struct host_inputs){ 0 }, NULL, &got) ||
            got != fold_elementwise(code, result, input, operands, NULL))
            ck_abort_msg("%s on %s, case %zu", ir_op_table[code].text, dtype_name(input), i);
    }
}

START_TEST(short_cuts_agree_with_the_folder)
{
    static const enum ir_opcode arithmetic[] = { IR_ADD, IR_SUB, IR_MUL, IR_FLOOR_DIV, IR_MOD,
                                                 IR_MIN, IR_MAX, IR_SHL, IR_SHR };
    for (enum dtype input = DT_BOOL; input <= DT_I64; input++) {
        for (size_t i = 0; input != DT_BOOL && i < COUNT_OF(arithmetic); i++)
            compare(arithmetic[i], input, input);
        for (enum ir_opcode code = IR_AND; code <= IR_XOR; code++)
            compare(code, input, input);
        for (enum ir_opcode code = IR_EQ; code <= IR_LE; code++)
            compare(code, DT_BOOL, input);
        for (enum dtype result = DT_I8; result <= DT_U64; result++)
            compare(IR_CAST, result, input);
    }
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        compare(IR_SELECT, dtype, dtype);
}

START_TEST(an_endless_loop_is_refused)
{
    struct host_expr expr = { 1, (uint64_t[]){ 0 }, 1, &(struct step){ .kind = STEP_JUMP }, .result_count = 0 };
    ck_assert_ptr_nonnull(host_expr_run(&expr, &(struct host_inputs){ 0 }, NULL, NULL));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, short_cuts_agree_with_the_folder);
    tcase_add_test(tests, an_endless_loop_is_refused);
}
