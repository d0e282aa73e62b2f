#include "compiler/ir/fold.h"
#include "compiler/ir/hash.h"
#include "compiler/ir/print.h"
#include "compiler/ir/verify.h"
#include "tests/unit/ir/fixture.h"

#include <string.h>

static struct ir_value *real(double value)
{
    return ir_const(&b, DT_F32, NULL, fold_from_double(DT_F32, value));
}

START_TEST(work_on_broadcasts_is_done_before_them)
{
    struct ir_value *column = ir_broadcast(&b, load_tile(DT_F32, SHAPE(8, 1)), SHAPE(8, 4));
    struct ir_value *sum = ir_binary(&b, IR_ADD, column, param(DT_F32, 1));
    struct ir_value *turned = ir_reshape(&b, ir_permute(&b, sum, (int8_t[]){ 1, 0 }), SHAPE(2, 2, 8));
    ck_assert_ptr_nonnull(ir_defined_by(turned, IR_BROADCAST));
    ck_assert(ir_shape_equal(&turned->op->operands[0]->shape, SHAPE(1, 1, 8)));

    struct ir_value *x = load_tile(DT_F32, SHAPE(8, 4));
    ck_assert_ptr_eq(ir_permute(&b, ir_permute(&b, x, (int8_t[]){ 1, 0 }), (int8_t[]){ 1, 0 }), x);
    ck_assert_ptr_eq(ir_reshape(&b, ir_reshape(&b, x, SHAPE(32)), SHAPE(8, 4)), x);
    finish_kernel();
}
END_TEST

START_TEST(no_float_identity_changes_a_result)
{
    struct ir_value *x = param(DT_F32, 1);
    ck_assert_ptr_nonnull(ir_defined_by(ir_binary(&b, IR_ADD, x, real(0)), IR_ADD));
    ck_assert_ptr_nonnull(ir_defined_by(ir_binary(&b, IR_MUL, x, real(0)), IR_MUL));
    ck_assert_ptr_nonnull(ir_defined_by(ir_binary(&b, IR_SUB, x, x), IR_SUB));
    ck_assert_ptr_nonnull(ir_defined_by(ir_binary(&b, IR_EQ, x, x), IR_EQ));
    ck_assert_ptr_ne(ir_cast(&b, ir_cast(&b, x, DT_F16), DT_F32), x);
    ck_assert_ptr_ne(ir_cast(&b, ir_cast(&b, x, DT_TF32), DT_F32), x);
    struct ir_arith flushing = { .flush_to_zero = true };
    ck_assert_ptr_ne(ir_elementwise(&b, IR_MUL, DT_F32, (struct ir_value *[]){ x, real(1) }, 2, &flushing), x);

    ck_assert_ptr_eq(ir_binary(&b, IR_MUL, real(1), x), x);
    ck_assert_ptr_eq(ir_cast(&b, ir_cast(&b, x, DT_F64), DT_F32), x);
}
END_TEST

static struct ir_kernel *scale_kernel(double factor, int line)
{
    start_kernel();
    b.kernel->value_count = line;
    b.location = (struct ir_location){ "scale.tile", line, 1, NULL };
    store_tile(ir_binary(&b, IR_MUL, load_tile(DT_F32, SHAPE(16)), real(factor)));
    return finish_kernel();
}

static bool same_hash(const struct ir_kernel *x, const struct ir_kernel *y, bool with_locations)
{
    struct ir_hash hashes[] = { ir_hash(x, with_locations), ir_hash(y, with_locations) };
    return hashes[0].low == hashes[1].low && hashes[0].high == hashes[1].high;
}

START_TEST(the_hash_sees_code_and_nothing_else)
{
    struct ir_kernel *first = scale_kernel(0.0, 3);
    struct ir_kernel *moved = scale_kernel(0.0, 40);
    ck_assert(same_hash(first, moved, false));
    ck_assert(!same_hash(first, moved, true));
    ck_assert(!same_hash(first, scale_kernel(-0.0, 3), false));
    moved->body->last->prev->as.access.checked = 0;
    ck_assert(!same_hash(first, moved, false));
    moved = scale_kernel(0.0, 3);
    moved->hints.num_warps = 8;
    ck_assert(!same_hash(first, moved, false));
}
END_TEST

START_TEST(the_text_spells_out_constants)
{
    struct text text = { .arena = b.kernel->arena };
    ir_print(&text, scale_kernel(0.1, 0));
    ck_assert_ptr_nonnull(strstr(text_string(&text), ": float32[16] = mul %"));
    ck_assert_ptr_nonnull(strstr(text_string(&text), ", 0.1\n"));
}
END_TEST

static void expect_fault(const char *words)
{
    const char *fault = ir_verify(b.kernel);
    ck_assert_msg(fault && strstr(fault, words), "expected '%s', got '%s'", words, fault ? fault : "nothing");
}

START_TEST(the_verifier_names_the_fault)
{
    struct ir_op *store = scale_kernel(2, 0)->body->last->prev;
    struct ir_op *product = store->operands[ACCESS_VALUE]->op;
    product->results[0]->dtype = DT_F64;
    expect_fault("wrong result dtype");
    product->results[0]->dtype = DT_F32;
    product->code = IR_XOR;
    expect_fault("does not take this dtype");
    ir_op_move(product, b.kernel->body->last);
    expect_fault("not defined here");
    ir_op_erase(b.kernel->body->last);
    ir_op_erase(product);
    expect_fault("a yield must end each block");
}
END_TEST

void add_tests(TCase *tests)
{
    use_kernel_fixture(tests);
    tcase_add_test(tests, work_on_broadcasts_is_done_before_them);
    tcase_add_test(tests, no_float_identity_changes_a_result);
    tcase_add_test(tests, the_hash_sees_code_and_nothing_else);
    tcase_add_test(tests, the_text_spells_out_constants);
    tcase_add_test(tests, the_verifier_names_the_fault);
}
