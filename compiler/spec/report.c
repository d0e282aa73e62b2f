/* A message is text in which "%%" is a percent sign, and "%{float32 4 8}.3f" shows the record's next 4 x 8 elements
 * by that printf conversion. Messages may come from a file, so nothing about them is trusted. */
#include "compiler/spec/report.h"

#include "compiler/ir/fold.h"
#include "compiler/spec/signature.h"

#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_CONVERSION = 24,
    LONGEST_FLOAT = sizeof "-." + DBL_MAX_10_EXP + 1 + 999, /* at the highest precision */
};

struct field {
    enum dtype dtype;
    struct ir_shape shape;
    char format[MAX_CONVERSION + sizeof "%ll"];
    char letter;
};

struct words {
    const uint64_t *next, *end;
};

size_t report_conversion_length(const char *text)
{
    const char *end = text + strspn(text, "-+ #0");
    size_t width = strspn(end, "0123456789"), precision = 0;
    end += width;
    if (*end == '.') {
        precision = strspn(end + 1, "0123456789");
        end += 1 + precision;
    }
    bool is_valid =
        width <= 3 && precision <= 3 && end - text < MAX_CONVERSION && *end && strchr("diuoxXeEfFgGaA", *end);
    return is_valid ? (size_t)(end + 1 - text) : 0;
}

bool report_shows_float(char letter)
{
    return !strchr("diuoxX", letter);
}

/* Gives what follows the field, whose opening has been read; NULL if it is malformed. */
static const char *parse_field(const char *text, struct field *field)
{
    size_t length = strcspn(text, " }");
    int dtype = 0;
    while (dtype < DTYPE_COUNT && (strncmp(text, dtype_name(dtype), length) != 0 || dtype_name(dtype)[length]))
        dtype++;
    *field = (struct field){ .dtype = dtype };
    int64_t size = 1;
    for (text += length; *text == ' ' && field->shape.rank < MAX_RANK;) {
        char *end;
        long extent = strtol(text, &end, 10);
        if (extent < 1 || extent > MAX_TILE_ELEMENTS || (size *= extent) > MAX_TILE_ELEMENTS)
            return NULL;
        field->shape.dims[field->shape.rank++] = (int32_t)extent;
        text = end;
    }
    length = *text == '}' ? report_conversion_length(++text) : 0;
    if (dtype == DTYPE_COUNT || !length)
        return NULL;
    field->letter = text[length - 1];
    field->format[0] = '%';
    char *tail = mempcpy(field->format + 1, text, length - 1);
    *stpcpy(tail, report_shows_float(field->letter) ? "" : "ll") = field->letter;
    return text + length;
}

/* In the C locale: the host program's may have another decimal point. */
static void format_float(struct text *out, const char *format, double number)
{
    char digits[LONGEST_FLOAT];
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        arena_unwind(out->arena, UNWIND_NO_MEMORY);
    locale_t host = uselocale(plain);
    snprintf(digits, sizeof digits, format, isnan(number) ? fabs(number) : number);
    uselocale(host);
    freelocale(plain);
    text_add(out, digits);
}

static void format_element(struct text *out, const struct field *field, uint64_t bits)
{
    if (report_shows_float(field->letter)) {
        format_float(out, field->format, fold_to_double(field->dtype, bits));
    } else if (field->letter == 'd' || field->letter == 'i') {
        text_printf(out, field->format, (long long)fold_to_int(field->dtype, bits));
    } else {
        text_printf(out, field->format, (unsigned long long)bits);
    }
}

static void format_axis(struct text *out, const struct field *field, int axis, struct words *words)
{
    if (axis == field->shape.rank) {
        format_element(out, field, *words->next++);
        return;
    }
    for (int i = 0; i < field->shape.dims[axis]; i++) {
        text_add(out, i ? ", " : "[");
        format_axis(out, field, axis + 1, words);
    }
    text_add(out, "]");
}

/* Without `out`, only skips the words. Returns false if they run out. */
static bool format_message(struct text *out, const char *message, struct words *words)
{
    while (*message) {
        bool is_escape = message[0] == '%' && message[1] == '%';
        size_t length = is_escape ? 1 : strcspn(message, "%");
        if (out)
            text_append(out, message, length);
        message += length + is_escape;
        if (length)
            continue;
        struct field field;
        message = message[1] == '{' ? parse_field(message + 2, &field) : NULL;
        if (!message || words->end - words->next < ir_shape_size(&field.shape))
            return false;
        if (out)
            format_axis(out, &field, 0, words);
        else
            words->next += ir_shape_size(&field.shape);
    }
    return true;
}

void report_format_message(struct text *out, const char *message, const uint64_t *words, size_t count)
{
    format_message(out, message, &(struct words){ words, words + count });
}

static bool format_record(struct text *out, const struct report_table *table, struct words *words)
{
    uint64_t number = *words->next++;
    struct words trial = *words;
    return number < (uint64_t)table->count && format_message(NULL, table->messages[number], &trial) &&
           format_message(out, table->messages[number], words);
}

bool report_format_output(struct text *out, const struct report_table *table, const struct report_header *header,
                          const uint64_t *words)
{
    if (!header->used || !header->capacity)
        return !header->used;
    struct words rest = { words, words + (header->used < header->capacity ? header->used : header->capacity) };
    while (rest.next < rest.end)
        if (!format_record(out, table, &rest))
            return false;
    return header->used <= header->capacity;
}

void report_format_failure(struct text *out, const struct report_table *table, const struct report_header *header)
{
    if (!format_record(out, table, &(struct words){ header->failure, header->failure + REPORT_FAILURE_WORDS }))
        text_add(out, "a block failed, and its report is damaged");
    if (header->failures > 1)
        text_printf(out, ", and in %llu more", (unsigned long long)header->failures - 1);
}
