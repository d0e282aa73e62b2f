/* print, printf and assert_. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/lower/message.h"
#include "compiler/spec/typing/shadow.h"

#include <string.h>

static const struct value *builtin_print(struct spec *s, const struct call *call)
{
    const struct value *values = call->inputs[0].value;
    const char *separator = want_string(s, &call->inputs[1]);
    struct message message = { .text.arena = s->arena };
    for (int i = 0; i < values->count; i++) {
        message_add_text(&message, i ? separator : "");
        message_add_value(s, &message, values->items[i]);
    }
    message_add_text(&message, want_string(s, &call->inputs[2]));
    emit_print(s, &message);
    return &none_value;
}

/* Adds `value` by the conversion that starts `format`, and gives what follows it. Length modifiers are ignored. */
static const char *add_conversion(struct spec *s, struct message *message, const char *format,
                                  const struct input *value)
{
    size_t options = strspn(format, "-+ #0123456789.");
    const char *letter = format + options + strspn(format + options, "hlLzjt");
    const char *conversion = arena_printf(s->arena, "%.*s%c", (int)options, format, *letter);
    if (!*letter || report_conversion_length(conversion) != options + 1)
        fail(s, "printf has no conversion '%%%s'; it has those for integers and floats (diuoxXeEfFgGaA)", conversion);
    struct ir_value *tile = value_is_numeric(value->value) ? shown_tile(s, value->value) : want_tile(s, value);
    if (dtype_is_float(tile->dtype) != report_shows_float(*letter))
        fail(s, "the conversion '%%%s' does not suit %s", conversion, describe(s, value->value));
    message_add_field(s, message, tile, conversion);
    return letter + 1;
}

static const struct value *builtin_printf(struct spec *s, const struct call *call)
{
    const char *format = want_string(s, &call->inputs[0]);
    const struct value *values = call->inputs[1].value;
    struct message message = { .text.arena = s->arena };
    int used = 0;
    while (*format) {
        size_t plain = strncmp(format, "%%", 2) == 0 ? 2 : strcspn(format, "%");
        text_append(&message.text, format, plain);
        format += plain;
        if (plain)
            continue;
        if (used == values->count)
            fail(s, "the format has more conversions than the %d value%s given", used, used == 1 ? "" : "s");
        struct input value = input_part(&call->inputs[1], values->items[used++]);
        format = add_conversion(s, &message, format + 1, &value);
    }
    if (used < values->count)
        fail(s, "the format has %d conversion%s for %d values", used, used == 1 ? "" : "s", values->count);
    emit_print(s, &message);
    return &none_value;
}

static const struct value *builtin_assert(struct spec *s, const struct call *call)
{
    if (want_tile(s, &call->inputs[0])->dtype != DT_BOOL)
        fail_input(s, &call->inputs[0], "of dtype bool");
    emit_assert(s, call->inputs[0].value, call->inputs[1].value);
    return &none_value;
}

const struct builtin output_builtins[] = {
    { "print", "*args, sep=\" \", end=\"\\n\"", builtin_print, 0,
      BUILTIN_ON_DEVICE | BUILTIN_ON_HOST | BUILTIN_ON_STRUCTS },
    { "printf", "format, *args", builtin_printf, 0, BUILTIN_ON_DEVICE | BUILTIN_ON_HOST },
    { "assert_", "cond, /, message=None", builtin_assert, 0, 0 },
    { 0 },
};
