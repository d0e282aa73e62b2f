/* The builtins of host functions: new arrays, and reshaping. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/host/host.h"
#include "compiler/spec/value/view.h"

#include <string.h>

enum { ANY_COUNT = 128 }; /* of multiprocessors, for a value that is thrown away */

static const struct array_facts no_facts = { 0 };
static const struct array_source new_memory = { .parameter = -1, .list_slot = -1, .facts = &no_facts };
static const struct array_source *const new_sources[] = { &new_memory };

static void require_host(struct spec *s, const struct call *call)
{
    const char *name = call->builtin->name, *dot = strchr(name, '.');
    if (!is_on_host(s))
        fail(s, "%s() works only in a host function; in a kernel, zeros(shape, dtype) makes a tile",
             dot ? dot + 1 : name);
}

static struct ir_value *next_result(struct spec *s, struct ir_op *op)
{
    return ir_add_result(s->b.kernel, op, DT_I64, NULL);
}

/* Appends them to `operands`, and gives how many there are. */
static int want_extents(struct spec *s, const struct input *shape, struct tile_list *operands)
{
    const struct value *extents = as_tuple(s, shape->value);
    if (extents->count > MAX_RANK)
        fail_at(s, shape->span, "an array of rank %d is past the limit of %d", extents->count, MAX_RANK);
    for (int axis = 0; axis < extents->count; axis++) {
        struct input extent = input_part(shape, extents->items[axis]);
        add_operand(s, operands, ir_cast(&s->b, want_integer_scalar(s, &extent), DT_I64));
    }
    return extents->count;
}

static struct array *blank_array(struct spec *s, const struct element_type *element, int rank)
{
    struct array array = { .element = element,
                           .rank = rank,
                           .present = ir_int(&s->b, DT_BOOL, true),
                           .alignment = 1,
                           .indexed_with_int64 = true,
                           .sources = new_sources,
                           .source_count = 1 };
    return array_copy(s, &array);
}

static void make_dense(struct spec *s, struct array *array)
{
    struct ir_value *stride = ir_int(&s->b, DT_I64, array->element->size), *one = ir_int(&s->b, DT_I64, 1);
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        array->strides[axis] = stride;
        stride = ir_binary(&s->b, IR_MUL, stride, ir_binary(&s->b, IR_MAX, array->extents[axis], one));
    }
}

static const struct value *allocate(struct spec *s, const struct input *shape, const struct element_type *element,
                                    bool zeroed)
{
    struct tile_list operands = { 0 };
    add_operand(s, &operands, ir_int(&s->b, DT_I64, element->size));
    struct array *array = blank_array(s, element, want_extents(s, shape, &operands));
    array->address =
        next_result(s, emit_action(s, (struct spec_action){ .kind = ACTION_ALLOCATE, .number = zeroed }, &operands));
    for (int axis = 0; axis < array->rank; axis++)
        array->extents[axis] = operands.items[1 + axis];
    make_dense(s, array);
    return value_array(s, VALUE_ARRAY, array);
}

static const struct value *builtin_empty(struct spec *s, const struct call *call)
{
    require_host(s, call);
    return allocate(s, &call->inputs[0], want_dtype(s, &call->inputs[1]), call->builtin->variant);
}

static const struct value *builtin_empty_like(struct spec *s, const struct call *call)
{
    require_host(s, call);
    const struct input *in = call->inputs;
    const struct array *model = want_array(s, &in[0]);
    struct input shape = input_part(&in[0], array_shape(s, model));
    return allocate(s, &shape, is_given(&in[1]) ? want_dtype(s, &in[1]) : model->element, call->builtin->variant);
}

struct reshaping {
    const struct value *given;
    const struct array *view;
    struct variable *result;
};

static void reshape_a_copy(struct spec *s, void *context)
{
    const struct reshaping *reshaping = context;
    struct array *array = array_copy(s, reshaping->view);
    array->address = CALL(s, core_value(s, "_copied"), reshaping->given)->array->address;
    make_dense(s, array);
    assign(s, reshaping->result, value_array(s, VALUE_ARRAY, array));
}

static const struct value *builtin_reshape(struct spec *s, const struct call *call)
{
    require_host(s, call);
    const struct value *given = call->inputs[0].value, *extents = call->inputs[1].value;
    struct input shape = input_part(&call->inputs[1], extents->count == 1 ? extents->items[0] : extents);
    const struct array *array = plain_array(s, given->array);
    struct tile_list operands = { 0 };
    add_operand(s, &operands, ir_int(&s->b, DT_I64, array->element->size));
    for (int i = 0; i < 2 * array->rank; i++)
        add_operand(s, &operands, i < array->rank ? array->extents[i] : array->strides[i - array->rank]);
    struct array *view = blank_array(s, array->element, want_extents(s, &shape, &operands));
    struct ir_op *op = emit_action(s, (struct spec_action){ .kind = ACTION_RESHAPE, .number = array->rank }, &operands);
    struct ir_value *is_view = ir_add_result(s->b.kernel, op, DT_BOOL, NULL);
    view->address = array->address;
    view->sources = array->sources;
    view->source_count = array->source_count;
    for (int i = 0; i < 2 * view->rank; i++)
        *(i < view->rank ? &view->extents[i] : &view->strides[i - view->rank]) = next_result(s, op);
    struct reshaping reshaping = { given, view, hidden_variable(s, value_array(s, VALUE_ARRAY, view)) };
    if (array->rank > 1)
        branch(s, value_tile(s, is_view), NULL, reshape_a_copy, &reshaping);
    reshaping.result->role = VARIABLE_RETIRED;
    return reshaping.result->value;
}

const struct value *read_list_item(struct spec *s, const struct array *list, struct ir_value *position,
                                   struct array *item)
{
    struct tile_list operands = { (struct ir_value *[]){ list->address, list->length, position }, 3 };
    struct ir_op *op =
        emit_action(s, (struct spec_action){ .kind = ACTION_READ_LIST, .number = list->rank }, &operands);
    item->address = next_result(s, op);
    for (int i = 0; i < 2 * list->rank; i++)
        *(i < list->rank ? &item->extents[i] : &item->strides[i - list->rank]) = next_result(s, op);
    return value_array(s, VALUE_ARRAY, item);
}

static const struct value *builtin_multiprocessors(struct spec *s, const struct call *call)
{
    (void)call;
    if (s->asks_device && !s->global_depth) {
        *s->asks_device = true;
        return value_int(s, ANY_COUNT);
    }
    if (!s->mode.at_launch || s->mode.is_static)
        fail(s, "only the host knows the count of multiprocessors: ask in a host function, in @grid or in a default");
    return value_tile(s, count_multiprocessors(&s->b));
}

const struct builtin host_builtins[] = {
    { "empty", "shape, dtype", builtin_empty, false, 0 },
    { "host.zeros", "shape, dtype", builtin_empty, true, 0 },
    { "empty_like", "array, /, dtype=None", builtin_empty_like, false, 0 },
    { "zeros_like", "array, /, dtype=None", builtin_empty_like, true, 0 },
    { "Array.reshape", "self, /, *shape", builtin_reshape, 0, 0 },
    { "multiprocessors", "", builtin_multiprocessors, 0, 0 },
    { REBUILD, "*parts", builtin_rebuild, 0, BUILTIN_ON_STRUCTS },
    { 0 },
};
