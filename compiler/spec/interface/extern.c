/* Calls of an `extern def`. The host's function takes scalars by value, and each array as a `const tile_arg *`. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/interface/interface.h"
#include "compiler/spec/value/record.h"
#include "compiler/spec/value/scratch.h"
#include "compiler/spec/value/view.h"
#include "runtime/tile.h"

#define ARG_WORD(member) ((int)(offsetof(tile_arg, member) / sizeof(int64_t)))

enum { ARG_WORDS = sizeof(tile_arg) / sizeof(int64_t) };

struct host_call {
    const struct input *inputs;
    struct tile_list operands; /* the function's address, then one for each input */
    const struct element_type *returns;
    struct ir_shape shape;
    struct variable *result;
};

/* Each extern takes one slot, after those of the arguments. */
static struct ir_value *host_address(struct spec *s, const char *name)
{
    struct ir_value *address = map_get(&s->extern_addresses, name);
    if (address)
        return address;
    struct ir_builder here = s->b;
    s->b = ir_builder_before(here.kernel, s->prologue_end);
    address = next_slot(s, DT_I64, NULL);
    s->b = here;
    ARENA_PUSH(s->arena, s->externs, s->extern_count, name);
    map_put(s->arena, &s->extern_addresses, name, address);
    return address;
}

static int64_t public_dtype(struct spec *s, const struct input *input)
{
    static const int64_t complexes[] = {
        [DT_F16] = TILE_COMPLEX32, [DT_BF16] = TILE_BCOMPLEX32, [DT_F32] = TILE_COMPLEX64, [DT_F64] = TILE_COMPLEX128
    };
    const struct element_type *type = input->value->array->element;
    if (type->kind > ELEMENT_COMPLEX)
        fail_input(s, input, "an array of numbers; pass the fields of a structured array one by one");
    if (type->kind == ELEMENT_COMPLEX)
        return complexes[type->dtype];
    return (int64_t)type->dtype + (type->dtype < DT_E8M0 ? TILE_BOOL : TILE_FLOAT8_E8M0FNU - DT_E8M0);
}

/* Notes that the host may read and write the array, and gives the flags that say whether it can. */
static int64_t share_array(struct spec *s, const struct array *array)
{
    int64_t flags = 0;
    require_current_scratch(s, array);
    for (int i = 0; i < array->source_count && !is_scratch(array); i++) {
        const struct array_source *source = array->sources[i];
        s->read[source->parameter] = true;
        if (!source->facts->read_only)
            note_written(s, source);
        flags |= source->facts->read_only ? TILE_ARG_READ_ONLY : 0;
    }
    return flags;
}

/* Writes a tile_arg, then its shape and strides, in the block's workspace, and gives its address. */
static struct ir_value *pass_array(struct spec *s, const struct input *input)
{
    struct ir_builder *b = &s->b;
    const struct array *array = plain_array(s, input->value->array);
    int count = ARG_WORDS + 2 * array->rank;
    struct ir_value *words[ARG_WORDS + 2 * MAX_RANK] = { NULL }, *zero = ir_int(b, DT_I64, 0);
    struct ir_value *workspace = ir_build_value(b, IR_WORKSPACE, DT_I64, NULL, NULL, 0);
    struct ir_value *address = ir_binary(b, IR_ADD, workspace, ir_int(b, DT_I64, b->kernel->workspace_bytes));
    b->kernel->workspace_bytes += IR_WORKSPACE_ALIGNMENT;
    _Static_assert(sizeof words <= IR_WORKSPACE_ALIGNMENT, "an array's description must fit");
    words[ARG_WORD(kind)] = ir_int(b, DT_I64, TILE_KIND_ARRAY | share_array(s, array) << 32);
    words[ARG_WORD(as.array.dtype)] = ir_int(b, DT_I64, public_dtype(s, input));
    words[ARG_WORD(as.array.rank)] = ir_int(b, DT_I64, array->rank);
    words[ARG_WORD(as.array.data)] = array->address;
    words[ARG_WORD(as.array.shape)] = ir_binary(b, IR_ADD, address, ir_int(b, DT_I64, sizeof(tile_arg)));
    words[ARG_WORD(as.array.strides)] = ir_binary(b, IR_ADD, words[ARG_WORD(as.array.shape)],
                                                  ir_int(b, DT_I64, (int64_t)sizeof(int64_t) * array->rank));
    if (array->alignment % element_alignment(array->element))
        fail_input(s, input, "an array whose elements are aligned");
    for (int axis = 0; axis < array->rank; axis++) {
        words[ARG_WORDS + axis] = array->extents[axis];
        words[ARG_WORDS + array->rank + axis] =
            ir_binary(b, IR_FLOOR_DIV, array->strides[axis], ir_int(b, DT_I64, array->element->size));
    }
    struct word_access store = {
        .code = IR_STORE, .alias_class = ALIAS_REPORTS, .address = address, .extent = ir_int(b, DT_I64, count)
    };
    for (int i = 0; i < count; i++) {
        store.index = ir_int(b, DT_I64, i);
        store.value = words[i] ? words[i] : zero;
        emit_word_access(s, store);
    }
    return address;
}

static const struct element_type *host_scalar_type(struct spec *s, const struct element_type *type, struct span span)
{
    if (!type || type->kind != ELEMENT_SCALAR)
        fail_at(s, span,
                "an extern def takes real scalars and arrays, each annotated as in 'x: float32' or 'a: Array', and "
                "returns a real scalar or nothing");
    return type;
}

static struct ir_value *pass_input(struct spec *s, const struct function *function, int index,
                                   const struct input *input)
{
    const struct ast_parameter *parameter = &function->syntax->parameters[index];
    struct span call = s->span;
    const struct annotation *annotation = parameter_annotation(s, function->module, parameter);
    s->span = call;
    if (annotation->accepts.kind != PARAMETER_ARRAY) {
        const struct element_type *type = host_scalar_type(s, annotation->accepts.element, parameter->span);
        return implicit_cast(s, input->value, type, arena_printf(s->arena, "'%s'", input->name))->tile;
    }
    if (annotation->accepts.optional && !is_given(input))
        return ir_int(&s->b, DT_I64, 0);
    const struct array *array = want_array(s, input);
    if (!accepted_element(s, annotation, array->element, array->rank))
        fail_input(s, input, annotation->accepts.annotation);
    return pass_array(s, input);
}

static void emit_host_call(struct spec *s, void *context)
{
    const struct host_call *call = context;
    struct ir_op *op = ir_build(&s->b, IR_CALL, call->operands.items, call->operands.count);
    for (int i = 0; i < call->operands.count - 1; i++)
        if (call->inputs[i].value->kind == VALUE_ARRAY)
            note_scratch_use(s, call->inputs[i].value->array, op);
    if (call->returns)
        assign(s, call->result, value_tile(s, ir_add_result(s->b.kernel, op, call->returns->dtype, &call->shape)));
}

const struct value *call_extern(struct spec *s, const struct function *function, const struct input *inputs)
{
    const struct ast_function *syntax = function->syntax;
    require_running_kernel(s, syntax->name);
    if (s->target.kind != TARGET_CPU)
        fail(s, "'%s' is an extern def, which only kernels on the CPU device can call", syntax->name);
    struct host_call call = { .inputs = inputs, .result = hidden_variable(s, &absent_value) };
    ARENA_PUSH(s->arena, call.operands.items, call.operands.count, host_address(s, syntax->name));
    for (int i = 0; i < syntax->parameter_count; i++) {
        struct ir_value *operand = pass_input(s, function, i, &inputs[i]);
        call.shape = broadcast_shapes(s, &call.shape, &operand->shape);
        ARENA_PUSH(s->arena, call.operands.items, call.operands.count, operand);
    }
    for (int i = 0; i < call.operands.count; i++)
        if (call.operands.items[i]->shape.rank)
            call.operands.items[i] = ir_broadcast(&s->b, call.operands.items[i], &call.shape);
    const struct value *returns = syntax->returns ? eval_global(s, function->module, syntax->returns) : &none_value;
    if (returns->kind != VALUE_NONE)
        call.returns = host_scalar_type(s, as_dtype(s, returns), syntax->returns->span);
    when_live(s, emit_host_call, &call);
    call.result->role = VARIABLE_RETIRED;
    return call.result->value == &absent_value ? &none_value : call.result->value;
}
