/* Structs: their types, their values, and their layout in memory. */
#ifndef TILE_SPEC_VALUE_RECORD_H
#define TILE_SPEC_VALUE_RECORD_H

#include "compiler/spec/eval/eval.h"

const struct record *declare_record(struct spec *s, const struct decl *decl);
void name_field(struct spec *s, struct record *record, int field, const char *name);
const struct record *complex_record(struct spec *s);
const char *record_name(const struct record *record);
/* -1 if there is none. */
int record_field(const struct record *record, const char *name);
int require_field(struct spec *s, const struct record *record, const char *name);
/* Whether values of the two can meet. */
bool records_agree(const struct record *a, const struct record *b);
/* NULL unless `value` is a struct with that method. */
const struct value *find_method(const struct value *value, const char *name);
/* That of `value op= ...`, likewise. */
const struct value *find_in_place_method(const struct value *value, enum ast_operator op);
/* Calls a struct's method for an operator, or gives NULL if there is none. `b` is NULL for a unary one. */
const struct value *call_operator_method(struct spec *s, enum ast_operator op, const struct value *a,
                                         const struct value *b);

/* Casts typed fields, and gives the parts of a complex number or a masked value one shape. */
const struct value *make_struct(struct spec *s, const struct record *record, const struct value *const *fields);
/* Calls __post_init__ on a struct that the program has just made, and gives the struct. */
const struct value *finish_struct(struct spec *s, const struct value *value);
const struct value *make_complex(struct spec *s, const struct value *real, const struct value *imaginary);
const struct value *read_field(struct spec *s, const struct value *object, int field);

/* The dtype of a struct type, whose bare fields take `bare`. NULL if it has some and that is NULL. */
const struct element_type *record_dtype(struct spec *s, const struct record *record, const struct element_type *bare);
/* `type` as the struct `record`; NULL unless its fields have the same names, and the same types where declared. */
const struct element_type *adopt_dtype(struct spec *s, const struct record *record, const struct element_type *type);
/* The dtype that `value` names, or NULL. */
const struct element_type *as_dtype(struct spec *s, const struct value *value);
/* The dtype of a number, a tile or a struct of them. */
const struct element_type *element_of(struct spec *s, const struct value *value);
const struct record *record_of(struct spec *s, const struct element_type *type);

/* A value of `type` whose scalars come from `make`, which is told where each lies in an element. */
typedef struct ir_value *scalar_maker(struct spec *s, void *context, enum dtype dtype, int64_t offset);
const struct value *build_element(struct spec *s, const struct element_type *type, scalar_maker *make, void *context);
const struct value *zero_element(struct spec *s, const struct element_type *type);

#endif
