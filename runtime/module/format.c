/* Arguments as text, in the syntax of the tools' command lines. */
#include "compiler/ir/fold.h"
#include "runtime/cache/key.h"
#include "runtime/module/value.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define NAME_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static void format_float(struct text *text, double value)
{
    if (!isfinite(value)) {
        text_add(text, isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
        return;
    }
    char digits[40];
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    /* The host program's locale may have another decimal point. */
    size_t whole = strspn(digits, "-0123456789"), point = strcspn(digits + whole, "e0123456789");
    text_printf(text, "%.*s%s%s", (int)whole, digits, point ? "." : digits[whole] ? "" : ".0", digits + whole + point);
}

static void format_number(struct text *text, enum dtype dtype, uint64_t bits)
{
    if (dtype == DT_BOOL)
        text_add(text, bits ? "True" : "False");
    else if (dtype_is_float(dtype))
        format_float(text, fold_to_double(dtype, bits));
    else if (dtype_is_signed(dtype))
        text_printf(text, "%" PRId64, fold_to_int(dtype, bits));
    else
        text_printf(text, "%" PRIu64, bits);
}

static void format_complex(struct text *text, const char *name, enum dtype part, const struct argument *value)
{
    double imaginary = fold_to_double(part, value->imaginary_bits);
    text_printf(text, "%s(", name);
    format_number(text, part, value->bits);
    text_add(text, signbit(imaginary) ? "-" : "+");
    format_float(text, fabs(imaginary));
    text_add(text, isfinite(imaginary) ? "j)" : "*1j)");
}

static void format_string(struct text *text, const char *chars, size_t length)
{
    text_add(text, "\"");
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = chars[i];
        if (byte < ' ' || byte == '"' || byte == '\\' || byte == 0x7F)
            text_printf(text, "\\x%02x", byte);
        else
            text_append(text, &chars[i], 1);
    }
    text_add(text, "\"");
}

static void format_name(struct text *text, const char *name)
{
    for (; *name; name++)
        text_printf(text, strchr(NAME_CHARS, *name) ? "%c" : "%%%02x", (unsigned char)*name);
}

static void format_element(struct text *text, const struct element_type *element)
{
    if (dtype_builtin(element)) {
        text_add(text, tile_dtype_name(dtype_builtin(element)));
        return;
    }
    text_add(text, "{");
    for (int i = 0; i < element->field_count; i++) {
        text_add(text, i ? "," : "");
        format_name(text, element->fields[i].name);
        text_add(text, ":");
        format_element(text, element->fields[i].type);
        text_printf(text, "@%" PRId64, element->fields[i].offset);
    }
    text_printf(text, ";%" PRId64 "%s", element->size, element->name ? ";" : "");
    format_name(text, element->name ? element->name : "");
    text_add(text, "}");
}

static int count_in_class(const struct argument *arguments, int count, int alias_class)
{
    int found = 0;
    for (int i = 0; i < count; i++)
        found += (arguments[i].array && arguments[i].array->alias_class == alias_class) +
                 count_in_class(arguments[i].items, arguments[i].item_count, alias_class);
    return found;
}

/* `all` is NULL to leave the layout out. */
static void format_array(struct text *text, const struct argument *array, const struct signature *all)
{
    int group = array->array->alias_class;
    format_element(text, array->element);
    text_add(text, "[");
    for (int axis = 0; axis < array->array->rank; axis++)
        text_add(text, axis ? ",:" : ":");
    text_add(text, "]");
    if (all)
        array_layout_format(text, array_layout_of_facts(array->array, array->element),
                            count_in_class(all->arguments, all->count, group) > 1 ? group : OVERLAPS_NONE);
}

static void format_value(struct text *text, const struct argument *value, const struct signature *all)
{
    switch (value->kind) {
    case ARG_NONE:
        text_add(text, "None");
        break;
    case ARG_BOOL:
        format_number(text, DT_BOOL, value->bits);
        break;
    case ARG_INT:
        format_number(text, value->is_unsigned ? DT_U64 : DT_I64, value->bits);
        break;
    case ARG_FLOAT:
        format_number(text, DT_F64, value->bits);
        break;
    case ARG_COMPLEX:
        format_complex(text, "", DT_F64, value);
        break;
    case ARG_TYPED:
        if (value->element->kind == ELEMENT_COMPLEX) {
            format_complex(text, tile_dtype_name(dtype_builtin(value->element)), value->element->dtype, value);
            break;
        }
        text_printf(text, "%s(", value->element->dtype == DT_BOOL ? "bool_" : dtype_name(value->element->dtype));
        format_number(text, value->element->dtype, value->bits);
        text_add(text, ")");
        break;
    case ARG_STRING:
        format_string(text, value->text, value->length);
        break;
    case ARG_ENUM:
    case ARG_FUNCTION:
        text_printf(text, strchr(value->text, ' ') && *value->text != '(' ? "(%s)" : "%s", value->text);
        break;
    case ARG_DTYPE:
    case ARG_SCALAR:
        if (value->is_untyped)
            text_add(text, value->element->kind == ELEMENT_COMPLEX ? "complex" : "float");
        else
            format_element(text, value->element);
        break;
    case ARG_TUPLE:
        text_add(text, "(");
        for (int i = 0; i < value->item_count; i++) {
            text_add(text, i ? "," : "");
            format_value(text, &value->items[i], all);
        }
        text_add(text, value->item_count == 1 ? ",)" : ")");
        break;
    case ARG_ARRAY:
        format_array(text, value, all);
        break;
    case ARG_LIST:
        text_add(text, "[");
        format_array(text, value, all);
        text_add(text, "]");
        break;
    }
}

const char **format_signature(struct arena *arena, const struct signature *signature)
{
    const char **values = ARENA_ARRAY(arena, const char *, signature->count);
    for (int i = 0; i < signature->count; i++) {
        struct text text = { .arena = arena };
        format_value(&text, &signature->arguments[i], signature);
        values[i] = text_string(&text);
    }
    return values;
}

const char *format_argument(struct arena *arena, const struct argument *argument)
{
    return format_signature(arena, &(struct signature){ 1, argument })[0];
}

const char *format_instance(struct arena *arena, const struct spec_kernel *kernel, const struct signature *signature,
                            uint64_t hints)
{
    const char **values = format_signature(arena, signature);
    struct text text = { .arena = arena };
    text_add(&text, kernel->name);
    for (int i = 0; i < signature->count; i++)
        text_printf(&text, " %s=%s", kernel->parameters[i].name, values[i]);
    for (int hint = 0; hint < HINT_COUNT; hint++)
        if (hint_get(hints, hint))
            text_printf(&text, " %s=%d", hint_name(hint), hint_get(hints, hint));
    return text_string(&text);
}

const char *format_types(struct arena *arena, const struct spec_kernel *kernel, const struct signature *signature)
{
    struct text text = { .arena = arena };
    text_add(&text, kernel->name);
    for (int i = 0; i < signature->count; i++) {
        text_printf(&text, " %s=", kernel->parameters[i].name);
        format_value(&text, &signature->arguments[i], NULL);
    }
    return text_string(&text);
}

/* Reading a struct back. `next` becomes "" after a mistake, so that nothing more matches. */
struct scanner {
    struct arena *arena;
    const char *next;
    bool failed;
};

static bool accept_char(struct scanner *scanner, char wanted)
{
    bool found = *scanner->next == wanted;
    scanner->next += found;
    return found;
}

static void require(struct scanner *scanner, bool condition)
{
    if (!condition)
        *scanner = (struct scanner){ scanner->arena, "", true };
}

static const char *scan_name(struct scanner *scanner)
{
    struct text name = { .arena = scanner->arena };
    while (*scanner->next && !strchr(":;,@{}", *scanner->next)) {
        char byte = *scanner->next++;
        if (byte == '%' && strspn(scanner->next, "0123456789abcdef") >= 2) {
            byte = (char)strtol((char[]){ scanner->next[0], scanner->next[1], '\0' }, NULL, 16);
            scanner->next += 2;
        }
        text_append(&name, &byte, 1);
    }
    return text_string(&name);
}

static size_t scan_size(struct scanner *scanner)
{
    size_t size = strtoull(scanner->next, NULL, 10), digits = strspn(scanner->next, "0123456789");
    scanner->next += digits;
    require(scanner, digits > 0);
    return size;
}

static tile_dtype scan_dtype(struct scanner *scanner, int depth)
{
    if (depth > MAX_STRUCT_DEPTH || !accept_char(scanner, '{'))
        return tile_dtype_from_name(scan_name(scanner));
    tile_struct *layout = ARENA_NEW(scanner->arena, tile_struct);
    tile_field *fields = NULL;
    while (!scanner->failed && !accept_char(scanner, ';')) {
        require(scanner, !layout->nfields || accept_char(scanner, ','));
        tile_field field = { .name = scan_name(scanner) };
        require(scanner, accept_char(scanner, ':'));
        field.dtype = scan_dtype(scanner, depth + 1);
        require(scanner, accept_char(scanner, '@'));
        field.offset = scan_size(scanner);
        ARENA_PUSH(scanner->arena, fields, layout->nfields, field);
    }
    layout->fields = fields;
    layout->size = scan_size(scanner);
    layout->name = accept_char(scanner, ';') ? scan_name(scanner) : NULL;
    require(scanner, accept_char(scanner, '}'));
    return tile_struct_dtype(layout);
}

tile_dtype parse_struct_dtype(struct arena *arena, const char *text)
{
    struct scanner scanner = { arena, text, false };
    tile_dtype dtype = *text == '{' ? scan_dtype(&scanner, 0) : 0;
    return scanner.failed || *scanner.next || dtype_problem(dtype) ? 0 : dtype;
}
