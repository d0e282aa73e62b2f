/* What the specializer is told about a launch's arguments, and how they reach the kernel.
 *
 * Run-time arguments fill 8-byte slots, in order; Constants take none.
 *   scalar  its bits in the low bytes; a complex number or a struct takes a slot for each scalar in it, in field order;
 *           an untyped float, or each part of an untyped complex number, takes two: as float32, then as float64
 *   array   its address, then each extent, then each stride in bytes
 *   list    the device address of a table that holds each array's slots in turn, then the number of arrays
 *   tuple   its items' slots */
#ifndef TILE_SPEC_SIGNATURE_H
#define TILE_SPEC_SIGNATURE_H

#include "compiler/ir/ir.h"

enum { MAX_RANK = 8, MAX_TILE_ELEMENTS = 1 << 20 };

enum element_kind {
    ELEMENT_SCALAR,
    ELEMENT_COMPLEX,
    ELEMENT_STRUCT,
    ELEMENT_MASKED, /* Masked[T]: a struct whose fields are `value` and `valid` */
    ELEMENT_OPAQUE, /* text, dates: may be passed, but not used */
};

struct element_field {
    const char *name;
    int64_t offset;
    const struct element_type *type;
};

struct element_type {
    enum element_kind kind;
    enum dtype dtype; /* of a scalar, or of each part of a complex number */
    int64_t size;
    const char *name; /* of a declared struct or an opaque type, else NULL */
    int field_count;
    const struct element_field *fields;
};

/* What holds at every launch of one instance. A slot whose `min` equals its `max` becomes a constant: that is how a
 * unit stride is stated. Elements are moved byte by byte unless the divisors of the address and of all strides show
 * that they are naturally aligned. */
struct array_facts {
    int rank;
    struct ir_facts address, extents[MAX_RANK], strides[MAX_RANK];
    int alias_class;   /* from 0; arrays of different classes share no byte that the kernel could write */
    bool self_overlap; /* two coordinates may name one address */
    bool read_only;
};

enum argument_kind {
    /* Constants. ARG_NONE also stands for an optional array that is absent. */
    ARG_NONE,
    ARG_BOOL,     /* `bits` is 0 or 1 */
    ARG_INT,      /* `bits` is an int64, or a uint64 if `is_unsigned` */
    ARG_FLOAT,    /* `bits` is a double */
    ARG_COMPLEX,  /* `bits` and `imaginary_bits` are doubles */
    ARG_TYPED,    /* such as int64(5): `element` is a scalar or complex type, and the bits are as in memory */
    ARG_STRING,   /* `text`, of `length` bytes */
    ARG_DTYPE,    /* `element` */
    ARG_ENUM,     /* `text` is an expression that gives the member in the module's scope, such as "Color.RED" */
    ARG_FUNCTION, /* `text` likewise, such as "relu" or "math.exp" */
    ARG_TUPLE,    /* `items`: Constants for a Constant parameter, otherwise run-time values */
    /* Run-time values. */
    ARG_SCALAR, /* `element` */
    ARG_ARRAY,  /* `element` and `array` */
    ARG_LIST,   /* `element` and `array` hold for every item */
};

struct argument {
    enum argument_kind kind;
    uint64_t bits, imaginary_bits;
    bool is_unsigned;
    bool is_untyped;  /* an ARG_SCALAR of float32 or complex64 that the user gave no dtype */
    const char *text; /* terminated */
    size_t length;
    const struct element_type *element;
    const struct array_facts *array;
    int item_count;
    const struct argument *items;
};

/* One argument for each parameter, with defaults filled in. */
struct signature {
    int count;
    const struct argument *arguments;
};

/* These two are static. `part` is float16, bfloat16, float32 or float64. */
const struct element_type *element_scalar(enum dtype dtype);
const struct element_type *element_complex(enum dtype part);
/* By layout and field names; a struct's own name plays no part. */
bool element_equal(const struct element_type *a, const struct element_type *b);
int64_t element_alignment(const struct element_type *type);
/* As source spells it, or a list of fields for a struct with no name. */
const char *element_name(struct arena *arena, const struct element_type *type);

int argument_slot_count(const struct argument *argument);
int signature_slot_count(const struct signature *signature);

#endif
