/* That the passes do their work. test_opt_random.c checks that they do no harm. */
#include "compiler/ir/fold.h"
#include "compiler/ir/verify.h"
#include "compiler/opt/opt.h"
#include "tests/unit/ir/fixture.h"

#include <math.h>

static const struct opt_tile_limits limits = { 16384, 4096, 65536 };

static struct ir_value *number(int64_t value)
{
    return ir_int(&b, DT_I32, value);
}

/* start * length + arange(length), along one axis of `shape`. */
static struct ir_value *tile_offsets(struct ir_value *start, const struct ir_shape *shape, int axis)
{
    struct ir_value *base = ir_binary(&b, IR_MUL, start, number(shape->dims[axis]));
    return ir_binary(&b, IR_ADD, base, ir_iota(&b, shape, axis));
}

static struct ir_value *bid(void)
{
    return ir_build_value(&b, IR_BID, DT_I32, NULL, NULL, 0);
}

static struct ir_op *open_loop(struct ir_value *first)
{
    struct ir_op *loop = ir_build(&b, IR_FOR, (struct ir_value *[]){ param(DT_I32, 1), first }, 2);
    ir_add_result(b.kernel, loop, first->dtype, &first->shape);
    ir_add_arg(b.kernel, loop->regions[0], DT_I32, NULL);
    ir_add_arg(b.kernel, loop->regions[0], first->dtype, &first->shape);
    b.block = loop->regions[0];
    return loop;
}

static void close_loop(struct ir_op *loop, struct ir_value *next)
{
    ir_build(&b, IR_YIELD, &next, 1);
    b.block = loop->block;
}

static struct ir_value *product(int32_t size, enum dtype dtype)
{
    struct ir_value *operands[] = { load_tile(dtype, SHAPE(size, size)), load_tile(dtype, SHAPE(size, size)),
                                    ir_const(&b, DT_F32, SHAPE(size, size), 0) };
    return ir_build_value(&b, IR_MMA, DT_F32, SHAPE(size, size), operands, 3);
}

static struct ir_value *reduce_rows(enum ir_opcode code, struct ir_value *x)
{
    struct ir_op *op = ir_build(&b, IR_REDUCE, &x, 1);
    op->as.fold.axis = 1;
    struct ir_builder inner = ir_builder_at_end(&b, op->regions[0]);
    struct ir_value *running = ir_add_arg(b.kernel, inner.block, x->dtype, NULL);
    struct ir_value *next = ir_binary(&inner, code, running, ir_add_arg(b.kernel, inner.block, x->dtype, NULL));
    ir_build(&inner, IR_YIELD, &next, 1);
    return ir_broadcast(&b, ir_add_result(b.kernel, op, x->dtype, SHAPE(x->shape.dims[0], 1)), &x->shape);
}

static struct ir_kernel *optimized(void)
{
    struct job job = { .kernel = finish_kernel() };
    opt_canonicalize(&job);
    return job.kernel;
}

static int count_ops(const struct ir_block *block, enum ir_opcode code)
{
    int count = 0;
    IR_WALK(op, block)
        count += op->code == code;
    return count;
}

static bool is_unmasked(const struct ir_op *access)
{
    int64_t mask = 0;
    return ir_const_int(access->operands[ACCESS_MASK], &mask) && mask;
}

START_TEST(comparisons_and_quotients_are_constant_over_groups)
{
    struct ir_value *offsets = ir_binary(&b, IR_ADD, param(DT_I32, 16), ir_iota(&b, SHAPE(128), 0));
    struct ir_value *wide = ir_cast(&b, offsets, DT_I64);
    const struct {
        struct ir_value *value;
        uint32_t bits;
    } cases[] = {
        { ir_binary(&b, IR_LT, offsets, param(DT_I32, 16)), 0x70 },
        { ir_binary(&b, IR_LT, wide, param(DT_I64, 4)), 0x7c },
        { ir_binary(&b, IR_LE, offsets, param(DT_I32, 16)), 0x7f },
        { ir_binary(&b, IR_LE, offsets, ir_binary(&b, IR_SUB, param(DT_I32, 16), number(1))), 0x70 },
        { ir_binary(&b, IR_FLOOR_DIV, offsets, number(8)), 0x78 },
        { ir_binary(&b, IR_AND, offsets, number(3)), 0x03 },
        { ir_permute(&b, ir_reshape(&b, ir_binary(&b, IR_SHR, offsets, number(4)), SHAPE(8, 16)), (int8_t[]){ 1, 0 }),
          0x07 },
    };
    struct ir_kernel *kernel = finish_kernel();
    const uint32_t *varying = opt_find_varying_bits(kernel, opt_find_facts(kernel));
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_uint_eq(varying[cases[i].value->id], cases[i].bits);
}
END_TEST

START_TEST(a_masked_affine_gather_becomes_a_tile_load)
{
    struct ir_value *view = array(DT_F32, 2, 1);
    struct ir_value *columns = ir_binary(&b, IR_ADD, ir_iota(&b, SHAPE(64), 0), param(DT_I32, 1));
    struct ir_value *indices[] = { tile_offsets(bid(), SHAPE(8, 1), 0), columns };
    struct ir_value *in_rows = ir_binary(&b, IR_LT, indices[0], ir_cast(&b, ir_view_extent(view->op, 0), DT_I32));
    struct ir_value *in_columns = ir_binary(&b, IR_AND, ir_binary(&b, IR_LE, number(0), columns),
                                            ir_binary(&b, IR_LT, columns, param(DT_I32, 1)));
    struct ir_value *mask =
        ir_binary(&b, IR_AND, ir_broadcast(&b, in_rows, SHAPE(8, 64)), ir_broadcast(&b, in_columns, SHAPE(8, 64)));
    struct ir_op *load = access_at(view, SHAPE(8, 64), indices, NULL);
    load->operands[ACCESS_MASK] = mask;
    store_tile(load->results[0]);
    ck_assert_int_eq(count_ops(optimized()->body, IR_IOTA), 0);
    ck_assert(is_unmasked(load));
    ck_assert(load->as.access.along[0] == 0 && load->as.access.along[1] == 1);
    ck_assert_ptr_eq(ir_view_extent(ir_access_view(load), 0), ir_view_extent(view->op, 0));
}
END_TEST

START_TEST(rows_picked_by_a_tile_stay_contiguous)
{
    struct ir_value *starts = ir_binary(&b, IR_MUL, load_tile(DT_I32, SHAPE(8, 1)), param(DT_I32, 1));
    struct ir_value *index =
        ir_binary(&b, IR_ADD, ir_broadcast(&b, starts, SHAPE(8, 64)), ir_iota(&b, SHAPE(8, 64), 1));
    struct ir_op *load = access_at(array(DT_F32, 1, 1), SHAPE(8, 64), &index, NULL);
    store_tile(load->results[0]);
    optimized();
    ck_assert_int_eq(load->as.access.along[0], 1);
    ck_assert_uint_eq(ir_spanned_bits(load->operands[ACCESS_FIRST_INDEX]), ir_axis_bits(SHAPE(8, 64), 0));
}
END_TEST

START_TEST(an_index_that_may_wrap_into_bounds_stays_a_gather)
{
    struct ir_value *index = ir_cast(&b, ir_binary(&b, IR_ADD, param(DT_I32, 1), ir_iota(&b, SHAPE(64), 0)), DT_U8);
    struct ir_op *load = access_at(array(DT_F32, 1, 1), SHAPE(64), &index, NULL);
    store_tile(load->results[0]);
    optimized();
    ck_assert_int_eq(load->as.access.along[0], -1);
}
END_TEST

START_TEST(offsets_that_a_loop_advances_are_affine)
{
    struct ir_op *loop = open_loop(ir_iota(&b, SHAPE(64), 0));
    struct ir_value *offsets = ir_carried_arg(loop, 0);
    struct ir_op *store = access_at(array(DT_F32, 1, 1), SHAPE(64), &offsets, param(DT_F32, 1));
    close_loop(loop, ir_binary(&b, IR_ADD, offsets, number(64)));
    optimized();
    ck_assert_int_eq(loop->nresults, 0);
    ck_assert_int_eq(store->as.access.along[0], 0);
    ck_assert_ptr_eq(ir_access_view(store)->block, b.kernel->body);
}
END_TEST

START_TEST(divisions_lose_their_sign_fixups)
{
    store_tile(ir_binary(&b, IR_MOD, load_tile(DT_I32, SHAPE(4)), number(8)));
    struct ir_value *quotient = ir_binary(&b, IR_FLOOR_DIV, bid(), number(12));
    store_tile(quotient);
    ck_assert_int_eq(count_ops(optimized()->body, IR_MOD), 0);
    ck_assert(quotient->op->as.arith.plain);
}
END_TEST

/* The mask is applied by a select, and then by adding a bias. */
START_TEST(a_sliding_window_is_computed_only_at_its_edges)
{
    const struct ir_shape *shape = SHAPE(64, 64);
    struct ir_value *rows = tile_offsets(bid(), shape, 0);
    struct ir_op *loop = open_loop(ir_const(&b, DT_F32, shape, 0));
    struct ir_value *columns = tile_offsets(loop->regions[0]->args[0], shape, 1);
    struct ir_value *near = ir_binary(&b, IR_LT, ir_binary(&b, IR_SUB, rows, columns), param(DT_I32, 1));
    struct ir_value *mask = ir_binary(&b, IR_AND, ir_binary(&b, IR_LE, columns, rows), near);
    struct ir_value *scores = product(64, DT_F16);
    struct ir_value *masked = ir_select(&b, mask, _i ? ir_int(&b, DT_F32, 0) : scores,
                                        ir_const(&b, DT_F32, NULL, fold_from_double(DT_F32, -INFINITY)));
    masked = _i ? ir_binary(&b, IR_ADD, scores, masked) : masked;
    struct ir_value *next = ir_binary(&b, IR_MAX, ir_carried_arg(loop, 0), masked);
    close_loop(loop, next);
    store_tile(loop->results[0]);
    ck_assert(opt_guard_masks(optimized()));
    const struct ir_op *branch = ir_defined_by(next->op->operands[1], IR_IF);
    ck_assert_ptr_nonnull(branch);
    ck_assert_ptr_eq(*ir_yielded(branch->regions[0], 0), scores);
    ck_assert_int_eq(count_ops(branch->regions[1], IR_IOTA), count_ops(b.kernel->body, IR_IOTA));
    ck_assert(!opt_guard_masks(b.kernel));
}
END_TEST

START_TEST(a_long_softmax_is_three_passes_and_no_workspace)
{
    struct ir_value *x = load_tile(DT_F32, SHAPE(1 << _i, 65536));
    struct ir_value *shifted = ir_binary(&b, IR_SUB, x, reduce_rows(IR_MAX, x));
    struct ir_value *e = ir_elementwise(&b, IR_MATH, DT_F32, &shifted, 1, &(struct ir_arith){ .function = MATH_EXP });
    store_tile(ir_binary(&b, IR_DIV, e, reduce_rows(IR_ADD, e)));
    ck_assert(opt_split_large_tiles(optimized(), &limits));
    ck_assert_int_eq(b.kernel->workspace_bytes, 0);
    ck_assert_int_eq(count_ops(b.kernel->body, IR_FOR), 3);
    ck_assert_int_eq(count_ops(b.kernel->body, IR_LOAD), 3);
    IR_WALK(op, b.kernel->body)
        ck_assert(op->code != IR_REDUCE || op->block == b.kernel->body);
}
END_TEST

START_TEST(a_long_row_is_normalized_in_place_with_no_workspace)
{
    struct ir_value *view = array(DT_F32, 2, 1);
    struct ir_value *x = access_at(view, SHAPE(1, 65536), NULL, NULL)->results[0];
    access_at(view, &x->shape, NULL, ir_binary(&b, IR_DIV, x, reduce_rows(IR_ADD, x)));
    ck_assert(opt_split_large_tiles(optimized(), &limits));
    ck_assert_int_eq(b.kernel->workspace_bytes, 0);
}
END_TEST

START_TEST(large_products_share_their_workspace)
{
    for (int i = 0; i < 3; i++)
        store_tile(product(512, DT_F16));
    ck_assert(opt_split_large_tiles(optimized(), &limits));
    ck_assert_int_eq(count_ops(b.kernel->body, IR_MMA), 3);
    ck_assert_int_eq(b.kernel->workspace_bytes, 512 * 512 * 4);
}
END_TEST

START_TEST(a_long_chain_needs_no_deep_stack)
{
    enum { LENGTH = 50000 };
    struct ir_value *x = load_tile(DT_I32, SHAPE(32768));
    struct ir_value *y = x;
    for (int i = 0; i < LENGTH; i++)
        y = ir_binary(&b, IR_ADD, ir_binary(&b, IR_MUL, y, y), x);
    store_tile(access_at(array(DT_F32, 1, 1), &y->shape, &y, NULL)->results[0]);
    ck_assert(opt_split_large_tiles(optimized(), &limits));
    ck_assert_pstr_eq(ir_verify(b.kernel), NULL);
    ck_assert_int_lt(count_ops(b.kernel->body, IR_MUL), LENGTH + LENGTH / 10);
}
END_TEST

void add_tests(TCase *tests)
{
    use_kernel_fixture(tests);
    tcase_add_test(tests, comparisons_and_quotients_are_constant_over_groups);
    tcase_add_test(tests, a_masked_affine_gather_becomes_a_tile_load);
    tcase_add_test(tests, rows_picked_by_a_tile_stay_contiguous);
    tcase_add_test(tests, an_index_that_may_wrap_into_bounds_stays_a_gather);
    tcase_add_test(tests, offsets_that_a_loop_advances_are_affine);
    tcase_add_test(tests, divisions_lose_their_sign_fixups);
    tcase_add_loop_test(tests, a_sliding_window_is_computed_only_at_its_edges, 0, 2);
    tcase_add_loop_test(tests, a_long_softmax_is_three_passes_and_no_workspace, 0, 3);
    tcase_add_test(tests, a_long_row_is_normalized_in_place_with_no_workspace);
    tcase_add_test(tests, large_products_share_their_workspace);
    tcase_add_test(tests, a_long_chain_needs_no_deep_stack);
}
