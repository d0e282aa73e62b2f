#include "tools/c_binding.h"

#include "tools/values.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

char *c_identifier(struct tool *tool, const char *name)
{
    struct memstream *memstream = memstream_open(tool);
    if (!isalpha((unsigned char)*name))
        fputs("t_", memstream->stream);
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        fprintf(memstream->stream, *c >= 0x80 ? "x%02x" : "%c", *c >= 0x80 || isalnum(*c) ? *c : '_');
    return memstream_text(tool, memstream).data;
}

char *c_upper_case(struct tool *tool, const char *identifier)
{
    char *upper = tool_format(tool, "%s", identifier);
    for (char *c = upper; *c; c++)
        *c = (char)toupper(*c);
    return upper;
}

static const char *c_bytes(struct tool *tool, const void *bytes, size_t size)
{
    struct memstream *memstream = memstream_open(tool);
    fputc('"', memstream->stream);
    for (const unsigned char *c = bytes; size--; c++) /* '?' could start a trigraph */
        fprintf(memstream->stream, isprint(*c) && !strchr("\"\\?", *c) ? "%c" : "\\%03o", *c);
    fputc('"', memstream->stream);
    return memstream_text(tool, memstream).data;
}

const char *c_string(struct tool *tool, const char *text)
{
    return c_bytes(tool, text, strlen(text));
}

/* NULL where C has no such type. */
static const char *c_type(tile_dtype dtype)
{
    static const char *const types[] = {
        [TILE_INT8] = "int8_t",   [TILE_INT16] = "int16_t",   [TILE_INT32] = "int32_t",   [TILE_INT64] = "int64_t",
        [TILE_UINT8] = "uint8_t", [TILE_UINT16] = "uint16_t", [TILE_UINT32] = "uint32_t", [TILE_UINT64] = "uint64_t",
        [TILE_FLOAT32] = "float", [TILE_FLOAT64] = "double",
    };
    return dtype < LENGTH(types) ? types[dtype] : NULL;
}

static const char *c_dtype(struct tool *tool, tile_dtype dtype)
{
    return tool_format(tool, "TILE_%s", c_upper_case(tool, tile_dtype_name(dtype)));
}

static const char *c_real(struct tool *tool, double value)
{
    if (isfinite(value))
        return tool_format(tool, "%a", value);
    return isnan(value) ? "NAN" : value > 0 ? "INFINITY" : "-INFINITY";
}

static const char *c_constant(struct tool *tool, const tile_arg *arg);

static const char *c_tuple(struct tool *tool, const tile_arg *tuple)
{
    size_t count = tuple->as.sequence.count;
    if (!count)
        return "tile_tuple(NULL, 0)";
    struct memstream *items = memstream_open(tool);
    for (size_t i = 0; i < count; i++) {
        const char *item = c_constant(tool, &tuple->as.sequence.items[i]);
        if (!item)
            return NULL;
        fprintf(items->stream, "%s%s", i ? ", " : "", item);
    }
    return tool_format(tool, "tile_tuple((const tile_arg[]){ %s }, %zu)", memstream_text(tool, items).data, count);
}

/* An expression for `arg`; NULL if it is an array, stands for many values, or has no spelling. */
static const char *c_constant(struct tool *tool, const tile_arg *arg)
{
    switch (arg->kind) {
    case TILE_KIND_NONE:
        return "tile_none()";
    case TILE_KIND_BOOL:
        return arg->as.integer ? "tile_bool(1)" : "tile_bool(0)";
    case TILE_KIND_INT:
        if (arg->flags & TILE_ARG_UNSIGNED)
            return tool_format(tool, "tile_uint(%" PRIu64 "u)", (uint64_t)arg->as.integer);
        return arg->as.integer == INT64_MIN ? "tile_int(INT64_MIN)"
                                            : tool_format(tool, "tile_int(%" PRId64 ")", arg->as.integer);
    case TILE_KIND_FLOAT:
        return tool_format(tool, "tile_float(%s)", c_real(tool, arg->as.real));
    case TILE_KIND_COMPLEX:
        return tool_format(tool, "tile_complex(%s, %s)", c_real(tool, arg->as.parts[0]),
                           c_real(tool, arg->as.parts[1]));
    case TILE_KIND_SCALAR:
        return tool_format(tool, "tile_scalar(%s, %s)", c_dtype(tool, arg->as.scalar.dtype),
                           c_bytes(tool, arg->as.scalar.bytes, sizeof arg->as.scalar.bytes));
    case TILE_KIND_DTYPE:
        return tile_dtype_struct(arg->as.dtype) ? NULL
                                                : tool_format(tool, "tile_type(%s)", c_dtype(tool, arg->as.dtype));
    case TILE_KIND_STR:
    case TILE_KIND_ENUM:
    case TILE_KIND_FUNCTION:
        if (memchr(arg->as.text.chars, 0, arg->as.text.length))
            return NULL;
        return tool_format(tool, "tile_%s(%s)",
                           arg->kind == TILE_KIND_STR    ? "str"
                           : arg->kind == TILE_KIND_ENUM ? "enum"
                                                         : "function",
                           c_bytes(tool, arg->as.text.chars, arg->as.text.length));
    case TILE_KIND_TUPLE:
        return c_tuple(tool, arg);
    default:
        return NULL;
    }
}

/* A parameter that takes whatever the caller makes with tile.h. */
static struct binding untyped(struct binding binding)
{
    binding.type = "tile_arg";
    binding.expression = binding.variable;
    binding.definition = NULL;
    binding.as_const = NULL;
    return binding;
}

static struct binding array_of(struct tool *tool, const char *prefix, struct binding b, tile_dtype dtype, int rank,
                               bool is_const)
{
    const char *word = is_const ? "const_" : "";
    b.type = tool_format(tool, "%s_%s%s_%dd", prefix, word, tile_dtype_name(dtype), rank);
    const char *axes = rank ? tool_format(tool, "    int64_t shape[%d];\n    const int64_t *strides;\n", rank) : "";
    b.definition = tool_format(tool, "typedef struct {\n    %s%s *data;\n%s} %s;\n", is_const ? "const " : "",
                               c_type(dtype) ? c_type(dtype) : "void", axes, b.type);
    b.expression = tool_format(tool, "tile_%sarray(%s.data, %s, %d, %s)", word, b.variable, c_dtype(tool, dtype), rank,
                               rank ? tool_format(tool, "%s.shape, %s.strides", b.variable, b.variable) : "NULL, NULL");
    return b;
}

static struct binding typed_array(struct tool *tool, const char *prefix, struct binding b, tile_dtype dtype, int rank)
{
    if (tile_dtype_struct(dtype))
        return untyped(b);
    struct binding *as_const = TOOL_NEW(tool, struct binding);
    *as_const = array_of(tool, prefix, b, dtype, rank, true);
    b.as_const = as_const;
    return array_of(tool, prefix, b, dtype, rank, false);
}

static struct binding typed_by_helper(struct tool *tool, struct binding b, const char *type, const char *helper)
{
    b.type = type;
    b.expression = tool_format(tool, "%s(%s)", helper, b.variable);
    return b;
}

static struct binding typed_scalar(struct tool *tool, struct binding b, tile_dtype dtype)
{
    if (dtype == TILE_BOOL)
        return typed_by_helper(tool, b, "int", "tile_bool");
    if (!c_type(dtype))
        return untyped(b);
    b.type = c_type(dtype);
    b.expression = tool_format(tool, "tile_scalar(%s, &%s)", c_dtype(tool, dtype), b.variable);
    return b;
}

static bool is_untyped_float(const tile_param *param, const tile_arg *arg)
{
    if (!param || arg->kind == TILE_KIND_NONE)
        return false;
    if (param->kind == TILE_KIND_SCALAR)
        return strcmp(param->annotation, "float") == 0 || strcmp(param->annotation, "float | None") == 0;
    return arg->kind == TILE_KIND_ABSTRACT && arg->as.abstract.rank < 0 && arg->as.abstract.dtype == TILE_FLOAT32 &&
           arg->as.abstract.layout;
}

/* A parameter of the C type that suits `arg`. `param` is NULL for a hint. */
static struct binding typed(struct tool *tool, const char *prefix, struct binding b, const tile_param *param,
                            const tile_arg *arg)
{
    if (is_untyped_float(param, arg))
        return typed_by_helper(tool, b, "double", "tile_float");
    switch (arg->kind) {
    case TILE_KIND_ARRAY:
        return typed_array(tool, prefix, b, arg->as.array.dtype, (int)arg->as.array.rank);
    case TILE_KIND_ABSTRACT:
        return arg->as.abstract.rank < 0
                   ? typed_scalar(tool, b, arg->as.abstract.dtype)
                   : typed_array(tool, prefix, b, arg->as.abstract.dtype, (int)arg->as.abstract.rank);
    case TILE_KIND_SCALAR:
        return typed_scalar(tool, b, arg->as.scalar.dtype);
    case TILE_KIND_BOOL:
        return typed_scalar(tool, b, TILE_BOOL);
    case TILE_KIND_INT:
        return arg->flags & TILE_ARG_UNSIGNED && arg->as.integer < 0 ? typed_by_helper(tool, b, "uint64_t", "tile_uint")
                                                                     : typed_by_helper(tool, b, "int64_t", "tile_int");
    case TILE_KIND_FLOAT:
        return typed_by_helper(tool, b, "double", "tile_float");
    case TILE_KIND_STR:
        return typed_by_helper(tool, b, "const char *", "tile_str");
    case TILE_KIND_DTYPE:
        return typed_by_helper(tool, b, "tile_dtype", "tile_type");
    default:
        return untyped(b);
    }
}

static const tile_arg *arg_named(const tile_instance *instance, const char *name)
{
    for (size_t i = 0; i < instance->nargs; i++)
        if (strcmp(instance->args[i].name, name) == 0)
            return &instance->args[i];
    return NULL;
}

static bool same_text(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

/* The most exact binding that serves every instance: none, a typed one, or a tile_arg. */
static struct binding bind(struct tool *tool, const char *prefix, const struct instances *instances,
                           const tile_kernel *kernel, const tile_arg *first)
{
    const tile_param *param = kernel_param_named(kernel, first->name);
    /* The suffix keeps clear of keywords, macros and the function's other names. */
    struct binding plain = { .name = first->name,
                             .variable = tool_format(tool, "%s_", c_identifier(tool, first->name)) };
    struct binding binding = typed(tool, prefix, plain, param, first);
    bool is_folded = first->kind == TILE_KIND_NONE || first->kind == TILE_KIND_STR || first->kind == TILE_KIND_ENUM ||
                     first->kind == TILE_KIND_FUNCTION;
    const char *constant = !param || param->is_constant || is_folded ? c_constant(tool, first) : NULL;
    binding.positional = true;
    for (size_t i = 0; i < instances->count; i++) {
        if (instances->items[i].kernel != kernel)
            continue;
        const tile_arg *arg = arg_named(&instances->items[i], first->name);
        if (!arg)
            return untyped(plain);
        if (!same_text(constant, c_constant(tool, arg)))
            constant = NULL;
        if (!same_text(binding.type, typed(tool, prefix, plain, param, arg).type))
            binding = untyped(binding);
    }
    return constant ? (struct binding){ .name = first->name, .expression = constant, .positional = true } : binding;
}

static const tile_arg *first_use(const struct instances *instances, const tile_kernel *kernel, const char *name)
{
    const tile_arg *arg = NULL;
    for (size_t i = 0; i < instances->count && !arg; i++)
        if (instances->items[i].kernel == kernel)
            arg = arg_named(&instances->items[i], name);
    return arg;
}

struct bindings c_bindings(struct tool *tool, const char *prefix, const struct instances *instances,
                           const tile_kernel *kernel)
{
    struct bindings bindings = { .items = TOOL_NEW(tool, struct binding) }; /* not NULL even if empty */
    const tile_param *param;
    bool positional = true;
    for (size_t i = 0; (param = tile_kernel_param(kernel, i)); i++) {
        const tile_arg *arg = first_use(instances, kernel, param->name);
        struct binding binding = arg ? bind(tool, prefix, instances, kernel, arg) : (struct binding){ 0 };
        positional = binding.positional &= positional;
        if (arg)
            TOOL_PUSH(tool, bindings.items, bindings.count, binding);
    }
    for (const tile_instance *at = instances->items; at < instances->items + instances->count; at++) {
        for (const tile_arg *arg = at->args;
             at->kernel == kernel && !tile_kernel_is_host(kernel) && arg < at->args + at->nargs; arg++) {
            if (kernel_param_named(kernel, arg->name) || arg != first_use(instances, kernel, arg->name))
                continue;
            struct binding hint = bind(tool, prefix, instances, kernel, arg);
            hint.positional = false;
            TOOL_PUSH(tool, bindings.items, bindings.count, hint);
        }
    }
    return bindings;
}
