#include "runtime/module/value.h"

#include "runtime/dtype.h"

static tile_arg typed_to_arg(const struct argument *value)
{
    unsigned char bytes[16] = { 0 };
    size_t part = dtype_size(value->element->dtype);
    memcpy(bytes, &value->bits, part);
    memcpy(bytes + part, &value->imaginary_bits, part);
    return tile_scalar(dtype_builtin(value->element), bytes);
}

static tile_arg text_to_arg(struct arena *arena, tile_kind kind, const char *text, size_t length)
{
    tile_arg arg = tile_arg_of_kind(kind);
    arg.as.text.chars = arena_string(arena, text, length);
    arg.as.text.length = length;
    return arg;
}

static tile_arg tuple_to_arg(struct arena *arena, const struct argument *value)
{
    tile_arg *items = ARENA_ARRAY(arena, tile_arg, value->item_count);
    for (int i = 0; i < value->item_count; i++)
        items[i] = value_to_arg(arena, &value->items[i]);
    return tile_tuple(items, value->item_count);
}

tile_arg value_to_arg(struct arena *arena, const struct argument *value)
{
    double parts[2];
    memcpy(&parts[0], &value->bits, sizeof *parts);
    memcpy(&parts[1], &value->imaginary_bits, sizeof *parts);
    switch (value->kind) {
    case ARG_BOOL:
        return tile_bool(value->bits != 0);
    case ARG_INT:
        return value->is_unsigned ? tile_uint(value->bits) : tile_int((int64_t)value->bits);
    case ARG_FLOAT:
        return tile_float(parts[0]);
    case ARG_COMPLEX:
        return tile_complex(parts[0], parts[1]);
    case ARG_TYPED:
        return typed_to_arg(value);
    case ARG_STRING:
        return text_to_arg(arena, TILE_KIND_STR, value->text, value->length);
    case ARG_ENUM:
        return text_to_arg(arena, TILE_KIND_ENUM, value->text, strlen(value->text));
    case ARG_FUNCTION:
        return text_to_arg(arena, TILE_KIND_FUNCTION, value->text, strlen(value->text));
    case ARG_DTYPE:
        return tile_type(dtype_from_element(arena, value->element));
    case ARG_TUPLE:
        return tuple_to_arg(arena, value);
    case ARG_SCALAR:
        return (tile_arg){ .kind = KIND_RESULT, .as.dtype = dtype_builtin(value->element) };
    case ARG_NONE:
    case ARG_ARRAY:
    case ARG_LIST:
        break;
    }
    return tile_none();
}
