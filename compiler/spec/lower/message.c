#include "compiler/spec/lower/message.h"

#include "compiler/spec/host/host.h"
#include "compiler/spec/lower/compose.h"
#include "compiler/spec/typing/shadow.h"
#include "compiler/spec/typing/typing.h"
#include "compiler/spec/value/array.h"
#include "compiler/spec/value/record.h"

#include <string.h>

#define HEADER_WORD(member) ((int64_t)(offsetof(struct report_header, member) / sizeof(uint64_t)))
#define HEADER_WORDS ((int64_t)(sizeof(struct report_header) / sizeof(uint64_t)))

enum { MAX_SHOWN_COMPARISONS = 3 };

void message_add_text(struct message *message, const char *text)
{
    for (size_t length; *text; text += length) {
        length = *text == '%' ? 1 : strcspn(text, "%");
        text_append(&message->text, *text == '%' ? "%%" : text, length + (*text == '%'));
    }
}

void message_add_field(struct spec *s, struct message *message, struct ir_value *tile, const char *conversion)
{
    int last = (int)strlen(conversion) - 1;
    bool is_large = tile->dtype == DT_U64 && strchr("di", conversion[last]);
    text_printf(&message->text, "%%{%s", dtype_name(tile->dtype));
    for (int axis = 0; axis < tile->shape.rank; axis++)
        text_printf(&message->text, " %d", tile->shape.dims[axis]);
    text_printf(&message->text, "}%.*s%c", last, conversion, is_large ? 'u' : conversion[last]);
    ARENA_PUSH(s->arena, message->fields.items, message->fields.count, tile);
}

/* Python's format specification, as a printf conversion. */
static const char *translate_format(struct spec *s, const char *format, enum dtype dtype)
{
    const char *rest = format + (format[0] == '<' || format[0] == '>');
    rest += rest[0] == '-';
    bool has_letter = rest[0] && !strchr("0123456789+ #", rest[strlen(rest) - 1]);
    const char *letter = has_letter ? "" : !dtype_is_float(dtype) ? "d" : strchr(rest, '.') ? "g" : "f";
    const char *conversion = arena_printf(s->arena, "%s%s%s", format[0] == '<' ? "-" : "", rest, letter);
    size_t length = strlen(conversion);
    if (report_conversion_length(conversion) != length)
        fail(s,
             "the format ':%s' is not supported; use [<>][+][#][0][width][.precision] and one of d o x X e E f F g G",
             format);
    if (dtype_is_float(dtype) && !report_shows_float(conversion[length - 1]))
        fail(s, "the format ':%s' is for integers, not %s", format, dtype_name(dtype));
    return conversion;
}

/* A string or an f-string, as it would be written between quotes. */
static const struct value *escaped(struct spec *s, const struct value *value, char quote)
{
    if (value->kind == VALUE_FORMAT) {
        const struct value **items = value_items(s, value->count);
        for (int i = 0; i < value->count; i++)
            items[i] = i % 2 ? value->items[i] : escaped(s, value->items[i], quote);
        return value_regroup(s, value, items);
    }
    if (value->kind != VALUE_STRING)
        return value;
    struct text text = { .arena = s->arena };
    for (const char *c = value->string; *c; c++) {
        if (*c == quote || strchr("\\\n\t", *c))
            text_add(&text, "\\");
        text_append(&text, *c == '\n' ? "n" : *c == '\t' ? "t" : c, 1);
    }
    return value_string(s, text_string(&text));
}

static const struct value *quoted(struct spec *s, const struct value *text)
{
    const char *shown = constant_text(s, text), *quote = strchr(shown, '\'') && !strchr(shown, '"') ? "\"" : "'";
    const struct value *mark = value_string(s, quote);
    return apply_binary(s, AST_ADD, apply_binary(s, AST_ADD, mark, escaped(s, text, *quote)), mark);
}

/* The text that Python's repr gives, or `value` if that is as it is shown anyway. */
static const struct value *as_repr(struct spec *s, const struct value *value)
{
    const struct value *method = find_method(value, "__repr__");
    if (method)
        return CALL(s, method, value);
    if (value->kind == VALUE_STRING || value->kind == VALUE_FORMAT)
        return quoted(s, value);
    return value->kind == VALUE_FOREIGN ? get_attribute(s, value, "__repr__") : value;
}

/* What a struct's __str__ or __repr__ gives; otherwise `value`. */
static const struct value *as_str(struct spec *s, const struct value *value)
{
    const struct value *method = find_method(value, "__str__");
    return method ? CALL(s, method, value) : value->kind == VALUE_STRUCT ? as_repr(s, value) : value;
}

static void add_plain(struct spec *s, struct message *message, const struct value *value, const char *format);

static void add_items(struct spec *s, struct message *message, const struct value *group, const char *format)
{
    message_add_text(message, group->kind == VALUE_STRUCT ? record_name(group->record) : "");
    message_add_text(message, "(");
    for (int i = 0; i < group->count; i++) {
        message_add_text(message, i ? ", " : "");
        if (group->kind == VALUE_STRUCT)
            message_add_text(message, arena_printf(s->arena, "%s=", group->record->names[i]));
        add_plain(s, message, as_repr(s, group->kind == VALUE_STRUCT ? read_field(s, group, i) : group->items[i]),
                  format);
    }
    message_add_text(message, group->kind == VALUE_TUPLE && group->count == 1 ? ",)" : ")");
}

static void add_formatted(struct spec *s, struct message *message, const struct value *value, const char *format)
{
    bool is_repr = strcmp(format, REPR_FORMAT) == 0;
    add_plain(s, message, (is_repr ? as_repr : as_str)(s, value), is_repr ? "" : format);
}

static void add_plain(struct spec *s, struct message *message, const struct value *value, const char *format)
{
    charge(s, value->kind == VALUE_STRING ? 1 + (int64_t)strlen(value->string) / 16 : 1);
    if (value_is_numeric(value) && (value->kind != VALUE_INT || format[0])) {
        struct ir_value *tile = shown_tile(s, value);
        message_add_field(s, message, tile, translate_format(s, format, tile->dtype));
    } else if (value->kind == VALUE_FORMAT) {
        for (int i = 0; i < value->count; i += 2)
            add_formatted(s, message, value->items[i], value->items[i + 1]->string);
    } else if (value->kind == VALUE_TUPLE || (value->kind == VALUE_STRUCT && !value_has_role(value, RECORD_NA))) {
        add_items(s, message, value, format);
    } else if (value->kind == VALUE_ARRAY || value->kind == VALUE_LIST) {
        fail(s, "%s cannot be printed; load a tile from it first", describe(s, value));
    } else if (format[0] && strcmp(format, "s") != 0) {
        fail(s, "the format ':%s' is for numbers, not %s", format, describe(s, value));
    } else {
        message_add_text(message, value->kind == VALUE_STRING ? value->string : repr(s, value));
    }
}

void message_add_value(struct spec *s, struct message *message, const struct value *value)
{
    add_formatted(s, message, value, "");
}

const char *constant_text(struct spec *s, const struct value *value)
{
    value = as_str(s, value);
    if (value->kind != VALUE_FORMAT)
        return value->kind == VALUE_STRING ? value->string : repr(s, value);
    struct text text = { .arena = s->arena };
    for (int i = 0; i < value->count; i += 2) {
        const struct value *field = value_loosen(s, value->items[i]);
        const char *format = value->items[i + 1]->string;
        if (strcmp(format, REPR_FORMAT) == 0) {
            field = as_repr(s, field);
            text_add(&text, field->kind == VALUE_STRUCT ? repr(s, field) : constant_text(s, field));
            continue;
        }
        if (!format[0] || !value_is_loose(field)) {
            text_add(&text, constant_text(s, field));
            continue;
        }
        struct message message = { .text.arena = s->arena };
        add_formatted(s, &message, field, format);
        report_format_message(&text, text_string(&message.text), &message.fields.items[0]->op->as.bits, 1);
    }
    charge(s, (int64_t)text.length / 16);
    return text_string(&text);
}

static struct ir_value *word(struct spec *s, int64_t number)
{
    return ir_int(&s->b, DT_I64, number);
}

static struct word_access header_access(struct spec *s, enum ir_opcode code, int64_t index, int64_t value)
{
    if (s->is_function)
        fail(s, "a def compiled alone cannot hold an assert that is checked at run time");
    return (struct word_access){ .code = code,
                                 .alias_class = ALIAS_REPORTS,
                                 .address = ir_build_value(&s->b, IR_REPORTS, DT_I64, NULL, NULL, 0),
                                 .extent = word(s, HEADER_WORDS),
                                 .index = word(s, index),
                                 .value = word(s, value) };
}

/* Stores the message's number and fields from `place` on. */
static void store_record(struct spec *s, struct word_access place, const struct message *message)
{
    place.value = word(s, s->message_count);
    ARENA_PUSH(s->arena, s->messages, s->message_count, text_string(&message->text));
    emit_word_access(s, place);
    for (int i = 0; i < message->fields.count; i++) {
        struct ir_value *field = message->fields.items[i];
        field =
            bitcast(s, field->shape.rank ? flatten(s, field) : field, dtype_unsigned_of_size(dtype_size(field->dtype)));
        place.index = exact_binary(s, IR_ADD, place.index, word(s, ir_shape_size(&place.value->shape)));
        place.value = ir_cast(&s->b, field, DT_I64);
        emit_word_access(s, place);
    }
}

static int64_t record_words(const struct message *message)
{
    int64_t count = 1;
    for (int i = 0; i < message->fields.count; i++)
        count += ir_shape_size(&message->fields.items[i]->shape);
    return count;
}

static void write_output(struct spec *s, void *message)
{
    struct ir_value *capacity = emit_word_access(s, header_access(s, IR_LOAD, HEADER_WORD(capacity), 0));
    struct ir_value *start = emit_word_access(s, header_access(s, IR_ATOMIC, HEADER_WORD(used), record_words(message)));
    struct word_access place = header_access(s, IR_STORE, HEADER_WORDS, 0);
    place.extent = exact_binary(s, IR_ADD, capacity, place.extent);
    place.index = exact_binary(s, IR_ADD, start, place.index);
    store_record(s, place, message);
    s->prints = true;
}

void emit_print(struct spec *s, const struct message *message)
{
    if (s->mode.in_host)
        emit_message_action(s, ACTION_PRINT, message);
    else
        when_live(s, write_output, (void *)message);
}

static const char *error_prefix(struct spec *s)
{
    return arena_printf(s->arena, "%s:%d:%d: error: ", s->b.location.file, s->b.location.line, s->b.location.column);
}

static void write_failure(struct spec *s, void *context)
{
    const struct message *cause = context;
    if (s->mode.in_host) {
        emit_message_action(s, ACTION_FAIL, cause);
        return;
    }
    s->may_fail = true;
    struct message message = { .text.arena = s->arena };
    message_add_text(&message, error_prefix(s));
    text_add(&message.text, text_string(&cause->text));
    for (int i = 0; i < cause->fields.count; i++)
        ARENA_PUSH(s->arena, message.fields.items, message.fields.count, cause->fields.items[i]);
    const struct value **block = value_items(s, GRID_RANK);
    for (int axis = 0; axis < GRID_RANK; axis++) {
        block[axis] = value_tile(s, ir_build_value(&s->b, IR_BID, DT_I32, NULL, NULL, 0));
        block[axis]->tile->op->as.axis = axis;
    }
    message_add_text(&message, ", in block ");
    message_add_value(s, &message, value_tuple(s, block, GRID_RANK));
    if (record_words(&message) > REPORT_FAILURE_WORDS)
        fail(s, "an assert's message can show at most %d run-time numbers", REPORT_FAILURE_WORDS - 1 - GRID_RANK);
    struct ir_value *earlier = emit_word_access(s, header_access(s, IR_ATOMIC, HEADER_WORD(failures), 1));
    struct word_access place = header_access(s, IR_STORE, HEADER_WORD(failure), 0);
    place.mask = ir_binary(&s->b, IR_EQ, earlier, word(s, 0));
    store_record(s, place, &message);
}

static void halt_if_any(struct spec *s, struct ir_value *failed, flow_action *report, const void *message)
{
    struct ir_value *running = flag_tile(s, flag_not(s, s->frame->halted.value));
    const struct value *fails =
        value_loosen(s, value_tile(s, ir_binary(&s->b, IR_AND, reduce_all(s, failed, IR_OR), running)));
    if (flag_is(fails, false))
        return;
    branch(s, fails, report, NULL, (void *)message);
    if (!s->mode.in_host || flag_is(fails, true)) /* there the report itself ends the call */
        halt(s, fails);
}

void emit_failure(struct spec *s, struct ir_value *failed, const struct message *message)
{
    halt_if_any(s, failed, write_failure, message);
}

static void look_for_failures(struct spec *s, void *found)
{
    struct ir_value *count = emit_word_access(s, header_access(s, IR_ATOMIC, HEADER_WORD(failures), 0));
    assign(s, found, value_tile(s, ir_binary(&s->b, IR_NE, count, word(s, 0))));
}

void halt_if_others_failed(struct spec *s, struct ir_value *when)
{
    struct variable *found = hidden_variable(s, value_bool(false));
    branch(s, value_tile(s, when), look_for_failures, NULL, found);
    halt(s, found->value);
    found->role = VARIABLE_RETIRED;
}

static struct ir_value *first_position(struct spec *s, struct ir_value *failed)
{
    struct ir_value *last = ir_int(&s->b, DT_I32, ir_shape_size(&failed->shape) - 1);
    return reduce_all(s, ir_select(&s->b, failed, flat_positions(s, &failed->shape), last), IR_MIN);
}

static struct ir_value *element_at(struct spec *s, struct ir_value *tile, struct ir_value *position)
{
    return tile->shape.rank ? ir_reshape(&s->b, extract_along(s, flatten(s, tile), 0, 1, position), NULL) : tile;
}

struct ir_value *first_offender(struct spec *s, struct ir_value *failed, struct ir_value *tile)
{
    return tile->shape.rank ? element_at(s, tile, first_position(s, failed)) : tile;
}

struct assertion {
    struct ir_value *failed;
    const struct value *text;
    const struct stmt *statement; /* that gives the text, if that is NULL */
    struct message message;
    const struct ir_op *comparisons[MAX_SHOWN_COMPARISONS];
    int count;
};

/* Finds what `holds` needs, if it is a comparison of numbers or a few joined by `and`. */
static void find_comparisons(struct assertion *a, const struct ir_value *holds, int depth)
{
    const struct ir_op *op = holds->op;
    if (!op || !depth || a->count == MAX_SHOWN_COMPARISONS)
        return;
    for (int i = 0; (op->code == IR_AND || op->code == IR_BROADCAST) && i < op->noperands; i++)
        find_comparisons(a, op->operands[i], depth - 1);
    if (ir_is_comparison(op->code) && op->operands[0]->dtype != DT_BOOL)
        a->comparisons[a->count++] = op;
}

static void add_comparison(struct spec *s, struct assertion *a, const struct ir_op *op, struct ir_value *position)
{
    static const char *const signs[] = { [IR_EQ] = " == ", [IR_NE] = " != ", [IR_LT] = " < ", [IR_LE] = " <= " };
    for (int i = 0; i < 2; i++) {
        struct ir_value *x = op->operands[i];
        x = x->shape.rank ? element_at(s, ir_broadcast(&s->b, x, &a->failed->shape), position) : x;
        message_add_text(&a->message, i ? signs[op->code] : "");
        message_add_field(s, &a->message, x, x->dtype == DT_F64 ? ".17g" : dtype_is_float(x->dtype) ? ".9g" : "d");
    }
}

static void add_position(struct spec *s, struct message *message, const struct ir_shape *shape, struct ir_value *flat)
{
    const struct value **place = value_items(s, shape->rank);
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        struct ir_value *extent = ir_int(&s->b, DT_I32, shape->dims[axis]);
        place[axis] = value_tile(s, ir_binary(&s->b, IR_MOD, flat, extent));
        flat = ir_binary(&s->b, IR_FLOOR_DIV, flat, extent);
    }
    message_add_text(message, "at element ");
    message_add_value(s, message, shape->rank == 1 ? place[0] : value_tuple(s, place, shape->rank));
}

/* As in Python, a statement's message is evaluated only once its condition has failed. */
static const struct value *text_of(struct spec *s, const struct assertion *a)
{
    if (a->text)
        return a->text;
    const struct expr *message = a->statement->assertion.message;
    const struct value *text = message ? eval(s, message) : &none_value;
    locate(s, a->statement->span);
    return text->kind == VALUE_NONE ? value_string(s, span_quote(s->arena, a->statement->assertion.condition->span))
                                    : text;
}

/* A message with no values of its own gains the first false element's place, and what was compared there. */
static void write_assertion(struct spec *s, void *context)
{
    struct assertion *a = context;
    struct message *message = &a->message;
    const struct ir_shape *shape = &a->failed->shape;
    const struct value *text = text_of(s, a);
    message_add_text(message, text->kind == VALUE_NONE ? "assertion failed" : "assertion failed: ");
    if (text->kind != VALUE_NONE)
        message_add_value(s, message, text);
    if (!message->fields.count && (shape->rank || a->count)) {
        struct ir_value *position = first_position(s, a->failed);
        message_add_text(message, " (");
        if (shape->rank)
            add_position(s, message, shape, position);
        for (int i = 0; i < a->count; i++) {
            message_add_text(message, i ? " and " : shape->rank ? ", needs " : "needs ");
            add_comparison(s, a, a->comparisons[i], position);
        }
        message_add_text(message, ")");
    }
    when_live(s, write_failure, message); /* the message may have failed first */
}

static void note_refusal(struct spec *s, void *text)
{
    ARENA_PUSH(s->arena, s->messages, s->message_count,
               arena_printf(s->arena, "%s%s", error_prefix(s), (const char *)text));
    assign(s, &s->frame->refusal, value_tile(s, word(s, s->message_count)));
}

static void refuse_launch(struct spec *s, void *assertion)
{
    const struct value *text = text_of(s, assertion);
    when_live(s, note_refusal, (void *)(text->kind == VALUE_NONE ? "assertion failed" : constant_text(s, text)));
}

static void check_assertion(struct spec *s, const struct value *condition, struct assertion a)
{
    struct ir_value *holds = convert(s, condition, DT_BOOL);
    a.failed = negation(s, holds);
    a.message.text.arena = s->arena;
    bool is_reached = s->b.block == s->b.kernel->body && flag_is(s->frame->halted.value, false);
    if (is_reached && flag_is(value_tile(s, a.failed), true)) {
        const struct value *text = text_of(s, &a);
        fail(s, "assertion failed%s%s", text->kind == VALUE_NONE ? "" : ": ",
             text->kind == VALUE_NONE ? "" : constant_text(s, text));
    }
    find_comparisons(&a, holds, MAX_SHOWN_COMPARISONS + 2);
    halt_if_any(s, a.failed, s->mode.at_launch && !s->mode.in_host ? refuse_launch : write_assertion, &a);
}

void emit_assert(struct spec *s, const struct value *condition, const struct value *text)
{
    check_assertion(s, condition, (struct assertion){ .text = text });
}

void emit_assert_statement(struct spec *s, const struct value *condition, const struct stmt *statement)
{
    check_assertion(s, condition, (struct assertion){ .statement = statement });
}

bool can_check(const struct spec *s)
{
    return !s->mode.in_combiner && !s->mode.at_launch && !s->is_function && s->b.before != s->prologue_end;
}

bool is_checking(const struct spec *s)
{
    return s->checked && can_check(s);
}
