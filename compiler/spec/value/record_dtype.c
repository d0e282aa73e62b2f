/* Structs as dtypes. */
#include "compiler/spec/builtins/builtin.h"
#include "compiler/spec/value/record.h"

#include <string.h>
#include <sys/param.h>

enum { MAX_STRUCT_BYTES = 1 << 16, MAX_STRUCT_DEPTH = 16 };

/* The struct type that elements of `type` are loaded as. */
struct known_record {
    const struct element_type *type;
    const struct record *record;
};

static const struct element_type *remember(struct spec *s, const struct element_type *type, const struct record *record)
{
    ARENA_PUSH(s->arena, s->records, s->record_count, ((struct known_record){ type, record }));
    return type;
}

static int nesting(const struct element_type *type)
{
    int depth = 0;
    for (int i = 0; i < type->field_count; i++) {
        int inner = nesting(type->fields[i].type) + 1;
        depth = inner > depth ? inner : depth;
    }
    return depth;
}

static const struct element_type *lay_out(struct spec *s, const struct record *record,
                                          const struct element_type *const *types)
{
    if (record->role == RECORD_COMPLEX && !(types[0]->kind == ELEMENT_SCALAR && element_complex(types[0]->dtype)->size))
        fail(s, "a complex number's parts cannot be %s", element_name(s->arena, types[0]));
    if (record->role == RECORD_COMPLEX)
        return element_complex(types[0]->dtype);
    struct element_field *fields = ARENA_ARRAY(s->arena, struct element_field, record->count);
    struct element_type *type = ARENA_NEW(s->arena, struct element_type);
    *type = (struct element_type){ .kind = record->role == RECORD_MASKED ? ELEMENT_MASKED : ELEMENT_STRUCT,
                                   .name = record->decl ? record->decl->name : NULL,
                                   .field_count = record->count,
                                   .fields = fields };
    for (int i = 0; i < record->count; i++) {
        charge(s, types[i]->size + 1);
        fields[i] =
            (struct element_field){ record->names[i], roundup(type->size, element_alignment(types[i])), types[i] };
        type->size = fields[i].offset + types[i]->size;
    }
    type->size = roundup(type->size, element_alignment(type));
    if (type->size > MAX_STRUCT_BYTES || !type->size || nesting(type) > MAX_STRUCT_DEPTH)
        fail(s, "as a dtype, %s must have from 1 to %d bytes, and nest at most %d deep", record_name(record),
             MAX_STRUCT_BYTES, MAX_STRUCT_DEPTH);
    return remember(s, type, record);
}

const struct element_type *record_dtype(struct spec *s, const struct record *record, const struct element_type *bare)
{
    const struct element_type **types = ARENA_ARRAY(s->arena, const struct element_type *, record->count);
    for (int i = 0; i < record->count; i++) {
        types[i] = record->types[i] ? record->types[i] : bare;
        if (!types[i])
            return NULL;
    }
    return lay_out(s, record, types);
}

/* Offsets play no part, so that a packed array can be read as a declared struct. */
static bool same_fields(const struct element_type *a, const struct element_type *b)
{
    if (!a->field_count || a->field_count != b->field_count)
        return element_equal(a, b);
    for (int i = 0; i < a->field_count; i++)
        if (strcmp(a->fields[i].name, b->fields[i].name) != 0 || !same_fields(a->fields[i].type, b->fields[i].type))
            return false;
    return true;
}

static bool has_field_names(const struct decl *decl, const struct element_type *type)
{
    if (!decl || decl->kind != DECL_STRUCT || decl->record.member_count != type->field_count)
        return false;
    for (int i = 0; i < type->field_count; i++)
        if (strcmp(decl->record.members[i].name, type->fields[i].name) != 0)
            return false;
    return type->field_count > 0;
}

static bool describes(const struct record *record, const struct element_type *type)
{
    if (!has_field_names(record->decl, type))
        return false;
    for (int i = 0; i < record->count; i++)
        if (record->types[i] && !same_fields(record->types[i], type->fields[i].type))
            return false;
    return true;
}

const struct element_type *adopt_dtype(struct spec *s, const struct record *record, const struct element_type *type)
{
    if (!describes(record, type))
        return NULL;
    struct element_type *named = arena_copy(s->arena, type, 1, sizeof *type);
    named->name = record_name(record);
    return remember(s, named, record);
}

struct candidates {
    const struct element_type *type;
    const struct record *named, *last;
    int count;
};

static void find_candidates(struct spec *s, const struct module *module, int depth, struct candidates *found)
{
    charge(s, module->decls.count / 8);
    for (int i = 0; i < module->decls.count; i++) {
        const struct decl *decl = decl_origin(module->decls.items[i]);
        if (decl && decl->kind == DECL_IMPORT && depth && decl->import.module != s->program->core)
            find_candidates(s, decl->import.module, depth - 1, found);
        if (!has_field_names(decl, found->type))
            continue;
        const struct record *record = decl_value(s, decl)->record;
        if (record == found->last || !describes(record, found->type))
            continue;
        found->last = record;
        found->count++;
        if (found->type->name && strcmp(found->type->name, decl->name) == 0)
            found->named = record;
    }
}

/* A host's struct is the one struct with its fields that the main file declares or imports, if there is one. */
static const struct record *infer_record(struct spec *s, const struct element_type *type)
{
    struct candidates found = { .type = type };
    find_candidates(s, s->program->main, 1, &found);
    if (found.named || found.count == 1)
        return found.named ? found.named : found.last;
    struct record *record = ARENA_NEW(s->arena, struct record);
    record->count = type->field_count;
    record->names = ARENA_ARRAY(s->arena, const char *, record->count);
    record->types = ARENA_ARRAY(s->arena, const struct element_type *, record->count);
    for (int i = 0; i < record->count; i++)
        name_field(s, record, i, type->fields[i].name);
    return record;
}

const struct record *record_of(struct spec *s, const struct element_type *type)
{
    if (type->kind != ELEMENT_STRUCT)
        return type->kind == ELEMENT_COMPLEX ? complex_record(s) : core_value(s, "_Masked")->record;
    charge(s, s->record_count / 8);
    for (int i = s->record_count - 1; i >= 0; i--)
        if (s->records[i].type == type)
            return s->records[i].record;
    const struct record *record = infer_record(s, type);
    remember(s, type, record);
    return record;
}

const struct element_type *as_dtype(struct spec *s, const struct value *value)
{
    if (value->kind == VALUE_STRUCT_TYPE)
        return value->record->role == RECORD_COMPLEX ? element_complex(DT_F32) : record_dtype(s, value->record, NULL);
    if (is_builtin(value, "int") || is_builtin(value, "float"))
        return element_scalar(is_builtin(value, "int") ? DT_I32 : DT_F32);
    return value->kind == VALUE_DTYPE ? value->dtype : NULL;
}

const struct element_type *element_of(struct spec *s, const struct value *value)
{
    if (value_is_numeric(value))
        return element_scalar(dtype_of(s, value));
    if (value->kind != VALUE_STRUCT || value->record->role == RECORD_NA)
        fail(s, "%s has no dtype", describe(s, value));
    const struct element_type **types = ARENA_ARRAY(s->arena, const struct element_type *, value->count);
    for (int i = 0; i < value->count; i++)
        types[i] = element_of(s, read_field(s, value, i));
    return lay_out(s, value->record, types);
}

static const struct value *build_at(struct spec *s, const struct element_type *type, int64_t offset, scalar_maker *make,
                                    void *context)
{
    if (type->kind == ELEMENT_SCALAR)
        return value_tile(s, make(s, context, type->dtype, offset));
    if (type->kind == ELEMENT_OPAQUE)
        return value_unusable(s, "its dtype, %s, cannot be computed on", element_name(s->arena, type));
    const struct record *record = record_of(s, type);
    const struct value **fields = value_items(s, record->count);
    for (int i = 0; i < record->count; i++)
        fields[i] = type->kind == ELEMENT_COMPLEX
                        ? build_at(s, element_scalar(type->dtype), offset + i * dtype_size(type->dtype), make, context)
                        : build_at(s, type->fields[i].type, offset + type->fields[i].offset, make, context);
    struct value *value = value_group(s, VALUE_STRUCT, fields, record->count);
    value->record = record;
    return value;
}

const struct value *build_element(struct spec *s, const struct element_type *type, scalar_maker *make, void *context)
{
    return build_at(s, type, 0, make, context);
}

static struct ir_value *make_zero(struct spec *s, void *unused, enum dtype dtype, int64_t offset)
{
    (void)unused, (void)offset;
    return ir_const(&s->b, dtype, NULL, 0);
}

const struct value *zero_element(struct spec *s, const struct element_type *type)
{
    require_usable(s, type);
    return build_element(s, type, make_zero, NULL);
}
