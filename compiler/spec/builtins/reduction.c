/* Reductions and scans. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/eval/iterator.h"
#include "compiler/spec/lower/compose.h"
#include "compiler/spec/typing/overflow.h"
#include "compiler/spec/typing/shadow.h"
#include "compiler/spec/value/record.h"

#include <float.h>

/* A bit for each axis. */
static uint32_t want_axes(struct spec *s, const struct input *input, int rank)
{
    if (!is_given(input))
        return (1U << rank) - 1;
    const struct value *items = as_tuple(s, input->value);
    uint32_t axes = 0;
    for (int i = 0; i < items->count; i++) {
        struct input item = input_part(input, items->items[i]);
        uint32_t bit = 1U << want_axis(s, &item, rank);
        if (axes & bit)
            fail_input(s, input, "a tuple of distinct axes");
        axes |= bit;
    }
    return axes;
}

static struct ir_value *drop_axes(struct spec *s, const struct call *call, struct ir_value *x, uint32_t axes)
{
    if (want_bool(s, input_named(call, "keepdims")))
        return x;
    struct ir_shape shape = { 0 };
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (!(axes >> axis & 1))
            shape.dims[shape.rank++] = x->shape.dims[axis];
    return ir_reshape(&s->b, x, &shape);
}

/* Python's sum, min, max, any and all, and their like. */
static const struct value *reduce_items(struct spec *s, const struct call *call)
{
    enum ir_opcode op = call->builtin->variant;
    const struct value *items = items_of(s, call->inputs[0].value);
    bool is_extremum = op == IR_MIN || op == IR_MAX;
    if (is_extremum && !items->count)
        fail(s, "%s() of nothing has no value", call->builtin->name);
    if (is_given(&call->inputs[1]) && op != IR_ADD)
        fail_input(s, &call->inputs[0], "a tile, since an axis is given");
    const struct value *result = is_given(&call->inputs[1]) ? call->inputs[1].value : NULL;
    for (int i = 0; i < items->count; i++) {
        const struct value *item = op == IR_AND || op == IR_OR ? truth_of(s, items->items[i]) : items->items[i];
        bool counts_bools = !result && op == IR_ADD && value_is_numeric(item);
        result = counts_bools  ? apply_unary(s, AST_POS, item)
                 : !result     ? item
                 : is_extremum ? CALL(s, find_builtin(s, op == IR_MIN ? "minimum" : "maximum"), result, item)
                               : apply_binary(s,
                                              op == IR_ADD   ? AST_ADD
                                              : op == IR_MUL ? AST_MUL
                                              : op == IR_AND ? AST_BITAND
                                                             : AST_BITOR,
                                              result, item);
    }
    if (result)
        return result;
    return op == IR_AND || op == IR_OR ? value_bool(op == IR_AND) : value_int(s, op == IR_MUL);
}

struct search {
    struct cursor cursor;
    struct variable *truth;
    bool has_ended;
};

static void test_next_item(struct spec *s, void *context)
{
    struct search *search = context;
    const struct value *item = next_item(s, &search->cursor);
    search->has_ended = !item;
    if (item)
        assign(s, search->truth, truth_of(s, item));
}

/* any and all ask an iterator for no item past the one that decides. */
static const struct value *search_items(struct spec *s, const struct value *iterator, bool is_all)
{
    struct search search = { open_cursor(s, iterator), hidden_variable(s, value_bool(is_all)), false };
    while (!search.has_ended && !flag_is(search.truth->value, !is_all)) {
        const struct value *so_far = search.truth->value;
        search.truth->value = so_far->kind == VALUE_BOOL ? so_far : value_bool(!is_all);
        branch(s, so_far, is_all ? test_next_item : NULL, is_all ? NULL : test_next_item, &search);
        search.truth->value = search.has_ended ? so_far : search.truth->value;
    }
    search.truth->role = VARIABLE_RETIRED;
    return search.truth->value;
}

static struct ir_value *flush_subnormals(struct spec *s, struct ir_value *x)
{
    struct ir_builder *b = &s->b;
    struct ir_value *least = convert(s, value_float(s, FLT_MIN), DT_F32), *zero = ir_const(b, DT_F32, NULL, 0);
    struct ir_value *is_tiny = ir_binary(b, IR_LT, ir_elementwise(b, IR_ABS, DT_F32, &x, 1, NULL), least);
    return ir_select(b, is_tiny, ir_binary(b, IR_MUL, x, zero), x);
}

/* Whether some element of the result is an operand that no arithmetic has touched. */
static bool passes_elements_on(const struct ir_shape *shape, const struct simple_fold *fold)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (fold->code == IR_REDUCE && fold->axes >> axis & 1 && shape->dims[axis] > 1)
            return false;
    return true;
}

/* Sums and products of bools and narrow integers have 32 bits, and those of narrow floats round once. */
static struct ir_value *fold_tile(struct spec *s, const struct call *call, struct ir_value *x, struct simple_fold fold)
{
    bool accumulates = fold.op == IR_ADD || fold.op == IR_MUL;
    if (fold.op == IR_AND || fold.op == IR_OR)
        x = ir_cast(&s->b, x, DT_BOOL);
    else if (accumulates && !dtype_is_float(x->dtype) && dtype_size(x->dtype) < 4)
        x = ir_cast(&s->b, x, x->dtype == DT_U8 || x->dtype == DT_U16 ? DT_U32 : DT_I32);
    else if (x->dtype == DT_BOOL)
        fold.op = fold.op == IR_MAX ? IR_OR : IR_AND;
    enum dtype dtype = x->dtype;
    require_arithmetic(s, dtype, call->builtin->name);
    fold.arith = want_controls(s, call, DIRECTED_ROUNDINGS);
    fold.arith.propagate_nan &= dtype_is_float(dtype);
    fold.arith.unfused = dtype_is_float(dtype) && is_given(input_named(call, "rounding_mode"));
    check_controls(s, &fold.arith, dtype);
    if (fold.arith.flush_to_zero && passes_elements_on(&x->shape, &fold))
        x = flush_subnormals(s, x);
    x = emit_simple_fold(s, ir_cast(&s->b, x, dtype_widened(dtype)), fold);
    return ir_elementwise(&s->b, IR_CAST, dtype, &x, 1, &(struct ir_arith){ .rounding = fold.arith.rounding });
}

/* fold_tile, for a builtin's result. A widened one casts back to its operand's dtype, and to int32 and int64. */
static const struct value *fold_operand(struct spec *s, const struct call *call, struct ir_value *x,
                                        struct simple_fold fold)
{
    uint32_t dropped = fold.code == IR_REDUCE ? fold.axes : 0;
    struct ir_value *total = drop_axes(s, call, fold_tile(s, call, x, fold), dropped);
    const struct value *result = value_tile(s, total);
    if ((fold.op == IR_ADD || fold.op == IR_MUL) && tracks_overflow(s, total->dtype) && dtype_size(total->dtype) < 8) {
        struct ir_value *exact = drop_axes(s, call, fold_tile(s, call, ir_cast(&s->b, x, DT_I64), fold), dropped);
        result = add_overflow(s, result, ir_binary(&s->b, IR_NE, exact, ir_cast(&s->b, total, DT_I64)));
    }
    bool is_widened = dtype_is_integer(x->dtype) && dtype_is_integer(total->dtype) && x->dtype != total->dtype;
    unsigned dtypes = DTYPE_BIT(DT_I32) | DTYPE_BIT(DT_I64);
    return is_widened ? narrowing_to(s, result, dtypes | implicit_dtypes(s, value_tile(s, x))) : result;
}

static const struct value *builtin_reduction(struct spec *s, const struct call *call)
{
    const struct value *given = call->inputs[0].value;
    if (given->kind == VALUE_ITERATOR)
        return search_items(s, given, call->builtin->variant == IR_AND);
    if (given->kind == VALUE_TUPLE || given->kind == VALUE_RANGE)
        return reduce_items(s, call);
    struct ir_value *x = want_tile(s, &call->inputs[0]);
    const struct value *axis = call->inputs[1].value;
    bool is_extremum = call->builtin->variant == IR_MIN || call->builtin->variant == IR_MAX;
    if (is_extremum && (axis->kind == VALUE_FLOAT || !value_is_constant(s, axis)))
        fail_input(s, &call->inputs[1],
                   arena_printf(s->arena, "a constant integer (%simum() takes two operands)", call->builtin->name));
    struct simple_fold fold = { .code = IR_REDUCE,
                                .op = call->builtin->variant,
                                .axes = want_axes(s, &call->inputs[1], x->shape.rank) };
    const struct value *result = fold_operand(s, call, x, fold);
    if (!value_is_loose(given))
        return result;
    return fold.op == IR_AND || fold.op == IR_OR ? value_loosen(s, result) : given;
}

static const struct value *builtin_cumulative(struct spec *s, const struct call *call)
{
    struct ir_value *x = want_tile(s, &call->inputs[0]);
    struct simple_fold fold = { .code = IR_SCAN,
                                .op = call->builtin->variant,
                                .axes = 1U << want_axis(s, &call->inputs[1], x->shape.rank),
                                .reverse = want_bool(s, input_named(call, "reverse")) };
    return fold_operand(s, call, x, fold);
}

static struct ir_value *is_nan(struct spec *s, struct ir_value *x)
{
    return ir_binary(&s->b, IR_NE, x, x);
}

/* The lowest position that holds the extreme. */
static const struct value *builtin_arg_extreme(struct spec *s, const struct call *call)
{
    struct ir_builder *b = &s->b;
    struct ir_value *x = want_tile(s, &call->inputs[0]);
    int axis = is_given(&call->inputs[1]) ? want_axis(s, &call->inputs[1], x->shape.rank) : -1;
    struct simple_fold fold = { .code = IR_REDUCE, .op = call->builtin->variant, .axes = axis < 0 ? ~0U : 1U << axis };
    struct ir_value *extreme = ir_broadcast(b, fold_tile(s, call, x, fold), &x->shape);
    struct ir_value *both_nan = ir_binary(b, IR_AND, is_nan(s, x), is_nan(s, extreme));
    struct ir_value *found = ir_binary(b, IR_OR, ir_binary(b, IR_EQ, x, extreme), both_nan);
    struct ir_value *positions = axis < 0 ? flat_positions(s, &x->shape) : ir_iota(b, &x->shape, axis);
    fold.op = IR_MIN;
    struct ir_value *first = emit_simple_fold(s, ir_select(b, found, positions, ir_int(b, DT_I32, INT32_MAX)), fold);
    return value_tile(s, drop_axes(s, call, first, fold.axes));
}

struct custom_fold {
    const struct value *function;
    const struct value *operands; /* a tuple */
    bool is_tuple;
    int tile_count;
};

static void combine_by_function(struct spec *s, void *context, struct ir_value *const *scalars,
                                struct ir_value **results)
{
    const struct custom_fold *fold = context;
    const struct value *running = replace_tiles(s, fold->operands, scalars);
    const struct value *both =
        apply_binary(s, AST_ADD, running, replace_tiles(s, fold->operands, scalars + fold->tile_count));
    const struct value *result = call_with(s, fold->function, both->items, both->count);
    if (result->kind == VALUE_TUPLE ? result->count != running->count : running->count != 1)
        fail(s, "'func' must return %d value%s, got %s", running->count, running->count == 1 ? "" : "s",
             describe(s, result));
    result = as_tuple(s, result);
    struct tile_list tiles = { 0 };
    for (int i = 0; i < running->count; i++)
        append_tiles(s, &tiles,
                     implicit_cast(s, result->items[i], element_of(s, running->items[i]), "the result of 'func'"));
    for (int i = 0; i < tiles.count; i++) {
        if (tiles.items[i]->shape.rank)
            fail(s, "'func' must return scalars, got %s", describe(s, value_tile(s, tiles.items[i])));
        results[i] = tiles.items[i];
    }
}

/* Every tile has at least one element, so the identity is only checked. */
static void check_identity(struct spec *s, const struct input *input, const struct value *operands)
{
    const struct value *identities = as_tuple(s, input->value);
    if (!value_is_constant(s, identities))
        fail_at(s, input->span, "'identity' must be constant, but %s", explain_run_time(s, identities));
    if (identities->count != operands->count)
        fail_input(s, input, arena_printf(s->arena, "one value for each of the %d tiles", operands->count));
    for (int i = 0; i < identities->count; i++)
        if (!value_is_numeric(identities->items[i]) && identities->items[i]->kind != VALUE_STRUCT)
            fail_input(s, input, "made of numbers");
}

static const struct value *builtin_custom_fold(struct spec *s, const struct call *call)
{
    const struct input *in = call->inputs;
    const struct value *operands = as_tuple(s, materialize(s, in[0].value));
    for (int i = 0; i < operands->count || !i; i++)
        if (!operands->count || (operands->items[i]->kind != VALUE_TILE && operands->items[i]->kind != VALUE_STRUCT))
            fail_input(s, &in[0], "a tile, or a tuple of tiles");
    struct ir_shape shape = shape_of(s, operands);
    struct ir_fold how = { .axis = want_axis(s, &in[1], shape.rank),
                           .reverse = want_bool(s, input_named(call, "reverse")) };
    check_identity(s, &in[3], operands);
    struct tile_list tiles = { 0 };
    for (int i = 0; i < operands->count; i++)
        element_of(s, operands->items[i]);
    append_tiles(s, &tiles, broadcast_value(s, operands, &shape, "'x'"));
    struct custom_fold fold = { in[2].value, operands, in[0].value->kind == VALUE_TUPLE, tiles.count };
    emit_fold(s, call->builtin->variant, how, tiles, combine_by_function, &fold);
    for (int i = 0; i < tiles.count && call->builtin->variant == IR_REDUCE; i++)
        tiles.items[i] = drop_axes(s, call, tiles.items[i], 1U << how.axis);
    const struct value *result = replace_tiles(s, operands, tiles.items);
    return fold.is_tuple ? result : result->items[0];
}

#define OVER_AXES "x, /, axis=None, *, keepdims=False"
#define CONTROLS ", rounding_mode=None, flush_to_zero=False"

const struct builtin reduction_builtins[] = {
    { "sum", OVER_AXES CONTROLS, builtin_reduction, IR_ADD, BUILTIN_FIELDWISE | BUILTIN_ON_ITEMS | BUILTIN_FOLDS },
    { "prod", OVER_AXES CONTROLS, builtin_reduction, IR_MUL, BUILTIN_ON_ITEMS | BUILTIN_FOLDS },
    { "min", OVER_AXES ", flush_to_zero=False, propagate_nan=False", builtin_reduction, IR_MIN,
      BUILTIN_ON_ITEMS | BUILTIN_FOLDS },
    { "max", OVER_AXES ", flush_to_zero=False, propagate_nan=False", builtin_reduction, IR_MAX,
      BUILTIN_ON_ITEMS | BUILTIN_FOLDS },
    { "any", OVER_AXES, builtin_reduction, IR_OR, BUILTIN_ON_ITEMS | BUILTIN_ITERATES },
    { "all", OVER_AXES, builtin_reduction, IR_AND, BUILTIN_ON_ITEMS | BUILTIN_ITERATES },
    { "argmin", OVER_AXES ", propagate_nan=False", builtin_arg_extreme, IR_MIN, 0 },
    { "argmax", OVER_AXES ", propagate_nan=False", builtin_arg_extreme, IR_MAX, 0 },
    { "cumsum", "x, /, axis=0, *, reverse=False" CONTROLS, builtin_cumulative, IR_ADD,
      BUILTIN_FIELDWISE | BUILTIN_FOLDS },
    { "cumprod", "x, /, axis=0, *, reverse=False" CONTROLS, builtin_cumulative, IR_MUL, BUILTIN_FOLDS },
    { "reduce", "x, /, axis, func, identity, *, keepdims=False", builtin_custom_fold, IR_REDUCE, BUILTIN_ON_STRUCTS },
    { "scan", "x, /, axis, func, identity, *, reverse=False", builtin_custom_fold, IR_SCAN, BUILTIN_ON_STRUCTS },
    { 0 },
};
