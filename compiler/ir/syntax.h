/* What the printer and the reader of the IR's text must agree on. */
#ifndef TILE_IR_SYNTAX_H
#define TILE_IR_SYNTAX_H

#include "compiler/ir/ir.h"

/* Each ends with NULL. */
extern const char *const ir_rounding_names[], *const ir_order_names[], *const ir_scope_names[],
                                                                           *const ir_atomic_names[];

enum ir_field_kind {
    FIELD_BOOL,
    FIELD_FLAG,
    FIELD_NUMBER,
    FIELD_WIDE,
    FIELD_BITS,
    FIELD_CHOICE,
    FIELD_MAP,
    FIELD_SHAPE
};

/* An attribute that is spelt `name` or `name=value`, and is left out if it is zero. */
struct ir_field {
    const char *name; /* NULL ends a list */
    enum ir_field_kind kind;
    size_t offset;
};

/* The words for the values of a FIELD_CHOICE. */
const char *const *ir_field_choices(const struct ir_field *field);
/* Of struct ir_kernel; of struct ir_gpu; and of the op's own union of attributes. */
extern const struct ir_field ir_kernel_fields[], ir_gpu_fields[];
const struct ir_field *ir_op_fields(const struct ir_op *op);

struct ir_type {
    enum dtype dtype;
    struct ir_shape shape;
};

/* The type that a constant has as that operand, unless its own follows it after a colon. Looks only at the op's results
 * and its operands before that one. */
struct ir_type ir_implied_type(const struct ir_op *op, int operand);

#endif
