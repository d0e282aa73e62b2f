#include "compiler/spec/lower/compose.h"

#include "base/bits.h"
#include "compiler/spec/typing/typing.h"

struct ir_shape shape_1d(int64_t extent)
{
    return (struct ir_shape){ 1, { (int32_t)extent } };
}

struct ir_shape shape_without_axis(const struct ir_shape *shape, int axis)
{
    struct ir_shape result = { .rank = shape->rank - 1 };
    for (int i = 0; i < result.rank; i++)
        result.dims[i] = shape->dims[i + (i >= axis)];
    return result;
}

struct ir_shape shape_with_axis(const struct ir_shape *shape, int axis, int32_t extent)
{
    struct ir_shape result = { .rank = shape->rank + 1 };
    for (int i = 0; i < result.rank; i++)
        result.dims[i] = i == axis ? extent : shape->dims[i - (i > axis)];
    return result;
}

struct ir_value *flatten(struct spec *s, struct ir_value *x)
{
    struct ir_shape flat = shape_1d(ir_shape_size(&x->shape));
    return ir_reshape(&s->b, x, &flat);
}

struct ir_value *flat_positions(struct spec *s, const struct ir_shape *shape)
{
    struct ir_shape flat = shape_1d(ir_shape_size(shape));
    return ir_reshape(&s->b, ir_iota(&s->b, &flat, 0), shape);
}

static struct ir_value *with_number(struct spec *s, enum ir_opcode code, struct ir_value *x, int64_t number)
{
    return ir_binary(&s->b, code, x, ir_int(&s->b, x->dtype, number));
}

struct ir_value *is_within(struct spec *s, struct ir_value *index, int64_t extent)
{
    return with_number(s, IR_LT, ir_cast(&s->b, index, dtype_size(index->dtype) == 8 ? DT_U64 : DT_U32), extent);
}

struct ir_value *zero_unless(struct spec *s, struct ir_value *condition, struct ir_value *x)
{
    return ir_select(&s->b, condition, x, ir_const(&s->b, x->dtype, NULL, 0));
}

/* An index within the padded extent, and the same if it was already. */
static struct ir_value *wrapped(struct spec *s, struct ir_value *index, int32_t extent)
{
    return with_number(s, IR_AND, ir_cast(&s->b, index, DT_I32), next_power_of_two(extent) - 1);
}

struct ir_value *pad_tile(struct spec *s, struct ir_value *x)
{
    struct ir_shape padded = ir_padded_shape(&x->shape);
    if (ir_shape_equal(&padded, &x->shape))
        return x;
    return ir_spanned_bits(x) ? ir_build_value(&s->b, IR_PAD, x->dtype, &padded, &x, 1)
                              : ir_broadcast(&s->b, ir_unbroadcast(&s->b, x, NULL), &padded);
}

/* NULL unless `x` is a table, perhaps reshaped, and the element is at a constant place. */
static struct ir_value *table_element(struct spec *s, struct ir_value *x, const struct ir_shape *shape,
                                      struct ir_value *const *index)
{
    const struct ir_op *table = ir_defined_by(ir_defined_by(x, IR_RESHAPE) ? x->op->operands[0] : x, IR_TABLE);
    int64_t position = 0, coordinate;
    if (!table || ir_shape_size(shape) != 1)
        return NULL;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!ir_const_int(index[axis], &coordinate) || coordinate >= x->shape.dims[axis])
            return NULL;
        position = position * x->shape.dims[axis] + coordinate;
    }
    return ir_const(&s->b, x->dtype, shape, ir_table_element(table, position));
}

/* The indices are those of the IR's op. */
static struct ir_value *build_extract(struct spec *s, struct ir_value *x, const struct ir_shape *shape,
                                      struct ir_value *const *index)
{
    struct ir_value *part = ir_shape_equal(shape, &x->shape) ? x : table_element(s, x, shape, index);
    if (part)
        return part;
    if (!ir_spanned_bits(x))
        return ir_broadcast(&s->b, ir_unbroadcast(&s->b, x, NULL), shape);
    part = ir_build_value(&s->b, IR_EXTRACT, x->dtype, shape, &x, 1);
    for (int axis = 0; axis < shape->rank; axis++)
        ir_add_operand(s->b.kernel, part->op, index[axis]);
    return part;
}

struct ir_value *corner(struct spec *s, struct ir_value *x, const struct ir_shape *shape)
{
    struct ir_value *zeros[IR_MAX_RANK];
    if (ir_shape_equal(shape, &x->shape))
        return x;
    for (int axis = 0; axis < shape->rank; axis++)
        zeros[axis] = ir_int(&s->b, DT_I32, 0);
    return build_extract(s, x, shape, zeros);
}

struct ir_value *take_along(struct spec *s, struct ir_value *x, int axis, struct ir_value *positions)
{
    x = pad_tile(s, x);
    struct ir_value *flat = ir_int(&s->b, DT_I32, 0);
    for (int i = 0; i < x->shape.rank; i++)
        if (i == axis || x->shape.dims[i] > 1)
            flat = ir_binary(&s->b, IR_ADD, with_number(s, IR_MUL, flat, x->shape.dims[i]),
                             i == axis ? positions : ir_iota(&s->b, &positions->shape, i));
    return ir_build_value(&s->b, IR_TAKE, x->dtype, &positions->shape, (struct ir_value *[]){ flatten(s, x), flat }, 2);
}

struct ir_value *extract_tile(struct spec *s, struct ir_value *x, const struct ir_shape *shape,
                              struct ir_value *const *index)
{
    struct ir_value *places[IR_MAX_RANK], *in_range = ir_int(&s->b, DT_BOOL, 1);
    for (int axis = 0; axis < shape->rank; axis++) {
        int32_t extent = shape->dims[axis], whole = x->shape.dims[axis];
        in_range = ir_binary(&s->b, IR_AND, in_range, is_within(s, index[axis], whole / extent));
        places[axis] = wrapped(s, index[axis], whole / extent);
        if (extent == next_power_of_two(extent) || ir_is_zero(places[axis]))
            continue;
        struct ir_shape part = x->shape;
        part.dims[axis] = extent;
        struct ir_value *start = with_number(s, IR_MUL, places[axis], extent);
        x = take_along(s, x, axis, wrapped(s, ir_binary(&s->b, IR_ADD, ir_iota(&s->b, &part, axis), start), whole));
        places[axis] = ir_int(&s->b, DT_I32, 0);
    }
    return zero_unless(s, in_range, build_extract(s, x, shape, places));
}

struct ir_value *extract_along(struct spec *s, struct ir_value *x, int axis, int32_t extent, struct ir_value *index)
{
    struct ir_shape shape = x->shape;
    struct ir_value *indices[IR_MAX_RANK], *zero = ir_int(&s->b, DT_I32, 0);
    for (int i = 0; i < shape.rank; i++)
        indices[i] = i == axis ? index : zero;
    shape.dims[axis] = extent;
    return extract_tile(s, x, &shape, indices);
}

struct ir_value *take(struct spec *s, struct ir_value *table, struct ir_value *indices)
{
    int32_t extent = table->shape.dims[0];
    struct ir_value *operands[] = { table, wrapped(s, indices, extent) };
    return zero_unless(s, is_within(s, indices, extent),
                       ir_build_value(&s->b, IR_TAKE, table->dtype, &indices->shape, operands, 2));
}

/* Of a tile whose extents are powers of two, as `count` is. The slice may run on past the end. */
static struct ir_value *slice_padded(struct spec *s, struct ir_value *x, int axis, int32_t start, int32_t step,
                                     int32_t count)
{
    struct ir_builder *b = &s->b;
    struct ir_shape shape = x->shape;
    shape.dims[axis] = count;
    if (step == 1 && start % count == 0)
        return extract_along(s, x, axis, count, ir_int(b, DT_I32, start / count));
    if (step > 1 && !(step & (step - 1)) && start / step % count == 0) {
        struct ir_shape split = shape_with_axis(&x->shape, axis + 1, step);
        split.dims[axis] /= step;
        x = extract_along(s, ir_reshape(b, x, &split), axis + 1, 1, ir_int(b, DT_I32, start % step));
        return ir_reshape(b, slice_padded(s, x, axis, start / step, 1, count), &shape);
    }
    struct ir_value *positions = with_number(s, IR_ADD, with_number(s, IR_MUL, ir_iota(b, &shape, axis), step), start);
    return take_along(s, x, axis, wrapped(s, positions, x->shape.dims[axis]));
}

struct ir_value *slice_along(struct spec *s, struct ir_value *x, int axis, int32_t start, int32_t step, int32_t count)
{
    struct ir_shape shape = x->shape;
    shape.dims[axis] = count;
    if (count == 1)
        return extract_along(s, x, axis, 1, ir_int(&s->b, DT_I32, start));
    if (start || step != 1)
        x = slice_padded(s, pad_tile(s, x), axis, start, step, (int32_t)next_power_of_two(count));
    return corner(s, x, &shape);
}

struct ir_value *repeat(struct spec *s, struct ir_value *x, const struct ir_shape *shape)
{
    if (!x->shape.rank)
        return ir_broadcast(&s->b, x, shape);
    for (int axis = 0; axis < shape->rank; axis++) {
        struct ir_shape once = shape_with_axis(&x->shape, axis, 1), joined = x->shape;
        struct ir_shape copies = shape_with_axis(&x->shape, axis, shape->dims[axis] / x->shape.dims[axis]);
        joined.dims[axis] = shape->dims[axis];
        if (!ir_shape_equal(&joined, &x->shape))
            x = ir_reshape(&s->b, ir_broadcast(&s->b, ir_reshape(&s->b, x, &once), &copies), &joined);
    }
    return x;
}

static int32_t total_extent(struct ir_value *const *tiles, int count, int axis)
{
    int32_t total = 0;
    for (int i = 0; i < count; i++)
        total += tiles[i]->shape.dims[axis];
    return total;
}

struct ir_value *concatenate(struct spec *s, struct ir_value *const *tiles, int count, int axis)
{
    struct ir_builder *b = &s->b;
    struct ir_shape shape = tiles[0]->shape;
    shape.dims[axis] = total_extent(tiles, count, axis);
    int half = count / 2;
    if (count > 2 && 2 * total_extent(tiles, half, axis) == shape.dims[axis]) { /* so that each step is small */
        struct ir_value *first = concatenate(s, tiles, half, axis);
        return concatenate(s, (struct ir_value *[]){ first, concatenate(s, tiles + half, count - half, axis) }, 2,
                           axis);
    }
    struct ir_shape padded = ir_padded_shape(&shape);
    struct ir_value *position = ir_iota(b, &padded, axis), *result = repeat(s, pad_tile(s, tiles[0]), &padded);
    int32_t offset = tiles[0]->shape.dims[axis];
    for (int i = 1; i < count; i++) {
        int32_t extent = tiles[i]->shape.dims[axis];
        struct ir_value *placed =
            offset % next_power_of_two(extent) == 0
                ? repeat(s, pad_tile(s, tiles[i]), &padded)
                : take_along(s, tiles[i], axis, wrapped(s, with_number(s, IR_SUB, position, offset), extent));
        result = ir_select(b, with_number(s, IR_LT, position, offset), result, placed);
        offset += extent;
        charge(s, 1);
    }
    return corner(s, result, &shape);
}

static void check_combiner(struct spec *s, const struct ir_block *region)
{
    IR_FOR_EACH_OP(op, region)
        if ((op->code != IR_CONST && ir_op_class(op) != IR_ELEMENTWISE) || op->results[0]->shape.rank)
            fail(s, "'func' may only compute on scalars, but line %d has a loop, a memory access or work on tiles",
                 op->location.line);
}

void emit_fold(struct spec *s, enum ir_opcode code, struct ir_fold fold, struct tile_list tiles, combiner *combine,
               void *context)
{
    struct ir_op *op = ir_build(&s->b, code, tiles.items, tiles.count);
    struct ir_block *region = op->regions[0];
    op->as.fold = fold;
    for (int i = 0; i < 2 * tiles.count; i++)
        ir_add_arg(s->b.kernel, region, tiles.items[i % tiles.count]->dtype, NULL);
    struct ir_value **results = ARENA_ARRAY(s->arena, struct ir_value *, tiles.count);
    struct ir_builder outer = open_region(s, region);
    bool was_in_combiner = s->mode.in_combiner;
    s->mode.in_combiner = true;
    combine(s, context, region->args, results);
    s->mode.in_combiner = was_in_combiner;
    close_region(s, outer);
    check_combiner(s, region);
    end_region(s, region, results, tiles.count);
    struct ir_shape shape = tiles.items[0]->shape;
    if (shape.dims[fold.axis] == 1) {
        ir_op_erase(op);
        return;
    }
    shape.dims[fold.axis] = code == IR_REDUCE ? 1 : shape.dims[fold.axis];
    for (int i = 0; i < tiles.count; i++)
        tiles.items[i] = ir_add_result(s->b.kernel, op, tiles.items[i]->dtype, &shape);
}

static void combine_simply(struct spec *s, void *context, struct ir_value *const *scalars, struct ir_value **results)
{
    const struct simple_fold *fold = context;
    results[0] = elementwise(s, fold->op, scalars, 2, &fold->arith);
}

struct ir_value *emit_simple_fold(struct spec *s, struct ir_value *x, struct simple_fold fold)
{
    for (int axis = x->shape.rank - 1; axis >= 0; axis--)
        if (fold.axes >> axis & 1)
            emit_fold(s, fold.code, (struct ir_fold){ .axis = axis, .reverse = fold.reverse },
                      (struct tile_list){ &x, 1 }, combine_simply, &fold);
    return x;
}

struct ir_value *reduce_all(struct spec *s, struct ir_value *x, enum ir_opcode op)
{
    if (!ir_spanned_bits(x) && op != IR_ADD && op != IR_MUL)
        return ir_unbroadcast(&s->b, x, NULL);
    return ir_reshape(&s->b, emit_simple_fold(s, x, (struct simple_fold){ .code = IR_REDUCE, .op = op, .axes = ~0U }),
                      NULL);
}
