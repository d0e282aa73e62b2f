/* Values, in the words of a message. */
#include "compiler/spec/value/array.h"
#include "compiler/spec/value/record.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_REPR = 200, DOUBLE_DIGITS = 17, MAX_TRACED_OPS = 1000 };

const char *repr_shape(struct spec *s, const struct ir_shape *shape)
{
    return repr(s, value_from_shape(s, shape));
}

static const char *article(const char *noun)
{
    return strchr("aeioAEIO", noun[0]) ? "an" : "a";
}

/* The shortest form that reads back. */
static const char *repr_float(struct spec *s, double number)
{
    if (!isfinite(number))
        return isnan(number) ? "nan" : number < 0 ? "-inf" : "inf";
    if (number == trunc(number) && fabs(number) < 1e16)
        return arena_printf(s->arena, "%.1f", number);
    for (int digits = 1;; digits++) {
        const char *text = arena_printf(s->arena, "%.*g", digits, number);
        if (digits == DOUBLE_DIGITS || strtod(text, NULL) == number)
            return text;
    }
}

/* With `show` for each item, and abridged when long. */
static const char *list_items(struct spec *s, const struct value *group,
                              const char *(*show)(struct spec *, const struct value *))
{
    struct text text = { .arena = s->arena };
    int shown = 0;
    for (; shown < group->count && text.length < LONGEST_REPR; shown++)
        text_printf(&text, "%s%s", shown ? ", " : "", show(s, group->items[shown]));
    bool lone = group->count == 1 && group->kind == VALUE_TUPLE;
    return arena_printf(s->arena, "(%s%s)", text_string(&text), shown < group->count ? ", ..." : lone ? "," : "");
}

const char *repr(struct spec *s, const struct value *value)
{
    const struct value *loose = value_loosen(s, value);
    if (loose != value)
        return arena_printf(s->arena, "%s(%s)", dtype_name(value->tile->dtype), repr(s, loose));
    switch (value->kind) {
    case VALUE_BOOL:
        return value->truth ? "True" : "False";
    case VALUE_INT:
        charge(s, value->integer.count * value->integer.count);
        return bigint_text(s->arena, value->integer);
    case VALUE_FLOAT:
        return repr_float(s, value->number);
    case VALUE_TUPLE:
        return list_items(s, value, repr);
    case VALUE_STRUCT:
        if (value_has_role(value, RECORD_NA))
            return "NA";
        return arena_printf(s->arena, "%s%s", record_name(value->record), list_items(s, value, repr));
    case VALUE_STRING:
        return arena_printf(s->arena, "'%.*s'", LONGEST_REPR, value->string);
    case VALUE_DTYPE:
        return element_name(s->arena, value->dtype);
    case VALUE_MEMBER: {
        const struct decl *decl = value->enumeration->decl;
        return arena_printf(s->arena, "%s.%s", decl->name, decl->record.members[value->member].name);
    }
    case VALUE_FUNCTION:
        return value->function->syntax->name;
    case VALUE_FOREIGN:
        return value->string;
    default:
        return describe(s, value);
    }
}

static const char *describe_tile(struct spec *s, const char *dtype, const struct ir_shape *shape)
{
    if (!shape->rank)
        return arena_printf(s->arena, "%s %s scalar", article(dtype), dtype);
    return arena_printf(s->arena, "%s %s tile of shape %s", article(dtype), dtype, repr_shape(s, shape));
}

static const char *describe_struct(struct spec *s, const struct value *value)
{
    const char *name = record_name(value->record);
    if (value->record->role == RECORD_NA)
        return "NA";
    if (value_is_a(value, "_Dict"))
        return arena_printf(s->arena, "a dict of %s", repr(s, value->items[0]));
    if (value_is_a(value, "_Context"))
        return "a context manager that has not been entered";
    if (value->record->role != RECORD_COMPLEX)
        return arena_printf(s->arena, "%s %s of %s", article(name), name, list_items(s, value, describe));
    if (value_is_loose(value->items[0]))
        return "a complex constant";
    return describe_tile(s, element_name(s->arena, element_of(s, value)), &value->items[0]->tile->shape);
}

static const char *describe_array(struct spec *s, const struct value *value)
{
    const char *dtype = element_name(s->arena, value->array->element);
    if (value->kind == VALUE_LIST)
        return arena_printf(s->arena, "a list of %s arrays of rank %d", dtype, value->array->rank);
    return arena_printf(s->arena, "%s %s %sarray of rank %d%s", article(dtype), dtype,
                        value->array->sources[0]->scratch ? "scratch " : "", value->array->rank,
                        s->mode.at_launch && !value->array->rank ? " (the host cannot read an element)" : "");
}

const char *describe(struct spec *s, const struct value *value)
{
    static const char *const nouns[VALUE_ABSENT + 1] = {
        [VALUE_BOOL] = "the bool",         [VALUE_INT] = "the integer",    [VALUE_FLOAT] = "the float",
        [VALUE_STRING] = "the string",     [VALUE_DTYPE] = "the dtype",    [VALUE_MEMBER] = "the enum member",
        [VALUE_FUNCTION] = "the function", [VALUE_FOREIGN] = "the object",
    };
    static const char *const phrases[VALUE_ABSENT + 1] = {
        [VALUE_RANGE] = "a range",
        [VALUE_SLICE] = "a slice",
        [VALUE_METHOD] = "a method that has not been called",
        [VALUE_FORMAT] = "an f-string with run-time fields",
        [VALUE_ITERATOR] = "an iterator (whose items tuple(...) gives)",
        [VALUE_NONE] = "None",
        [VALUE_ELLIPSIS] = "'...'",
        [VALUE_ANNOTATION] = "an annotation",
        [VALUE_UNUSABLE] = "a value that cannot be used",
        [VALUE_ABSENT] = "nothing",
    };
    charge(s, 1);
    switch (value->kind) {
    case VALUE_TILE:
        return describe_tile(s, dtype_name(value->tile->dtype), &value->tile->shape);
    case VALUE_TUPLE:
        return arena_printf(s->arena, "the tuple %s", repr(s, value));
    case VALUE_STRUCT:
        return describe_struct(s, value);
    case VALUE_ARRAY:
    case VALUE_LIST:
        return describe_array(s, value);
    case VALUE_ENUM:
        return arena_printf(s->arena, "the enum %s", value->enumeration->decl->name);
    case VALUE_STRUCT_TYPE:
        return arena_printf(s->arena, "the struct type %s", record_name(value->record));
    case VALUE_MODULE:
        return arena_printf(s->arena, "the module '%s'", value->module->name);
    default:
        return nouns[value->kind] ? arena_printf(s->arena, "%s %s", nouns[value->kind], repr(s, value))
                                  : phrases[value->kind];
    }
}

static bool holds_arrays(const struct argument *argument)
{
    bool found = argument->array != NULL;
    for (int i = 0; i < argument->item_count; i++)
        found |= holds_arrays(&argument->items[i]);
    return found;
}

static const char *explain_slot(struct spec *s, int slot)
{
    int parameter = 0;
    while ((slot -= argument_slot_count(&s->signature->arguments[parameter])) >= 0)
        parameter++;
    const char *name = s->entry->parameters[parameter].name;
    if (s->signature->arguments[parameter].kind == ARG_ARRAY)
        return arena_printf(s->arena,
                            "it depends on the shape of '%s', which is known only at run time; take a Constant "
                            "parameter, such as N: Constant[int] = next_power_of_2(%s.shape[0])",
                            name, name);
    if (holds_arrays(&s->signature->arguments[parameter]))
        return arena_printf(s->arena,
                            "it depends on '%s', which is known only at run time; take a Constant parameter, whose "
                            "default may use len(%s)",
                            name, name);
    return arena_printf(s->arena, "it depends on the run-time parameter '%s'; annotate that as Constant", name);
}

/* NULL unless the tile is itself a source of run-time values. */
static const char *explain_source(struct spec *s, const struct ir_value *tile)
{
    const struct ir_op *op = tile->op ? tile->op : tile->block->owner;
    switch (op->code) {
    case IR_PARAM:
        return explain_slot(s, op->as.param.slot);
    case IR_BID:
    case IR_NUM_BLOCKS:
        return arena_printf(s->arena, "it depends on %s(%d)", ir_op_table[op->code].text, op->as.axis);
    case IR_LOAD:
    case IR_ATOMIC:
        return arena_printf(s->arena, "it depends on what line %d reads from memory", op->location.line);
    case IR_IF:
        return arena_printf(s->arena, "it depends on the run-time branch on line %d", op->location.line);
    case IR_FOR:
    case IR_LOOP:
        return arena_printf(s->arena,
                            "it changes in the run-time loop on line %d; static_iter unrolls a loop, and static_eval "
                            "runs a function while compiling",
                            op->location.line);
    default:
        return NULL;
    }
}

static const char *explain_tile(struct spec *s, const struct ir_value *tile, int *budget)
{
    const char *reason = explain_source(s, tile);
    for (int i = 0; !reason && tile->op && i < tile->op->noperands && --*budget > 0; i++)
        reason = explain_tile(s, tile->op->operands[i], budget);
    return reason;
}

const char *explain_run_time(struct spec *s, const struct value *value)
{
    for (int i = 0; value_has_items(value) && i < value->count; i++)
        if (!value_is_constant(s, value->items[i]))
            return explain_run_time(s, value->items[i]);
    int budget = MAX_TRACED_OPS;
    const char *reason = value->kind == VALUE_TILE ? explain_tile(s, value->tile, &budget) : NULL;
    return reason ? reason : arena_printf(s->arena, "it is %s, known only at run time", describe(s, value));
}
