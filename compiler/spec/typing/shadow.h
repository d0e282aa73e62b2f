/* Shadow values: what a run-time number knows beyond its tile, and how operations pass that on.
 *
 * A float that the user gave no dtype is *untyped*. It is a float32 tile, so it promotes as one, and its shadow is the
 * same computation in float64, which is what a float64 operand meets. An integer's shadow says where its arithmetic
 * has overflowed. Whichever of the two tiles nothing reads is dead code. */
#ifndef TILE_SPEC_TYPING_SHADOW_H
#define TILE_SPEC_TYPING_SHADOW_H

#include "compiler/spec/state.h"

#define DTYPE_BIT(dtype) (1U << (dtype))

static inline bool value_is_untyped(const struct value *value)
{
    return value->kind == VALUE_TILE && value->shadow && value->tile->dtype == DT_F32;
}

static inline bool value_is_typed_float(const struct value *value)
{
    return value->kind == VALUE_TILE && !value->shadow && dtype_is_float(value->tile->dtype);
}

const struct value *value_untyped(struct spec *s, struct ir_value *f32, struct ir_value *f64, bool is_scalar_work);
/* A loose number, an integer or an untyped float, as the float that it would be in arithmetic with those. */
const struct value *as_untyped(struct spec *s, const struct value *value);
/* Whether a number can be had in float64 with no work on each element of a tile. */
bool is_cheap_in_float64(const struct spec *s, const struct value *value);
/* A number, in float64 if it has no dtype and that is cheap. */
struct ir_value *shown_tile(struct spec *s, const struct value *value);

/* A bit for each dtype that a number casts to implicitly. */
unsigned implicit_dtypes(struct spec *s, const struct value *value);
/* The tile `value`, which also casts implicitly to those of `dtypes` that are of its category. */
const struct value *narrowing_to(struct spec *s, const struct value *value, unsigned dtypes);

/* `value`, with each number in it replaced. */
typedef const struct value *number_mapper(struct spec *s, const struct value *number);
const struct value *map_numbers(struct spec *s, const struct value *value, number_mapper *mapper);
/* `value`, with nothing but their tiles in its numbers. */
const struct value *without_shadows(struct spec *s, const struct value *value);

enum operation_kind {
    OPERATION_COMPUTES, /* on each element */
    OPERATION_SCALES,   /* likewise, and from operands that float32 holds it gives what float64 would round to */
    OPERATION_ROUNDS,   /* likewise, in a way that the user chose, so its result has a dtype */
    OPERATION_MOVES,    /* only places elements, of any dtype */
    OPERATION_FOLDS,    /* combines elements */
    OPERATION_CALLS,    /* a function that gives its real or complex result a dtype by its operands' */
};

/* `operands` is a tuple of numbers, or of tuples of them. */
typedef const struct value *operation(struct spec *s, const struct value *operands, const void *context);
/* Runs it, then again for the result's shadow if that needs one. */
const struct value *run_operation(struct spec *s, enum operation_kind kind, operation *run,
                                  const struct value *operands, const void *context);

#endif
