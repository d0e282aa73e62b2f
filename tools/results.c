#include "tools/results.h"

#include "tools/print.h"

#include <inttypes.h>

struct value result_named(struct arguments *arguments, const char *name)
{
    struct tool *tool = arguments->scope.tool;
    const char *end = skip_name(name, false);
    const struct argument *argument = arguments_find(arguments, tool_substring(tool, name, end));
    if (!argument)
        tool_fail(tool, "no argument of that name was given, and no result has it");
    if (*find_outside(end, ":")) /* the copy would be made before the launch */
        tool_fail(tool, "a result can be a view, but cannot be converted");
    return *end ? value_read(arguments, name) : argument->value;
}

static void print_value(struct tool *tool, const struct value *value, bool abridged)
{
    if (value->array) {
        print_array(tool, stdout, value->array, abridged);
    } else if (value->items) {
        putchar(value->arg.kind == TILE_KIND_LIST ? '[' : '(');
        for (size_t i = 0; i < value->nitems; i++) {
            fputs(i ? ", " : "", stdout);
            print_value(tool, &value->items[i], abridged);
        }
        putchar(value->arg.kind == TILE_KIND_LIST ? ']' : ')');
    } else {
        fputs(value->text, stdout);
    }
}

void result_print(struct tool *tool, const char *name, const struct value *value, bool abridged)
{
    printf("%s = ", name);
    print_value(tool, value, abridged);
    putchar('\n');
}

static struct value expected_items(struct arguments *arguments, const struct value *actual, const char *text)
{
    struct tool *tool = arguments->scope.tool;
    const char *contents = inside(tool, text, actual->arg.kind == TILE_KIND_LIST ? '[' : '(');
    struct words words = split(tool, contents ? contents : "", ",");
    if (!contents || words.count != actual->nitems)
        tool_fail(tool, "expected a list or tuple of %zu items, as the argument is", actual->nitems);
    struct value value = *actual;
    value.items = tool_alloc(tool, words.count, sizeof *value.items);
    for (size_t i = 0; i < words.count; i++)
        if (actual->items[i].array || actual->items[i].items)
            value.items[i] = result_expected(arguments, &actual->items[i], words.items[i]);
    return value;
}

struct value result_expected(struct arguments *arguments, const struct value *actual, const char *text)
{
    struct tool *tool = arguments->scope.tool;
    text = trimmed(tool, text, strchr(text, '\0'));
    if (!actual->array && !actual->items)
        tool_fail(tool, "that argument is not an array");
    if (value_is_array(arguments, text))
        return value_read(arguments, text);
    if (actual->items)
        return expected_items(arguments, actual, text);
    struct value value = { .array = TOOL_NEW(tool, struct array) };
    *value.array = array_new(tool, actual->array->dtype, actual->array->rank, actual->array->shape);
    value.arg = array_arg(value.array, value.array->storage->host);
    fill_nested(&arguments->scope, value.array, text);
    return value;
}

static void compare_arrays(struct tool *tool, const struct expectation *e, const tile_compare_opts *opts)
{
    const struct array *actual = e->actual.array, *expected = e->expected.array;
    tile_comparison comparison = { .size = sizeof comparison };
    tool_check(tool, tile_compare(NULL, &e->actual.arg, &e->expected.arg, opts, &comparison, &tool->err));
    if (comparison.equal)
        return;
    if (!comparison.mismatches) {
        tool_complain(tool, "%s is %s, but %s is %s", e->name, array_describe(tool, actual), e->source,
                      array_describe(tool, expected));
        return;
    }
    struct memstream *worst = memstream_open(tool);
    for (int axis = 0; axis < actual->rank; axis++)
        fprintf(worst->stream, "%s%" PRId64, axis ? ", " : "[", comparison.worst[axis]);
    fputs(actual->rank ? "] = " : " = ", worst->stream);
    print_element(tool, worst->stream, actual->dtype, array_at(actual, comparison.worst));
    fputs(", not ", worst->stream);
    print_element(tool, worst->stream, expected->dtype, array_at(expected, comparison.worst));
    if (actual->dtype != expected->dtype) /* each is shown with as few digits as its own dtype needs */
        fprintf(worst->stream, " (%s against %s)", dtype_text(tool, actual->dtype), dtype_text(tool, expected->dtype));
    tool_complain(tool, "%s: %" PRId64 " of %" PRId64 " elements differ from %s; the worst is %s%s", e->name,
                  comparison.mismatches, array_count(actual), e->source, e->name, memstream_text(tool, worst).data);
}

void result_compare(struct tool *tool, const struct expectation *e, const tile_compare_opts *opts)
{
    if (!e->actual.array != !e->expected.array || e->actual.nitems != e->expected.nitems) {
        tool_complain(tool, "%s and %s hold different numbers of arrays", e->name, e->source);
        return;
    }
    if (e->actual.array)
        compare_arrays(tool, e, opts);
    for (size_t i = 0; i < e->actual.nitems; i++) {
        struct expectation item = { tool_format(tool, "%s[%zu]", e->name, i), e->actual.items[i], e->expected.items[i],
                                    e->source };
        result_compare(tool, &item, opts);
    }
}
