/* Asking the host whether arguments share memory. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/value/view.h"

/* Whether the instance serves only launches at which the answer is no. A bundle promises that only of
 * arrays that the kernel writes. */
static bool are_known_apart(const struct spec *s, const struct array *x, const struct array *y,
                            const struct value *paired)
{
    const struct array_source *a = x->sources[0], *b = y->sources[0];
    if (x->source_count > 1 || y->source_count > 1 || !(s->written[a->parameter] || s->written[b->parameter]))
        return false;
    if (x == y && x->rank && paired->kind == VALUE_INT && bigint_wrap(paired->integer) == (uint64_t)x->rank)
        return !a->facts->self_overlap;
    return a->facts->alias_class != b->facts->alias_class;
}

/* `y` with the axes that are paired with the first of `x` moved to its front. */
static const struct array *pair_axes(struct spec *s, const struct input *input, const struct array *y, int count)
{
    if (input->value->kind != VALUE_TUPLE)
        return y;
    if (y->length)
        fail_input(s, input, "an integer for a list");
    int8_t axes[MAX_RANK];
    unsigned taken = 0;
    for (int i = 0; i < y->rank; i++) {
        int axis = __builtin_ctz(~taken);
        if (i < count) {
            struct input item = input_part(input, input->value->items[i]);
            axis = want_axis(s, &item, y->rank);
        }
        if (taken >> axis & 1)
            fail_input(s, input, "different axes");
        taken |= 1U << axis;
        axes[i] = (int8_t)axis;
    }
    return permute_array(s, y, axes);
}

static void add_slots(struct ir_value **words, int *count, const struct array *array)
{
    words[(*count)++] = array->address;
    for (int axis = 0; axis < array->rank && !array->length; axis++)
        words[(*count)++] = array->extents[axis];
    for (int axis = 0; axis < array->rank && !array->length; axis++)
        words[(*count)++] = array->strides[axis];
}

static const struct value *builtin_overlaps(struct spec *s, const struct call *call)
{
    const struct input *in = call->inputs;
    if (s->mode.in_host)
        fail(s, "a host function cannot ask how arrays overlap: ask in the @check of a kernel that it launches");
    if (!s->mode.in_grid || s->mode.is_static)
        fail(s, "only the host knows how arrays overlap: ask in @check or @grid, or in a function that they call");
    const struct array *x = want_array(s, &in[0]);
    const struct array *y = in[1].value->kind == VALUE_LIST ? in[1].value->array : want_array(s, &in[1]);
    int64_t paired = in[2].value->kind == VALUE_TUPLE ? in[2].value->count : want_int(s, &in[2]);
    if (paired < 0 || paired > x->rank || paired > y->rank)
        fail_input(s, &in[2], "no more axes than each array has");
    y = pair_axes(s, &in[2], y, (int)paired);
    if (are_known_apart(s, x, y, in[2].value))
        return value_tile(s, ir_int(&s->b, DT_BOOL, false));

    struct ir_builder *b = &s->b;
    x = plain_array(s, x);
    y = plain_array(s, y);
    struct ir_value *operands[1 + OVERLAP_WORDS] = { ir_int(b, DT_I64, 0) }, **words = operands + 1;
    words[OVERLAP_PAIRED] = ir_int(b, DT_I64, paired);
    words[OVERLAP_X_SIZE] = ir_int(b, DT_I64, x->element->size);
    words[OVERLAP_X_RANK] = ir_int(b, DT_I64, x->rank);
    words[OVERLAP_Y_SIZE] = ir_int(b, DT_I64, y->element->size);
    words[OVERLAP_Y_RANK] = ir_int(b, DT_I64, y->rank);
    words[OVERLAP_Y_LENGTH] = y->length ? y->length : operands[0];
    int count = OVERLAP_SLOTS;
    add_slots(words, &count, x);
    add_slots(words, &count, y);
    struct ir_op *op = ir_build(b, IR_CALL, operands, 1 + count);
    struct ir_value *meet = ir_add_result(b->kernel, op, DT_BOOL, NULL);
    return value_tile(s, ir_binary(b, IR_AND, meet, ir_binary(b, IR_AND, x->present, y->present)));
}

static const struct value *builtin_argument_name(struct spec *s, const struct call *call)
{
    const struct input *input = &call->inputs[0];
    return value_string(s,
                        array_name(s, input->value->kind == VALUE_LIST ? input->value->array : want_array(s, input)));
}

const struct builtin overlap_builtins[] = {
    { "overlaps", "x, y, /, *, paired=0", builtin_overlaps, 0, 0 },
    { "_argument_name", "array, /", builtin_argument_name, 0, 0 },
    { 0 },
};
