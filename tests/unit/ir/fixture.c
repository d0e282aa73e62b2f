#include "tests/unit/ir/fixture.h"

#include "compiler/ir/verify.h"

enum { INPUT_ALIAS = 1, OUTPUT_ALIAS = 2 };

struct ir_builder b;

static struct arena arena;

void start_kernel(void)
{
    struct ir_kernel *kernel = ir_kernel_new(&arena, "test");
    b = (struct ir_builder){ .kernel = kernel, .block = kernel->body };
}

static void free_kernels(void)
{
    arena_free(&arena);
}

void use_kernel_fixture(TCase *tests)
{
    tcase_add_checked_fixture(tests, start_kernel, free_kernels);
}

struct ir_kernel *finish_kernel(void)
{
    ir_build(&b, IR_YIELD, NULL, 0);
    ck_assert_pstr_eq(ir_verify(b.kernel), NULL);
    return b.kernel;
}

struct ir_value *param(enum dtype dtype, int64_t divisor)
{
    struct ir_value *value = ir_build_value(&b, IR_PARAM, dtype, NULL, NULL, 0);
    value->op->as.param.slot = b.kernel->slot_count++;
    value->op->as.param.facts = (struct ir_facts){ 0, INT32_MAX, divisor };
    return value;
}

struct ir_value *array(enum dtype dtype, int rank, uint64_t aliases)
{
    struct ir_value *operands[1 + 2 * IR_MAX_RANK];
    for (int i = 0; i < 1 + 2 * rank; i++)
        operands[i] = param(DT_I64, 1);
    struct ir_value *view = ir_build_value(&b, IR_VIEW, dtype, NULL, operands, 1 + 2 * rank);
    view->op->as.view = (struct ir_view){ .rank = rank, .aliases = aliases };
    return view;
}

struct ir_op *access_at(struct ir_value *view, const struct ir_shape *shape, struct ir_value *const *indices,
                        struct ir_value *value)
{
    int rank = view->op->as.view.rank;
    struct ir_value *zero = ir_int(&b, view->dtype, 0);
    struct ir_value *operands[ACCESS_FIRST_INDEX + IR_MAX_RANK] = { view, ir_int(&b, DT_BOOL, true),
                                                                    value ? value : zero, zero };
    struct ir_access access = { .shape = *shape, .checked = (1U << rank) - 1 };
    for (int axis = 0; axis < rank; axis++) {
        operands[ACCESS_FIRST_INDEX + axis] =
            indices ? ir_broadcast(&b, ir_cast(&b, indices[axis], DT_I64), shape) : ir_int(&b, DT_I64, 0);
        access.along[axis] = (int8_t)(indices ? -1 : axis);
    }
    struct ir_op *op = ir_build(&b, value ? IR_STORE : IR_LOAD, operands, ACCESS_FIRST_INDEX + rank);
    op->as.access = access;
    if (!value)
        ir_add_result(b.kernel, op, view->dtype, shape);
    return op;
}

struct ir_value *load_tile(enum dtype dtype, const struct ir_shape *shape)
{
    return access_at(array(dtype, shape->rank, INPUT_ALIAS), shape, NULL, NULL)->results[0];
}

void store_tile(struct ir_value *value)
{
    access_at(array(value->dtype, value->shape.rank, OUTPUT_ALIAS), &value->shape, NULL, value);
}
