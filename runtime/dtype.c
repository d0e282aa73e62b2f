#include "runtime/dtype.h"

#include <sys/param.h>

_Static_assert(TILE_BOOL + DT_F16 == TILE_FLOAT16 && TILE_BOOL + DT_E8M0 == TILE_COMPLEX32 &&
                   DTYPE_COUNT - 1 - DT_E8M0 == LAST_BUILTIN_DTYPE - TILE_FLOAT8_E8M0FNU,
               "the scalar dtypes are numbered alike, on either side of the complex ones");

enum { LOWEST_ADDRESS = 4096, MAX_STRUCT_FIELDS = 4096 };

static const struct {
    const char *name;
    enum dtype part;
} complexes[] = {
    { "complex32", DT_F16 }, { "bcomplex32", DT_BF16 }, { "complex64", DT_F32 }, { "complex128", DT_F64 }
};

const struct element_type *dtype_element(tile_dtype dtype)
{
    if (dtype < TILE_COMPLEX32)
        return element_scalar((enum dtype)(dtype - TILE_BOOL));
    if (dtype > TILE_COMPLEX128)
        return element_scalar((enum dtype)(DT_E8M0 + dtype - TILE_FLOAT8_E8M0FNU));
    return element_complex(complexes[dtype - TILE_COMPLEX32].part);
}

tile_dtype dtype_builtin(const struct element_type *element)
{
    if (element->kind == ELEMENT_SCALAR)
        return dtype_from_scalar(element->dtype);
    for (size_t i = 0; element->kind == ELEMENT_COMPLEX && i < COUNT_OF(complexes); i++)
        if (complexes[i].part == element->dtype)
            return TILE_COMPLEX32 + i;
    return 0;
}

tile_dtype dtype_from_element(struct arena *arena, const struct element_type *element)
{
    if (dtype_builtin(element))
        return dtype_builtin(element);
    tile_field *fields = ARENA_ARRAY(arena, tile_field, element->field_count);
    for (int i = 0; i < element->field_count; i++) {
        const struct element_field *field = &element->fields[i];
        fields[i] = (tile_field){ arena_string(arena, field->name, strlen(field->name)),
                                  dtype_from_element(arena, field->type), field->offset };
    }
    const char *name = element->kind == ELEMENT_MASKED ? MASKED_NAME : element->name;
    tile_struct *layout = ARENA_NEW(arena, tile_struct);
    *layout = (tile_struct){ name ? arena_string(arena, name, strlen(name)) : NULL, element->size, element->field_count,
                             fields };
    return tile_struct_dtype(layout);
}

void element_classify(struct element_type *element)
{
    const struct element_field *fields = element->fields;
    bool masked = element->name && strcmp(element->name, MASKED_NAME) == 0 && element->field_count == 2 &&
                  strcmp(fields[0].name, "value") == 0 && strcmp(fields[1].name, "valid") == 0 &&
                  dtype_builtin(fields[1].type) == TILE_BOOL;
    element->kind = masked ? ELEMENT_MASKED : element->field_count ? ELEMENT_STRUCT : ELEMENT_OPAQUE;
}

static const char *nested_problem(tile_dtype dtype, int depth, size_t *fields_left)
{
    const tile_struct *layout = tile_dtype_struct(dtype);
    if (!layout)
        return dtype_is_builtin(dtype) ? NULL : "has no valid dtype";
    if (depth == MAX_STRUCT_DEPTH || layout->nfields > *fields_left)
        return "has a struct dtype with more than 4096 fields or 16 levels";
    *fields_left -= layout->nfields;
    if (layout->size > MAX_STRUCT_BYTES || (layout->nfields && !layout->fields))
        return "has a struct dtype that is larger than 16 MiB or lacks its fields";
    for (size_t i = 0; i < layout->nfields; i++) {
        const tile_field *field = &layout->fields[i];
        const char *problem = nested_problem(field->dtype, depth + 1, fields_left);
        if (problem)
            return problem;
        if (!field->name || field->offset > layout->size ||
            tile_dtype_size(field->dtype) > layout->size - field->offset)
            return "has a struct dtype with a field that lacks a name or lies outside the struct";
    }
    return NULL;
}

const char *dtype_problem(tile_dtype dtype)
{
    size_t fields_left = MAX_STRUCT_FIELDS;
    return nested_problem(dtype, 0, &fields_left);
}

int64_t dtype_alignment(tile_dtype dtype)
{
    const tile_struct *layout = tile_dtype_struct(dtype);
    if (!layout)
        return dtype_size(dtype_element(dtype)->dtype);
    int64_t alignment = 1;
    for (size_t i = 0; i < layout->nfields; i++) {
        int64_t field = dtype_alignment(layout->fields[i].dtype);
        alignment = MAX(field, alignment);
    }
    return alignment;
}

const tile_struct *tile_dtype_struct(tile_dtype dtype)
{
    return dtype >= LOWEST_ADDRESS ? (const tile_struct *)dtype : NULL;
}

size_t tile_dtype_size(tile_dtype dtype)
{
    if (dtype_is_builtin(dtype))
        return dtype_element(dtype)->size;
    return tile_dtype_struct(dtype) ? tile_dtype_struct(dtype)->size : 0;
}

const char *tile_dtype_name(tile_dtype dtype)
{
    const tile_struct *layout = tile_dtype_struct(dtype);
    if (layout)
        return layout->name ? layout->name : "struct";
    if (!dtype_is_builtin(dtype))
        return NULL;
    const struct element_type *element = dtype_element(dtype);
    return element->kind == ELEMENT_SCALAR ? dtype_name(element->dtype) : complexes[dtype - TILE_COMPLEX32].name;
}

tile_dtype tile_dtype_from_name(const char *name)
{
    for (tile_dtype dtype = TILE_BOOL; name && dtype_is_builtin(dtype); dtype++)
        if (strcmp(name, tile_dtype_name(dtype)) == 0)
            return dtype;
    return 0;
}

tile_dtype tile_dtype_from_dlpack(int code, int bits, int lanes)
{
    return dtype_from_dlpack(code, bits, lanes);
}

bool dtype_equal(tile_dtype a, tile_dtype b)
{
    const tile_struct *x = tile_dtype_struct(a), *y = tile_dtype_struct(b);
    if (!x || !y || x->size != y->size || x->nfields != y->nfields)
        return a == b;
    for (size_t i = 0; i < x->nfields; i++)
        if (x->fields[i].offset != y->fields[i].offset || strcmp(x->fields[i].name, y->fields[i].name) != 0 ||
            !dtype_equal(x->fields[i].dtype, y->fields[i].dtype))
            return false;
    return true;
}
