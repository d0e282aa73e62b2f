#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/interface/interface.h"
#include "compiler/spec/lower/compose.h"
#include "compiler/spec/typing/overflow.h"
#include "compiler/spec/typing/shadow.h"
#include "compiler/spec/typing/typing.h"
#include "compiler/spec/value/record.h"
#include "compiler/spec/value/view.h"

struct resolved_slice {
    int64_t start, step, count;
};

static int64_t constant_index(struct spec *s, const struct value *index, const char *what)
{
    int64_t constant;
    if (value_const_int(s, index, &constant))
        return constant;
    if (index->kind == VALUE_TILE && !value_is_constant(s, index))
        fail(s, "%s must be constant, but %s", what, explain_run_time(s, index));
    fail(s, "%s must be an integer of at most 64 bits, got %s", what, describe(s, index));
}

static int64_t slice_bound(struct spec *s, const struct value *bound, int64_t fallback, int64_t length, int64_t step)
{
    if (bound->kind == VALUE_NONE)
        return fallback;
    int64_t position = constant_index(s, bound, "a slice's bound"), lowest = step < 0 ? -1 : 0;
    position += position < 0 ? length : 0;
    return position < lowest ? lowest : position > length + lowest ? length + lowest : position;
}

static struct resolved_slice resolve_slice(struct spec *s, const struct value *slice, int64_t length)
{
    int64_t step = slice->items[2]->kind == VALUE_NONE ? 1 : constant_index(s, slice->items[2], "a slice's step");
    if (!step)
        fail(s, "a slice's step cannot be zero");
    step = step > length ? length + 1 : step < -length ? -length - 1 : step;
    int64_t start = slice_bound(s, slice->items[0], step > 0 ? 0 : length - 1, length, step);
    int64_t stop = slice_bound(s, slice->items[1], step > 0 ? length : -1, length, step);
    int64_t count = (stop - start + step + (step > 0 ? -1 : 1)) / step;
    return (struct resolved_slice){ start, step, count < 0 ? 0 : count };
}

static const struct value *tuple_item(struct spec *s, const struct value *tuple, const struct value *index)
{
    if (index->kind == VALUE_SLICE) {
        struct resolved_slice taken = resolve_slice(s, index, tuple->count);
        const struct value **items = value_items(s, taken.count);
        for (int i = 0; i < taken.count; i++)
            items[i] = tuple->items[taken.start + i * taken.step];
        return value_tuple(s, items, (int)taken.count);
    }
    if (index->kind == VALUE_TILE && !value_is_constant(s, index))
        fail(s, "a tuple's index must be constant, but %s (a tile, made with astile(), can be indexed at run time)",
             explain_run_time(s, index));
    int64_t position = constant_index(s, index, "a tuple's index");
    if (position < -tuple->count || position >= tuple->count)
        fail(s, "index %lld is out of range for a tuple of length %d", (long long)position, tuple->count);
    return tuple->items[position < 0 ? position + tuple->count : position];
}

static struct ir_value *checked_index(struct spec *s, const struct value *index, int32_t extent)
{
    if (index->kind == VALUE_TILE && dtype_is_integer(index->tile->dtype))
        return index->tile;
    if (index->kind != VALUE_INT)
        fail(s, "a tile takes integers, slices, None and ... as subscripts, not %s", describe(s, index));
    int64_t position = constant_index(s, index, "an index");
    if (position < -extent || position >= extent)
        fail(s, "index %lld is out of range for an axis of %d elements", (long long)position, extent);
    return ir_int(&s->b, DT_I32, position < 0 ? position + extent : position);
}

/* Applies one slice or scalar index to an axis, which it keeps. */
static struct ir_value *subscript_axis(struct spec *s, struct ir_value *x, int axis, const struct value *item)
{
    int32_t extent = x->shape.dims[axis];
    if (item->kind != VALUE_SLICE) {
        struct ir_value *index = checked_index(s, item, extent);
        if (index->shape.rank)
            fail(s, "a tile of indices can only be the one subscript of a 1-D tile; use gather() on an array");
        return extract_along(s, x, axis, 1, index);
    }
    struct resolved_slice taken = resolve_slice(s, item, extent);
    if (!taken.count)
        fail(s, "this slice of an axis of %d elements is empty, but a tile has at least one element", extent);
    return slice_along(s, x, axis, (int32_t)taken.start, (int32_t)taken.step, (int32_t)taken.count);
}

static struct ir_value *subscript_tile(struct spec *s, struct ir_value *x, const struct value *index)
{
    if (x->shape.rank == 1 && index->kind == VALUE_TILE && index->tile->shape.rank)
        return take(s, x, checked_index(s, index, x->shape.dims[0]));
    const struct value *const *items = index->kind == VALUE_TUPLE ? index->items : &index;
    int count = index->kind == VALUE_TUPLE ? index->count : 1, named = 0, ellipses = 0, rank = x->shape.rank;
    for (int i = 0; i < count; i++) {
        ellipses += items[i]->kind == VALUE_ELLIPSIS;
        named += items[i]->kind != VALUE_ELLIPSIS && items[i]->kind != VALUE_NONE;
    }
    if (named > rank)
        fail(s, "%d subscript%s too many for %s", named, named == 1 ? " is" : "s are", describe(s, value_tile(s, x)));
    if (ellipses > 1)
        fail(s, "a subscript can hold only one '...'");
    struct ir_shape shape = { 0 };
    for (int i = 0, axis = 0; i < count + !ellipses; i++) {
        const struct value *item = i < count ? items[i] : &ellipsis_value;
        for (int skipped = 0; item->kind == VALUE_ELLIPSIS && skipped < rank - named; skipped++)
            shape.dims[shape.rank++] = x->shape.dims[axis++];
        if (item->kind == VALUE_NONE) {
            shape.dims[shape.rank++] = 1;
        } else if (item->kind != VALUE_ELLIPSIS) {
            x = subscript_axis(s, x, axis++, item);
            if (item->kind == VALUE_SLICE)
                shape.dims[shape.rank++] = x->shape.dims[axis - 1];
        }
        check_shape(s, &shape);
    }
    return ir_reshape(&s->b, x, &shape);
}

static const struct value *run_subscript(struct spec *s, const struct value *operands, const void *index)
{
    return value_tile(s, subscript_tile(s, tile_of(s, operands->items[0]), index));
}

static const struct value *tile_item(struct spec *s, const struct value *object, const struct value *index)
{
    const struct value *items = as_tuple(s, index);
    for (int i = 0; s->checked && i < items->count; i++)
        check_overflow(s, overflow_flags(items->items[i]), "a subscript");
    return run_operation(s, OPERATION_MOVES, run_subscript, as_tuple(s, object), index);
}

static const struct value *struct_item(struct spec *s, const struct value *object, const struct value *index)
{
    const struct value *method = find_method(object, "__getitem__");
    if (method)
        return CALL(s, method, object, index);
    if (index->kind == VALUE_STRING)
        return read_field(s, object, require_field(s, object->record, index->string));
    struct ir_shape shape = shape_of(s, object);
    const struct value *whole = broadcast_value(s, materialize(s, object), &shape, "a field");
    const struct value **fields = value_items(s, object->count);
    for (int i = 0; i < object->count; i++)
        fields[i] = whole->items[i]->kind == VALUE_UNUSABLE ? whole->items[i] : get_item(s, whole->items[i], index);
    return value_regroup(s, object, fields);
}

const struct value *get_item(struct spec *s, const struct value *object, const struct value *index)
{
    switch (object->kind) {
    case VALUE_TUPLE:
    case VALUE_RANGE:
        return tuple_item(s, items_of(s, object), index);
    case VALUE_STRUCT:
        return struct_item(s, object, index);
    case VALUE_LIST:
        return list_item(s, object->array, index);
    case VALUE_ARRAY:
        return index->kind == VALUE_STRING ? array_field(s, object->array, index->string)
                                           : subscript_array(s, object->array, index);
    case VALUE_ANNOTATION:
        return subscript_annotation(s, object->annotation, index);
    case VALUE_STRUCT_TYPE:
        if (!as_dtype(s, index))
            fail(s, "%s[...] takes the dtype of its bare fields, not %s", record_name(object->record),
                 describe(s, index));
        return value_dtype(s, record_dtype(s, object->record, as_dtype(s, index)));
    default:
        if (value_identical(s, object, core_value(s, "tuple")))
            return object; /* tuple[int, ...] in an annotation */
        if (!value_is_numeric(object))
            fail(s, "%s cannot be subscripted", describe(s, object));
        return tile_item(s, object, index);
    }
}
