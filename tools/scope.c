#include "tools/scope.h"

#include "tools/array.h"
#include "tools/words.h"

/* The name of the struct dtype that holds a value and whether it is valid. */
#define MASKED "Masked"

tile_arg scope_evaluate(struct scope *scope, const char *expression)
{
    int64_t integer;
    if (read_integer(expression, &integer))
        return tile_int(integer);
    tile_arg value;
    tool_check(scope->tool, tile_module_eval(scope->module, expression, &value, &scope->tool->err));
    return value;
}

bool scope_can_evaluate(struct scope *scope, const char *expression)
{
    tile_arg value;
    return tile_module_eval(scope->module, expression, &value, NULL) == TILE_OK;
}

int64_t scope_integer(struct scope *scope, const char *expression)
{
    tile_arg value = scope_evaluate(scope, expression);
    if (value.kind != TILE_KIND_INT || (value.flags & TILE_ARG_UNSIGNED && value.as.integer < 0))
        tool_fail(scope->tool, "'%s' is not an integer that fits int64", expression);
    return value.as.integer;
}

tile_dtype masked_dtype(struct tool *tool, const char *text)
{
    const char *name = strncmp(text, MASKED, strlen(MASKED)) == 0 ? inside(tool, text + strlen(MASKED), '[') : NULL;
    tile_dtype dtype = name ? tile_dtype_from_name(name) : 0;
    if (!dtype)
        return 0;
    size_t size = tile_dtype_size(dtype), alignment = dtype_part(dtype) ? size / 2 : size;
    tile_field *fields = tool_alloc(tool, 2, sizeof *fields);
    fields[0] = (tile_field){ "value", dtype, 0 };
    fields[1] = (tile_field){ "valid", TILE_BOOL, size };
    tile_struct *layout = TOOL_NEW(tool, tile_struct);
    *layout = (tile_struct){ MASKED, size + alignment, 2, fields };
    return tile_struct_dtype(layout);
}

tile_dtype scope_dtype(struct scope *scope, const char *name)
{
    tile_dtype dtype = tile_dtype_from_name(name);
    if (!dtype)
        dtype = masked_dtype(scope->tool, name);
    tile_arg value;
    if (!dtype && tile_module_eval(scope->module, name, &value, NULL) == TILE_OK && value.kind == TILE_KIND_DTYPE)
        return value.as.dtype;
    return dtype;
}

const char *dtype_text(struct tool *tool, tile_dtype dtype)
{
    const tile_struct *layout = tile_dtype_struct(dtype);
    if (layout && layout->nfields && strcmp(tile_dtype_name(dtype), MASKED) == 0)
        return tool_format(tool, MASKED "[%s]", dtype_text(tool, layout->fields[0].dtype));
    return dtype ? tile_dtype_name(dtype) : "None";
}
