/* Actions, and the values that they hand over. */
#include "compiler/spec/host/host.h"
#include "compiler/spec/interface/interface.h"
#include "compiler/spec/typing/typing.h"
#include "compiler/spec/value/record.h"
#include "compiler/spec/value/view.h"

void add_operand(struct spec *s, struct tile_list *operands, struct ir_value *operand)
{
    ARENA_PUSH(s->arena, operands->items, operands->count, operand);
}

struct ir_op *emit_action(struct spec *s, struct spec_action action, const struct tile_list *operands)
{
    struct host_state *host = s->host;
    const struct ir_location *place = &s->b.location;
    charge(s, 8 + operands->count);
    action.place = arena_printf(s->arena, "%s:%d:%d", place->file, place->line, place->column);
    struct tile_list all = { 0 };
    add_operand(s, &all, ir_int(&s->b, DT_I64, CALL_FIRST_ACTION + host->action_count));
    for (int i = 0; i < operands->count; i++)
        add_operand(s, &all, operands->items[i]);
    ARENA_PUSH(s->arena, host->actions, host->action_count, action);
    return ir_build(&s->b, IR_CALL, all.items, all.count);
}

struct ir_value *count_multiprocessors(struct ir_builder *b)
{
    struct ir_value *address = ir_int(b, DT_I64, CALL_MULTIPROCESSORS);
    return ir_add_result(b->kernel, ir_build(b, IR_CALL, &address, 1), DT_I64, NULL);
}

void emit_message_action(struct spec *s, enum action_kind kind, const struct message *message)
{
    emit_action(s, (struct spec_action){ .kind = kind, .text = text_string(&message->text) }, &message->fields);
}

static struct argument spell_array(struct spec *s, const struct value *value, struct tile_list *slots)
{
    bool is_list = value->kind == VALUE_LIST;
    const struct array *array = is_list ? value->array : plain_array(s, value->array);
    add_operand(s, slots, array->address);
    if (is_list)
        add_operand(s, slots, array->length);
    for (int i = 0; !is_list && i < 2 * array->rank; i++)
        add_operand(s, slots, i < array->rank ? array->extents[i] : array->strides[i - array->rank]);
    struct array_facts facts = { .rank = array->rank, .address.divisor = 1 };
    for (int axis = 0; axis < array->rank; axis++)
        facts.extents[axis].divisor = facts.strides[axis].divisor = 1;
    return (struct argument){ .kind = is_list ? ARG_LIST : ARG_ARRAY,
                              .element = array->element,
                              .array = arena_copy(s->arena, &facts, 1, sizeof facts) };
}

struct argument spell_argument(struct spec *s, const struct value *value, struct tile_list *slots)
{
    charge(s, 4); /* by its size */
    if (value->kind == VALUE_ARRAY || value->kind == VALUE_LIST)
        return spell_array(s, value, slots);
    if (value->kind == VALUE_STRUCT) {
        value = materialize(s, value);
        append_tiles(s, slots, value);
        return (struct argument){ .kind = ARG_SCALAR, .element = element_of(s, value) };
    }
    if (value->kind != VALUE_TUPLE)
        return spell_constant(s, value, slots);
    struct argument *items = ARENA_ARRAY(s->arena, struct argument, value->count);
    for (int i = 0; i < value->count; i++)
        items[i] = spell_argument(s, value->items[i], slots);
    return (struct argument){ .kind = ARG_TUPLE, .item_count = value->count, .items = items };
}
