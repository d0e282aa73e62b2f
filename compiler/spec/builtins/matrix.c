/* mma and matmul. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/lower/compose.h"

static bool is_byte(enum dtype dtype)
{
    return dtype == DT_I8 || dtype == DT_U8;
}

static enum dtype widest_accumulator(struct spec *s, const struct call *call, enum dtype operand)
{
    if (!dtype_is_float(operand) && !is_byte(operand))
        fail(s, "%s takes floats, int8 or uint8, not %s", call->builtin->name, dtype_name(operand));
    if (operand >= DT_E8M0)
        fail(s, "%s does not take %s; use mma_scaled, or cast it to bfloat16, which is exact", call->builtin->name,
             dtype_name(operand));
    return is_byte(operand) ? DT_I32 : dtype_widened(operand);
}

/* Of matrices, or of batches of them. */
static struct ir_shape matmul_shape(struct spec *s, const struct ir_shape *x, const struct ir_shape *y)
{
    if (x->dims[x->rank - 1] != y->dims[y->rank - 2])
        fail(s, "cannot multiply shapes %s and %s: the inner extents %d and %d differ", repr_shape(s, x),
             repr_shape(s, y), x->dims[x->rank - 1], y->dims[y->rank - 2]);
    int32_t x_batch = x->rank == 3 ? x->dims[0] : 1, y_batch = y->rank == 3 ? y->dims[0] : 1;
    if (x_batch != y_batch && x_batch != 1 && y_batch != 1)
        fail(s, "cannot multiply shapes %s and %s: the batch extents do not broadcast", repr_shape(s, x),
             repr_shape(s, y));
    struct ir_shape shape = { 2, { x->dims[x->rank - 2], y->dims[y->rank - 1] } };
    if (x->rank == 3 || y->rank == 3)
        shape = shape_with_axis(&shape, 0, x_batch > y_batch ? x_batch : y_batch);
    check_shape(s, &shape);
    return shape;
}

static struct ir_value *build_mma(struct spec *s, struct ir_value *x, struct ir_value *y, struct ir_value *acc)
{
    struct ir_value *operands[] = { x, y, acc };
    for (int i = 0; i < 2 && acc->shape.rank == 3; i++) {
        const struct ir_shape *own = &operands[i]->shape;
        struct ir_shape batched = { 3, { acc->shape.dims[0], own->dims[own->rank - 2], own->dims[own->rank - 1] } };
        check_shape(s, &batched);
        operands[i] = ir_broadcast(&s->b, operands[i], &batched);
    }
    return ir_build_value(&s->b, IR_MMA, acc->dtype, &acc->shape, operands, 3);
}

static struct ir_value *want_matrix(struct spec *s, const struct input *input, int lowest_rank)
{
    struct ir_value *tile = want_tile(s, input);
    if (tile->shape.rank < lowest_rank || tile->shape.rank > 3)
        fail_input(s, input, lowest_rank == 1 ? "a tile of rank 1 to 3" : "a tile of rank 2 or 3");
    return tile;
}

static const struct value *builtin_mma(struct spec *s, const struct call *call)
{
    const struct input *in = call->inputs;
    struct ir_value *x = want_matrix(s, &in[0], 2), *y = want_matrix(s, &in[1], 2);
    if (!dtypes_multiply(x->dtype, y->dtype) || (x->dtype == DT_BOOL) != (y->dtype == DT_BOOL))
        fail(s, "mma does not promote: 'x' is %s and 'y' is %s; cast one with .astype()", dtype_name(x->dtype),
             dtype_name(y->dtype));
    enum dtype widest = widest_accumulator(s, call, y->dtype >= DT_E8M0 ? y->dtype : x->dtype);
    struct ir_shape shape = matmul_shape(s, &x->shape, &y->shape);
    struct ir_value *acc = is_given(&in[2]) ? want_matrix(s, &in[2], 2) : ir_const(&s->b, widest, &shape, 0);
    bool is_fp8 = x->dtype == DT_E4M3 || x->dtype == DT_E5M2, allows_half = is_fp8 || x->dtype == DT_F16;
    if (acc->dtype != widest && !(allows_half && acc->dtype == DT_F16))
        fail_input(s, &in[2],
                   arena_printf(s->arena, "%s%s for %s operands", allows_half ? "float16 or " : "", dtype_name(widest),
                                dtype_name(x->dtype)));
    if (!ir_shape_equal(&shape, &acc->shape))
        fail_input(s, &in[2], arena_printf(s->arena, "of the product's shape, %s", repr_shape(s, &shape)));
    struct ir_value *mma = build_mma(s, x, y, acc);
    mma->op->as.fast_accumulate = want_bool(s, &in[3]);
    if (mma->op->as.fast_accumulate && !is_fp8)
        fail_at(s, in[3].span, "'use_fast_acc' is only for fp8 operands, not %s", dtype_name(x->dtype));
    return value_tile(s, mma);
}

static const struct value *builtin_matmul(struct spec *s, const struct call *call)
{
    struct ir_builder *b = &s->b;
    struct ir_value *x = want_matrix(s, &call->inputs[0], 1), *y = want_matrix(s, &call->inputs[1], 1);
    enum dtype dtype = promote(s, call->inputs[0].value, call->inputs[1].value, "matmul");
    struct ir_shape left = x->shape.rank == 1 ? shape_with_axis(&x->shape, 0, 1) : x->shape;
    struct ir_shape right = y->shape.rank == 1 ? shape_with_axis(&y->shape, 1, 1) : y->shape;
    struct ir_shape shape = matmul_shape(s, &left, &right);
    struct ir_value *zero = ir_const(b, widest_accumulator(s, call, dtype), &shape, 0);
    struct ir_value *first = ir_reshape(b, convert(s, call->inputs[0].value, dtype), &left);
    struct ir_value *mma = build_mma(s, first, ir_reshape(b, convert(s, call->inputs[1].value, dtype), &right), zero);
    if (x->shape.rank == 1)
        shape = shape_without_axis(&shape, shape.rank - 2);
    if (y->shape.rank == 1)
        shape = shape_without_axis(&shape, shape.rank - 1);
    return value_tile(s, ir_reshape(b, ir_cast(b, mma, dtype), &shape));
}

const struct builtin matrix_builtins[] = {
    { "mma", "x, y, /, acc=None, *, use_fast_acc=False", builtin_mma, 0, 0 },
    { "matmul", "x, y, /", builtin_matmul, 0, 0 },
    { 0 },
};
