#include "tools/values.h"

#include "tools/files.h"
#include "tools/npy.h"

#include <inttypes.h>
#include <unistd.h>

enum { MAX_NESTING = 32 };

struct argument split_assignment(struct tool *tool, const char *text)
{
    const char *equals = find_outside(text, "=");
    if (!*equals || equals == text)
        return (struct argument){ 0 };
    return (struct argument){ .name = trimmed(tool, text, equals), .value.text = equals + 1 };
}

const tile_param *kernel_param_named(const tile_kernel *kernel, const char *name)
{
    const tile_param *param;
    for (size_t i = 0; kernel && (param = tile_kernel_param(kernel, i)); i++)
        if (strcmp(param->name, name) == 0)
            return param;
    return NULL;
}

const struct argument *arguments_find(const struct arguments *arguments, const char *name)
{
    /* From the end, so that a backward's result hides its parameter `result`. */
    for (size_t i = arguments->count; i-- > 0;)
        if (strcmp(arguments->items[i].name, name) == 0)
            return &arguments->items[i];
    return NULL;
}

/* Whether an array's spelling may go on with `text`. */
static bool is_suffix(const char *text)
{
    if (strncmp(text, ".T", 2) == 0)
        text += 2;
    return !*text || *text == '[' || *text == ':';
}

/* The three ways that an array starts. Each returns the rest of the text, or NULL if it does not start so. */

static const char *after_file_name(const char *text)
{
    if (strchr("\"'[(", *text))
        return NULL;
    for (const char *at = text; (at = strcasestr(at, ".npy")); at++)
        if (is_suffix(at + strlen(".npy")))
            return at + strlen(".npy");
    return NULL;
}

static const char *after_earlier(struct arguments *arguments, const char *text, struct value *value)
{
    const char *end = skip_name(text, false);
    const struct argument *earlier = arguments_find(arguments, tool_substring(arguments->scope.tool, text, end));
    if (!earlier || !is_suffix(end))
        return NULL;
    *value = earlier->value;
    return value->array || value->items || (value->arg.kind == TILE_KIND_ABSTRACT && value->arg.as.abstract.rank >= 0)
               ? end
               : NULL;
}

static const char *after_dtype(struct arguments *arguments, const char *text, tile_dtype *dtype)
{
    const char *end = *text == '{' ? skip_group(text) : skip_name(text, true);
    /* The first brackets may belong to the dtype, as in vec3[float32][8]. */
    for (int groups = 0; groups < 2 && end != text && *end == '['; groups++, end = skip_group(end))
        if ((*dtype = scope_dtype(&arguments->scope, tool_substring(arguments->scope.tool, text, end))))
            return end;
    return NULL;
}

bool value_is_array(struct arguments *arguments, const char *text)
{
    struct value value;
    tile_dtype dtype;
    return after_file_name(text) || after_earlier(arguments, text, &value) || after_dtype(arguments, text, &dtype);
}

static struct value array_value(struct tool *tool, struct array array)
{
    struct value value = { .array = TOOL_NEW(tool, struct array) };
    *value.array = array;
    value.arg = array_arg(value.array, array.storage->host);
    return value;
}

/* What the brackets at `*text` hold; steps past them. */
static const char *take_brackets(struct tool *tool, const char **text)
{
    const char *end = skip_group(*text), *contents = inside(tool, tool_substring(tool, *text, end), '[');
    if (!contents)
        tool_fail(tool, "a ']' is missing");
    *text = end;
    return contents;
}

/* What follows the colon at `*text`, up to any view; steps past it. */
static const char *take_after_colon(struct tool *tool, const char **text)
{
    const char *start = *text + 1, *end = find_outside(start, "[");
    if (end - start >= 2 && strncmp(end - 2, ".T", 2) == 0)
        end -= 2;
    *text = end;
    return trimmed(tool, start, end);
}

static int64_t read_extent(struct arguments *arguments, const char *text)
{
    int64_t extent = scope_integer(&arguments->scope, text);
    if (extent < 0)
        tool_fail(arguments->scope.tool, "an extent cannot be negative");
    return extent;
}

static struct value read_abstract_array(struct arguments *arguments, tile_dtype dtype, struct words extents,
                                        const char **rest)
{
    struct tool *tool = arguments->scope.tool;
    if (!arguments->abstract)
        tool_fail(tool, "an array to run on needs extents, such as %s[1024]", tile_dtype_name(dtype));
    const char *layout = NULL;
    if (**rest == ':') {
        layout = *rest + 1;
        *rest = "";
    }
    for (size_t axis = 0; axis < extents.count; axis++) {
        if (strcmp(extents.items[axis], ":") == 0)
            continue;
        if (*find_outside(extents.items[axis], ":"))
            tool_fail(tool, "an extent is a number, or ':' for any");
        int64_t extent = read_extent(arguments, extents.items[axis]);
        bool is_ragged = axis == extents.count - 1 && (uint64_t)extent * tile_dtype_size(dtype) % 16;
        layout = tool_format(tool, "extent%zu=%" PRId64 ":%s%s", axis, extent, is_ragged ? "pitched:ragged:" : "",
                             layout ? layout : "");
    }
    return (struct value){ .arg = tile_any_array(dtype, (int)extents.count, layout) };
}

/* Whether the text after `dtype[]` gives a layout, not a fill. */
static bool is_layout(struct arguments *arguments, const char *rest)
{
    if (!arguments->abstract || *rest != ':' || skip_name(rest + 1, false) == rest + 1)
        return false;
    return strcmp(rest, ":arange") != 0 && strncmp(rest, ":rand", strlen(":rand")) != 0 &&
           !scope_can_evaluate(&arguments->scope, rest + 1);
}

static struct value read_new_array(struct arguments *arguments, tile_dtype dtype, const char **rest)
{
    struct tool *tool = arguments->scope.tool;
    const char *brackets = take_brackets(tool, rest);
    struct words extents = split(tool, brackets, ",");
    if (extents.count > TILE_MAX_RANK)
        tool_fail(tool, "an array has at most %d axes", TILE_MAX_RANK);
    if (extents.count ? *find_outside(brackets, ":") : is_layout(arguments, *rest))
        return read_abstract_array(arguments, dtype, extents, rest);

    int64_t shape[TILE_MAX_RANK];
    for (size_t axis = 0; axis < extents.count; axis++)
        shape[axis] = read_extent(arguments, extents.items[axis]);
    struct array array = array_new(tool, dtype, (int)extents.count, shape);
    if (**rest == ':') {
        const char *fill = take_after_colon(tool, rest);
        if (!arguments->abstract)
            fill_array(&arguments->scope, &array, fill);
    }
    return array_value(tool, array);
}

static struct array convert(struct arguments *arguments, struct array array, const char *name)
{
    tile_dtype dtype = scope_dtype(&arguments->scope, name);
    if (!dtype)
        tool_fail(arguments->scope.tool, "'%s' is not a dtype", name);
    /* NumPy saves the dtypes of its extensions, bfloat16 among them, as plain bytes. */
    const tile_struct *layout = tile_dtype_struct(array.dtype);
    if (!layout || layout->nfields || !layout->name || !strchr(layout->name, 'V') ||
        layout->size != tile_dtype_size(dtype))
        return array_converted(arguments->scope.tool, &array, dtype);
    array.dtype = dtype;
    return array;
}

static struct value list_item(struct tool *tool, const struct value *list, const char *subscript)
{
    int64_t index, count = (int64_t)list->nitems;
    if (!read_integer(subscript, &index) || index < -count || index >= count)
        tool_fail(tool, "'%s' is not an index into %zu items", subscript, list->nitems);
    return list->items[index < 0 ? index + count : index];
}

static struct value apply_suffixes(struct arguments *arguments, struct value value, const char *rest)
{
    struct tool *tool = arguments->scope.tool;
    while (*rest) {
        if (*rest == '[' && value.items) {
            value = list_item(tool, &value, take_brackets(tool, &rest));
        } else if (*rest == '[' && value.array) {
            value = array_value(tool, array_subscript(tool, value.array, take_brackets(tool, &rest)));
        } else if (*rest == ':' && value.array) {
            value = array_value(tool, convert(arguments, *value.array, take_after_colon(tool, &rest)));
        } else if (strncmp(rest, ".T", 2) == 0 && value.array) {
            value = array_value(tool, array_transposed(value.array));
            rest += 2;
        } else {
            tool_fail(tool, "unexpected '%s' after the array", rest);
        }
    }
    return value;
}

/* An array of any extents that is given twice overlaps itself. Words that it already has still take precedence. */
static tile_arg aliased(struct arguments *arguments, const char *name)
{
    size_t index = (size_t)(arguments_find(arguments, name) - arguments->items);
    tile_arg *arg = &arguments->items[index].value.arg;
    const char *words = arg->as.abstract.layout;
    arg->as.abstract.layout = tool_format(arguments->scope.tool, "overlap%zu:%s", index, words ? words : "");
    return *arg;
}

static struct value read_array(struct arguments *arguments, const char *text)
{
    struct tool *tool = arguments->scope.tool;
    struct value value;
    tile_dtype dtype = 0;
    const char *rest;
    if ((rest = after_file_name(text))) {
        const char *path = tool_substring(tool, text, rest);
        value = array_value(tool, npy_read(tool, file_open(tool, path), path));
    } else if (!(rest = after_earlier(arguments, text, &value))) {
        rest = after_dtype(arguments, text, &dtype);
        value = read_new_array(arguments, dtype, &rest);
    } else if (value.arg.kind == TILE_KIND_ABSTRACT) {
        value.arg = aliased(arguments, tool_substring(tool, text, rest));
    }
    return apply_suffixes(arguments, value, rest);
}

static struct value read_nested(struct arguments *arguments, const char *text, int depth);

/* In a list, numbers go on the fill before them, as in [int32[2]:1,2, int32[1]:3]. */
static struct words split_list(struct arguments *arguments, const char *text)
{
    struct tool *tool = arguments->scope.tool;
    struct words items = { 0 };
    for (const char *at = text, *start = NULL; *at; at += *at == ',') {
        const char *end = find_outside(at, ","), *word = trimmed(tool, at, end);
        if (value_is_array(arguments, word)) {
            TOOL_PUSH(tool, items.items, items.count, at);
            start = at;
        } else if (!start || find_outside(start, ":") > at) {
            tool_fail(tool, "a list holds arrays, and '%s' is none; an array of numbers is spelt int32[3]:1,2,3", word);
        }
        at = end;
    }
    for (size_t i = 0; i < items.count; i++) {
        const char *end = i + 1 < items.count ? items.items[i + 1] : strchr(text, '\0');
        items.items[i] = trimmed(tool, items.items[i], end - (end[-1] == ','));
    }
    return items;
}

static struct value read_items(struct arguments *arguments, tile_kind kind, const char *text, int depth)
{
    struct tool *tool = arguments->scope.tool;
    struct words words = kind == TILE_KIND_LIST ? split_list(arguments, text) : split(tool, text, ",");
    struct value value = { .arg = tile_arg_of_kind(kind), .nitems = words.count };
    value.items = tool_alloc(tool, words.count, sizeof *value.items);
    for (size_t i = 0; i < words.count; i++)
        value.items[i] = read_nested(arguments, words.items[i], depth + 1);
    return value;
}

/* Whether `text` is a tuple whose items can be read one by one, as arrays must be. A lambda's commas would mislead. */
static bool is_plain_tuple(struct tool *tool, const char *text)
{
    const char *contents = inside(tool, text, '(');
    if (!contents || !*find_outside(contents, ","))
        return false;
    struct words words = split(tool, contents, ", ");
    for (size_t i = 0; i < words.count; i++)
        if (strcmp(words.items[i], "lambda") == 0 || strcmp(words.items[i], "for") == 0)
            return false;
    for (words = split(tool, contents, ","); words.count; words.count--)
        if (*words.items[words.count - 1] == '*')
            return false;
    return true;
}

static struct value read_nested(struct arguments *arguments, const char *text, int depth)
{
    struct tool *tool = arguments->scope.tool;
    const char *list = inside(tool, text, '[');
    struct value value = { 0 };
    if (!*text)
        tool_fail(tool, "the value is missing");
    if (list)
        value = read_items(arguments, TILE_KIND_LIST, list, depth);
    else if (depth < MAX_NESTING && is_plain_tuple(tool, text))
        value = read_items(arguments, TILE_KIND_TUPLE, inside(tool, text, '('), depth);
    else if (value_is_array(arguments, text))
        value = read_array(arguments, text);
    else if (masked_dtype(tool, text))
        value.arg = tile_type(masked_dtype(tool, text));
    else if (strpbrk(text, "./") && access(text, F_OK) == 0 && !scope_can_evaluate(&arguments->scope, text))
        tool_fail(tool, "%s is a file, but only those named *.npy are read; numpy.save writes them", text);
    else
        value.arg = scope_evaluate(&arguments->scope, text);
    value.text = text;
    return value;
}

struct value value_read(struct arguments *arguments, const char *text)
{
    return read_nested(arguments, trimmed(arguments->scope.tool, text, strchr(text, '\0')), 0);
}

/* For a run-time parameter, a dtype stands for any scalar of that type. `value` is how a kernel's was spelt, or NULL.
 */
static tile_arg types_as_scalars(struct tool *tool, tile_arg arg, const struct value *value)
{
    if (value && value->text && strcmp(value->text, "float") == 0)
        return tile_any_float();
    if (value && value->text && strcmp(value->text, "complex") == 0)
        return tile_any_array(TILE_COMPLEX64, -1, tile_any_float().as.abstract.layout);
    if (arg.kind == TILE_KIND_DTYPE)
        return tile_any_scalar(arg.as.dtype);
    if (arg.kind != TILE_KIND_TUPLE)
        return arg;
    tile_arg *items = tool_alloc(tool, arg.as.sequence.count, sizeof *items);
    for (size_t i = 0; i < arg.as.sequence.count; i++)
        items[i] = types_as_scalars(tool, arg.as.sequence.items[i], value && value->items ? &value->items[i] : NULL);
    return tile_tuple(items, arg.as.sequence.count);
}

static void add_argument(struct arguments *arguments, struct argument argument)
{
    struct tool *tool = arguments->scope.tool;
    const char *text = argument.value.text;
    if (arguments_find(arguments, argument.name))
        tool_fail(tool, "it is given twice");
    const tile_param *param = kernel_param_named(arguments->kernel, argument.name);
    bool quoted = (*text == '"' || *text == '\'') && text[1] && !*skip_group(text);
    if (param && param->kind == TILE_KIND_STR && !quoted)
        argument.value.arg = tile_str(text);
    else
        argument.value = value_read(arguments, text);
    TOOL_PUSH(tool, arguments->items, arguments->count, argument);
}

void arguments_read(struct arguments *arguments, struct words words)
{
    struct tool *tool = arguments->scope.tool;
    const char *subject = tool->subject;
    for (size_t i = 0; i < words.count; i++) {
        struct argument argument = split_assignment(tool, words.items[i]);
        if (!argument.name)
            tool_fail(tool, "expected NAME=VALUE, not '%s'", words.items[i]);
        tool->subject =
            tool_format(tool, "%s%sargument %s", subject ? subject : "", subject ? ": " : "", argument.name);
        add_argument(arguments, argument);
        tool->subject = subject;
    }
}

static tile_arg for_launch(struct tool *tool, const struct value *value)
{
    if (value->array && value->array->storage->device)
        return array_arg(value->array, value->array->storage->device);
    if (!value->items)
        return value->arg;
    tile_arg *items = tool_alloc(tool, value->nitems, sizeof *items);
    for (size_t i = 0; i < value->nitems; i++)
        items[i] = for_launch(tool, &value->items[i]);
    return (value->arg.kind == TILE_KIND_LIST ? tile_list : tile_tuple)(items, value->nitems);
}

tile_arg *arguments_for_launch(const struct arguments *arguments)
{
    struct tool *tool = arguments->scope.tool;
    tile_arg *args = tool_alloc(tool, arguments->count, sizeof *args);
    for (size_t i = 0; i < arguments->count; i++) {
        const struct argument *argument = &arguments->items[i];
        const tile_param *param = kernel_param_named(arguments->kernel, argument->name);
        tile_arg arg = for_launch(tool, &argument->value);
        if (arguments->abstract && !(param && param->is_constant))
            arg = types_as_scalars(tool, arg, param ? &argument->value : NULL);
        args[i] = tile_named(argument->name, arg);
    }
    return args;
}
