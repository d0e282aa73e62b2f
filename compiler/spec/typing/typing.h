/* Promotion, broadcasting, casts and operators. */
#ifndef TILE_SPEC_TYPING_TYPING_H
#define TILE_SPEC_TYPING_TYPING_H

#include "compiler/spec/eval/eval.h"

/* tfloat32, fp8 and fp4, which have no arithmetic. */
bool dtype_is_restricted(enum dtype dtype);
/* What math and sums on this dtype are computed in. */
enum dtype dtype_widened(enum dtype dtype);
enum dtype dtype_unsigned_of_size(int64_t size);
enum dtype default_float(const struct spec *s);

/* Fails unless `value` is numeric. `user` names the operator or builtin in messages. */
void require_numeric(struct spec *s, const struct value *value, const char *user);
void require_arithmetic(struct spec *s, enum dtype dtype, const char *user);
/* The dtype of a tile, or the one that a loose constant takes by default. */
enum dtype dtype_of(struct spec *s, const struct value *value);
/* Whether two numbers, of which at least one is a tile, have a common dtype. */
bool can_promote(struct spec *s, const struct value *a, const struct value *b);
enum dtype promote(struct spec *s, const struct value *a, const struct value *b, const char *user);
/* What to compute in for a result of `dtype`: a wider float, if `operand` is a constant outside its normal range. */
enum dtype dtype_reaching(enum dtype dtype, const struct value *operand);
/* Casts a numeric value. A loose integer must fit. */
struct ir_value *convert(struct spec *s, const struct value *value, enum dtype dtype);
struct ir_value *tile_of(struct spec *s, const struct value *value);

/* Fails past the limits on rank and size. */
void check_shape(struct spec *s, const struct ir_shape *shape);
struct ir_shape broadcast_shapes(struct spec *s, const struct ir_shape *a, const struct ir_shape *b);
/* The shape that all the tiles in `value` broadcast to. */
struct ir_shape shape_of(struct spec *s, const struct value *value);
/* `what` names the value in messages. */
const struct value *broadcast_value(struct spec *s, const struct value *value, const struct ir_shape *shape,
                                    const char *what);
/* An element-wise op on operands that are broadcast together first. */
struct ir_value *elementwise(struct spec *s, enum ir_opcode code, struct ir_value *const *operands, int count,
                             const struct ir_arith *arith);
struct ir_value *negation(struct spec *s, struct ir_value *truth);
struct ir_value *exact_binary(struct spec *s, enum ir_opcode code, struct ir_value *x, struct ir_value *y);
struct ir_value *bitcast(struct spec *s, struct ir_value *x, enum dtype dtype);
/* A math function of operands of one float dtype, which the result has too. */
struct ir_value *math_function(struct spec *s, struct ir_value *const *operands, struct ir_arith arith);

bool casts_implicitly(struct spec *s, const struct value *value, enum dtype dtype);
const struct value *implicit_cast(struct spec *s, const struct value *value, const struct element_type *type,
                                  const char *what);
const struct value *explicit_cast(struct spec *s, const struct value *value, const struct element_type *type,
                                  enum ir_rounding rounding);
/* Fails for a dtype that nothing can be computed on. */
void require_usable(struct spec *s, const struct element_type *type);

double loose_double(struct spec *s, const struct value *value);
struct bigint loose_integer(struct spec *s, const struct value *value);
const struct value *loose_binary(struct spec *s, enum ast_operator op, const struct value *a, const struct value *b);

/* `arith` holds the rounding and flushing that a builtin asks for, and may be NULL. */
const struct value *apply_arithmetic(struct spec *s, enum ast_operator op, const struct value *a, const struct value *b,
                                     const struct ir_arith *arith);
const struct value *apply_binary(struct spec *s, enum ast_operator op, const struct value *a, const struct value *b);
const struct value *apply_comparison(struct spec *s, enum ast_operator op, const struct value *a,
                                     const struct value *b);
const struct value *apply_unary(struct spec *s, enum ast_operator op, const struct value *x);
/* Fails if `arith` asks for what the dtype lacks. */
void check_controls(struct spec *s, const struct ir_arith *arith, enum dtype dtype);

#endif
