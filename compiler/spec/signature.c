#include "compiler/spec/signature.h"

#include "base/text.h"

#include <string.h>

#define AS_ELEMENT(id, text, class, bytes, ...) { .kind = ELEMENT_SCALAR, .dtype = DT_##id, .size = (bytes) },
static const struct element_type scalars[] = { DTYPES(AS_ELEMENT) };

static const struct element_type complexes[DTYPE_COUNT] = {
    [DT_F16] = { .kind = ELEMENT_COMPLEX, .dtype = DT_F16, .size = 4 },
    [DT_BF16] = { .kind = ELEMENT_COMPLEX, .dtype = DT_BF16, .size = 4 },
    [DT_F32] = { .kind = ELEMENT_COMPLEX, .dtype = DT_F32, .size = 8 },
    [DT_F64] = { .kind = ELEMENT_COMPLEX, .dtype = DT_F64, .size = 16 },
};

const struct element_type *element_scalar(enum dtype dtype)
{
    return &scalars[dtype];
}

const struct element_type *element_complex(enum dtype part)
{
    return &complexes[part];
}

bool element_equal(const struct element_type *a, const struct element_type *b)
{
    if (a->kind != b->kind || a->size != b->size)
        return false;
    if (a->kind == ELEMENT_SCALAR || a->kind == ELEMENT_COMPLEX)
        return a->dtype == b->dtype;
    if (a->kind == ELEMENT_OPAQUE)
        return a->name && b->name ? strcmp(a->name, b->name) == 0 : a->name == b->name;
    if (a->field_count != b->field_count)
        return false;
    for (int i = 0; i < a->field_count; i++) {
        const struct element_field *x = &a->fields[i], *y = &b->fields[i];
        if (x->offset != y->offset || strcmp(x->name, y->name) != 0 || !element_equal(x->type, y->type))
            return false;
    }
    return true;
}

int64_t element_alignment(const struct element_type *type)
{
    if (type->kind == ELEMENT_SCALAR || type->kind == ELEMENT_COMPLEX)
        return dtype_size(type->dtype);
    int64_t alignment = 1;
    for (int i = 0; i < type->field_count; i++) {
        int64_t field = element_alignment(type->fields[i].type);
        alignment = field > alignment ? field : alignment;
    }
    return alignment;
}

const char *element_name(struct arena *arena, const struct element_type *type)
{
    if (type->kind == ELEMENT_SCALAR)
        return dtype_name(type->dtype);
    if (type->kind == ELEMENT_COMPLEX)
        return arena_printf(arena, "%scomplex%d", type->dtype == DT_BF16 ? "b" : "", 16 * dtype_size(type->dtype));
    if (type->kind == ELEMENT_MASKED)
        return arena_printf(arena, "Masked[%s]", element_name(arena, type->fields[0].type));
    if (type->name)
        return type->name;
    if (type->kind == ELEMENT_OPAQUE)
        return "opaque";
    struct text text = { .arena = arena };
    text_add(&text, "{");
    for (int i = 0; i < type->field_count; i++)
        text_printf(&text, "%s%s: %s", i ? ", " : "", type->fields[i].name, element_name(arena, type->fields[i].type));
    text_add(&text, "}");
    return text_string(&text);
}

static int scalar_count(const struct element_type *type)
{
    int count = type->kind == ELEMENT_SCALAR ? 1 : type->kind == ELEMENT_COMPLEX ? 2 : 0;
    for (int i = 0; i < type->field_count; i++)
        count += scalar_count(type->fields[i].type);
    return count;
}

int argument_slot_count(const struct argument *argument)
{
    if (argument->kind == ARG_SCALAR)
        return scalar_count(argument->element) * (argument->is_untyped ? 2 : 1);
    if (argument->kind == ARG_ARRAY)
        return 1 + 2 * argument->array->rank;
    if (argument->kind == ARG_LIST)
        return 2;
    int count = 0;
    for (int i = 0; argument->kind == ARG_TUPLE && i < argument->item_count; i++)
        count += argument_slot_count(&argument->items[i]);
    return count;
}

int signature_slot_count(const struct signature *signature)
{
    int count = 0;
    for (int i = 0; i < signature->count; i++)
        count += argument_slot_count(&signature->arguments[i]);
    return count;
}
