#include "compiler/spec/value/array.h"

#include "compiler/spec/host/host.h"
#include "compiler/spec/lower/compose.h"
#include "compiler/spec/typing/overflow.h"
#include "compiler/spec/typing/shadow.h"
#include "compiler/spec/typing/typing.h"
#include "compiler/spec/value/record.h"

#include <string.h>

static const struct ir_facts no_facts = { INT64_MIN, INT64_MAX, 1 };
static const struct ir_facts list_length_facts = { 0, INT32_MAX, 1 };

int array_tiles(struct array *array, struct ir_value **tiles[MAX_ARRAY_TILES])
{
    int count = 0;
    struct ir_value **optional[] = { &array->address, &array->length, &array->present, &array->origin };
    for (size_t i = 0; i < COUNT_OF(optional); i++)
        if (*optional[i])
            tiles[count++] = optional[i];
    for (int axis = 0; axis < array->rank + array->dropped && !array->length; axis++) {
        tiles[count++] = &array->extents[axis];
        tiles[count++] = &array->strides[axis];
        if (axis >= array->rank)
            tiles[count++] = &array->indices[axis];
    }
    return count;
}

struct array *array_copy(struct spec *s, const struct array *array)
{
    charge(s, 4); /* by its size */
    return arena_copy(s->arena, array, 1, sizeof *array);
}

const struct value *value_array(struct spec *s, enum value_kind kind, const struct array *array)
{
    struct value *value = value_new(s, kind);
    value->array = array;
    return value;
}

const char *array_name(struct spec *s, const struct array *array)
{
    const struct array_source *source = array->sources[0];
    return source->scratch         ? "scratch"
           : source->parameter < 0 ? "the new array"
                                   : s->entry->parameters[source->parameter].name;
}

struct ir_value *next_slot(struct spec *s, enum dtype dtype, const struct ir_facts *facts)
{
    struct ir_value *value = ir_build_value(&s->b, IR_PARAM, dtype, NULL, NULL, 0);
    value->op->as.param.slot = s->b.kernel->slot_count++;
    if (dtype_is_integer(dtype))
        value->op->as.param.facts = facts && !s->mode.at_launch ? *facts : no_facts;
    return value;
}

static int64_t alignment_of(const struct array_facts *facts)
{
    int64_t alignment = facts->address.divisor;
    for (int axis = 0; axis < facts->rank; axis++) {
        const struct ir_facts *stride = &facts->strides[axis];
        int64_t divisor = stride->min == stride->max ? stride->min & -stride->min : stride->divisor;
        alignment = divisor > 0 && divisor < alignment ? divisor : alignment;
    }
    return alignment;
}

const struct value *array_argument(struct spec *s, int parameter, const struct argument *argument,
                                   const struct element_type *element, bool indexed_with_int64)
{
    const struct array_facts *facts = argument->array;
    bool is_list = argument->kind == ARG_LIST;
    int slot = s->b.kernel->slot_count;
    struct array_source *source = ARENA_NEW(s->arena, struct array_source);
    *source = (struct array_source){ parameter, is_list ? 0 : slot, is_list ? slot : -1, facts, NULL };
    s->alias_classes = facts->alias_class < s->alias_classes ? s->alias_classes : facts->alias_class + 1;
    struct array array = { .element = element,
                           .rank = facts->rank,
                           .address = next_slot(s, DT_I64, is_list ? NULL : &facts->address),
                           .present = ir_int(&s->b, DT_BOOL, 1),
                           .alignment = alignment_of(facts),
                           .indexed_with_int64 = indexed_with_int64,
                           .sources = arena_copy(s->arena, &source, 1, sizeof(struct array_source *)),
                           .source_count = 1 };
    for (int axis = 0; axis < array.rank; axis++) {
        s->has_long_axis |= facts->extents[axis].max > INT32_MAX;
        array.traits[axis].origins = (uint8_t)(1U << axis);
    }
    if (is_list)
        array.length = next_slot(s, DT_I64, &list_length_facts);
    for (int axis = 0; axis < array.rank && !is_list; axis++)
        array.extents[axis] = next_slot(s, DT_I64, &facts->extents[axis]);
    for (int axis = 0; axis < array.rank && !is_list; axis++)
        array.strides[axis] = next_slot(s, DT_I64, &facts->strides[axis]);
    return value_array(s, is_list ? VALUE_LIST : VALUE_ARRAY, array_copy(s, &array));
}

void note_written(struct spec *s, const struct array_source *source)
{
    s->written[source->parameter] = true;
    s->written_slots[source->list_slot < 0 ? source->slot : source->list_slot] = true;
}

const struct value *list_length(struct spec *s, const struct array *list)
{
    return value_tile(s, ir_cast(&s->b, list->length, s->mode.at_launch ? DT_I64 : DT_I32));
}

/* Outside the list, every word is zero. */
static struct ir_value *read_list_word(struct spec *s, const struct array *list, struct word_access row, int word,
                                       struct ir_facts facts)
{
    row.index = exact_binary(s, IR_ADD, row.index, ir_int(&s->b, DT_I64, word));
    struct ir_value *value = emit_word_access(s, row);
    bool is_fixed_stride = word > list->rank && facts.min == facts.max;
    if (!is_fixed_stride)
        facts = (struct ir_facts){ facts.min < 0 ? facts.min : 0, facts.max > 0 ? facts.max : 0, facts.divisor };
    return list->source_count == 1 ? ir_assume(&s->b, value, facts) : value;
}

const struct value *list_item(struct spec *s, const struct array *list, const struct value *index)
{
    if (!value_is_numeric(index) || !dtype_is_integer(dtype_of(s, index)) || shape_of(s, index).rank)
        fail(s, "a list's index must be an integer scalar, got %s", describe(s, index));
    struct ir_builder *b = &s->b;
    struct ir_value *position = convert(s, index, DT_I64);
    check_index(s, list, s->checked ? overflow_flags(index) : NULL);
    if (index->kind == VALUE_INT && index->integer.negative)
        position = ir_binary(b, IR_ADD, position, list->length);
    struct array *array = array_copy(s, list);
    array->length = NULL;
    array->is_conditional = !list->rank;
    array->present = ir_binary(b, IR_LT, ir_cast(b, position, DT_U64), ir_cast(b, list->length, DT_U64));
    if (s->mode.in_host)
        return read_list_item(s, list, position, array);
    struct ir_value *words = ir_int(b, DT_I64, 1 + 2 * list->rank);
    struct word_access row = { .code = IR_LOAD,
                               .alias_class = ALIAS_LIST_TABLES,
                               .address = list->address,
                               .extent = exact_binary(s, IR_MUL, list->length, words),
                               .index = exact_binary(s, IR_MUL, zero_unless(s, array->present, position), words),
                               .value = ir_int(b, DT_I64, 0),
                               .mask = array->present };
    const struct array_facts *facts = list->sources[0]->facts;
    array->address = read_list_word(s, list, row, 0, facts->address);
    for (int axis = 0; axis < list->rank; axis++) {
        array->extents[axis] = read_list_word(s, list, row, 1 + axis, facts->extents[axis]);
        array->strides[axis] = read_list_word(s, list, row, 1 + list->rank + axis, facts->strides[axis]);
    }
    return value_array(s, VALUE_ARRAY, array);
}

/* A bound on an extent or a stride. */
struct bound {
    int axis;
    bool is_stride;
    int64_t min, max;
    const char *breach;
};

static void require_of_source(struct spec *s, const struct array_source *source, struct bound bound,
                              const struct ir_value *reader)
{
    const struct array_facts *facts = source->facts;
    const struct ir_facts *known = &(bound.is_stride ? facts->strides : facts->extents)[bound.axis];
    if (known->min >= bound.min && known->max <= bound.max)
        return;
    const char *message = arena_printf(s->arena, "%s of '%s' is too large on axis %d: %s",
                                       name_argument(s, source->parameter), s->entry->name, bound.axis, bound.breach);
    int slot = source->slot + 1 + (bound.is_stride ? facts->rank : 0) + bound.axis;
    struct spec_requirement requirement = { source->parameter, slot, source->list_slot, bound.min, bound.max, message };
    ARENA_PUSH(s->arena, s->requirements, s->requirement_count, ((struct pending_requirement){ requirement, reader }));
}

static void require(struct spec *s, const struct array *array, struct bound bound, const struct ir_value *reader)
{
    unsigned origins = array->traits[bound.axis].origins;
    for (int i = 0; i < array->source_count; i++)
        for (bound.axis = 0; bound.axis < array->sources[i]->facts->rank; bound.axis++)
            if (origins >> bound.axis & 1)
                require_of_source(s, array->sources[i], bound, reader);
}

/* `value` as an int32. The launch is refused if that is used and `bound` does not hold. */
static const struct value *read_narrow(struct spec *s, const struct array *array, struct ir_value *value,
                                       struct bound bound)
{
    value = ir_assume(&s->b, value, (struct ir_facts){ bound.is_stride ? INT32_MIN : 0, INT32_MAX, 1 });
    if (bound.is_stride || !array->traits[bound.axis].is_narrow)
        require(s, array, bound, value);
    return value_tile(s, ir_cast(&s->b, value, DT_I32));
}

static bool reads_wide(const struct spec *s, const struct array *array)
{
    return array->indexed_with_int64 || s->mode.at_launch;
}

const struct value *array_shape(struct spec *s, const struct array *array)
{
    const struct value **items = value_items(s, array->rank);
    for (int axis = 0; axis < array->rank; axis++) {
        struct bound bound = { axis, false, INT64_MIN, INT32_MAX,
                               "the kernel reads that extent as an int32; annotate the parameter IndexedWithInt64" };
        int32_t stated = array->traits[axis].stated;
        items[axis] = stated ? value_tile(s, ir_int(&s->b, reads_wide(s, array) ? DT_I64 : DT_I32, stated))
                      : reads_wide(s, array) ? value_tile(s, array->extents[axis])
                                             : read_narrow(s, array, array->extents[axis], bound);
    }
    return value_tuple(s, items, array->rank);
}

const struct value *array_strides(struct spec *s, const struct array *array)
{
    int64_t size = array->element->size ? array->element->size : 1;
    const struct value **items = value_items(s, array->rank);
    for (int axis = 0; axis < array->rank; axis++) {
        struct ir_value *stride = ir_binary(&s->b, IR_FLOOR_DIV, array->strides[axis], ir_int(&s->b, DT_I64, size));
        struct bound bound = { axis, true, INT32_MIN * size, INT32_MAX * size,
                               "the kernel reads that stride as an int32; annotate the parameter IndexedWithInt64" };
        items[axis] = value_tile(s, stride);
        if (!reads_wide(s, array)) /* the launch cannot vouch for a multiple of a stride */
            items[axis] = array->traits[axis].is_stepped
                              ? track_cast_overflow(s, items[axis], ir_cast(&s->b, stride, DT_I32))
                              : read_narrow(s, array, stride, bound);
    }
    return value_tuple(s, items, array->rank);
}

const struct value *array_size(struct spec *s, const struct array *array)
{
    struct ir_value *size = ir_int(&s->b, DT_I64, 1);
    for (int axis = 0; axis < array->rank; axis++)
        size = ir_binary(&s->b, IR_MUL, size, array->extents[axis]);
    return narrowing_to(s, value_tile(s, size), DTYPE_BIT(DT_I32));
}

const struct value *count_tiles(struct spec *s, const struct array *array, int axis, int64_t step)
{
    struct ir_value *padded = exact_binary(s, IR_ADD, array->extents[axis], ir_int(&s->b, DT_I64, step - 1));
    struct ir_value *count = ir_binary(&s->b, IR_FLOOR_DIV, padded, ir_int(&s->b, DT_I64, step));
    struct bound bound = {
        axis, false, INT64_MIN, INT32_MAX * step,
        "num_tiles gives an int32, and there are 2^31 tiles or more; use larger tiles, or .shape with IndexedWithInt64"
    };
    return s->mode.at_launch ? value_tile(s, count) : read_narrow(s, array, count, bound);
}

void require_narrow_axis(struct spec *s, const struct array *array, int axis, int64_t step)
{
    struct bound bound = {
        axis, false, INT64_MIN, INT32_MAX * step,
        "the kernel indexes it with 32-bit integers; use int64 indices and annotate the parameter IndexedWithInt64"
    };
    if (!array->is_raw && !array->indexed_with_int64 && !array->traits[axis].is_narrow)
        require(s, array, bound, NULL);
}

static bool may_be_long(const struct array *array, int axis, int64_t step)
{
    for (int i = 0; i < array->source_count; i++) {
        const struct array_facts *facts = array->sources[i]->facts;
        for (int each = 0; each < facts->rank; each++)
            if (array->traits[axis].origins >> each & 1 && facts->extents[each].max > INT32_MAX * step)
                return true;
    }
    return false;
}

struct ir_value *guard_index(struct spec *s, const struct array *array, int axis, const struct value *index,
                             int64_t step)
{
    struct ir_value *flags = overflow_flags(index);
    if (!flags)
        return NULL;
    bool is_refused = dtype_size(index->tile->dtype) < 8 && !array->is_raw && !array->indexed_with_int64;
    if (is_refused)
        require_narrow_axis(s, array, axis, step);
    bool is_short = array->traits[axis].is_narrow;
    return s->checked || (!is_refused && !is_short && may_be_long(array, axis, step)) ? flags : NULL;
}

void check_index(struct spec *s, const struct array *array, struct ir_value *flags)
{
    if (flags)
        check_overflow(s, flags, arena_printf(s->arena, "an index into '%s'", array_name(s, array)));
}

const struct value *array_field(struct spec *s, const struct array *array, const char *name)
{
    const struct element_type *type = array->element;
    int field =
        type->kind == ELEMENT_SCALAR || type->kind == ELEMENT_OPAQUE ? -1 : record_field(record_of(s, type), name);
    if (field < 0)
        fail(s, "the elements of '%s' are %s, and have no field '%s'", array_name(s, array),
             element_name(s->arena, type), name);
    int64_t offset = type->kind == ELEMENT_COMPLEX ? field * dtype_size(type->dtype) : type->fields[field].offset;
    struct array *view = array_copy(s, array);
    view->element = type->kind == ELEMENT_COMPLEX ? element_scalar(type->dtype) : type->fields[field].type;
    view->address = exact_binary(s, IR_ADD, array->address, ir_int(&s->b, DT_I64, offset));
    view->alignment = (array->alignment | offset) & -(array->alignment | offset);
    return value_array(s, VALUE_ARRAY, view);
}
