/* A constant has no line of its own: it is spelt out wherever it is used. */
#include "compiler/ir/print.h"

#include "compiler/ir/fold.h"
#include "compiler/ir/syntax.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INDENT = 4, MAX_INDENTED_DEPTH = 32, DOUBLE_DIGITS = 17 };

static void print_float(struct text *text, enum dtype dtype, uint64_t bits)
{
    double value = fold_to_double(dtype, bits);
    if (fold_from_double(dtype, isnan(value) ? NAN : value) != bits) { /* as for a NaN with a payload */
        text_printf(text, "0x%" PRIx64, bits);
        return;
    }
    if (isnan(value) || (fabs(value) < 1e15 && value == trunc(value))) {
        text_printf(text, "%.1f", isnan(value) ? NAN : value);
        return;
    }
    char digits[32];
    for (int precision = 1; precision <= DOUBLE_DIGITS; precision++) {
        (void)snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (fold_from_double(dtype, strtod(digits, NULL)) == bits)
            break;
    }
    text_add(text, digits);
}

static void print_number(struct text *text, enum dtype dtype, uint64_t bits)
{
    if (dtype == DT_BOOL)
        text_add(text, bits ? "True" : "False");
    else if (dtype_is_float(dtype))
        print_float(text, dtype, bits);
    else if (dtype_is_signed(dtype))
        text_printf(text, "%" PRId64, fold_to_int(dtype, bits));
    else
        text_printf(text, "%" PRIu64, bits);
}

static void print_shape(struct text *text, const struct ir_shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        text_printf(text, "%s%d%s", axis ? ", " : "[", shape->dims[axis], axis == shape->rank - 1 ? "]" : "");
}

void ir_print_type(struct text *text, enum dtype dtype, const struct ir_shape *shape)
{
    text_add(text, dtype_name(dtype));
    print_shape(text, shape);
}

static void print_name(struct text *text, const struct ir_value *value)
{
    if (value->name)
        text_printf(text, "%%%s", value->name);
    else
        text_printf(text, "%%%d", value->id);
}

static void print_operand(struct text *text, const char *prefix, const struct ir_op *op, int index)
{
    const struct ir_value *value = op->operands[index];
    text_add(text, prefix);
    if (!ir_defined_by(value, IR_CONST)) {
        print_name(text, value);
        return;
    }
    struct ir_type implied = ir_implied_type(op, index);
    print_number(text, value->dtype, value->op->as.bits);
    if (implied.dtype != value->dtype || !ir_shape_equal(&implied.shape, &value->shape)) {
        text_add(text, ":");
        ir_print_type(text, value->dtype, &value->shape);
    }
}

static void print_operands(struct text *text, const char *prefix, const struct ir_op *op, int first, int count)
{
    for (int i = 0; i < count; i++)
        print_operand(text, i ? ", " : prefix, op, first + i);
}

static void print_map(struct text *text, const struct linear_map *map)
{
    text_add(text, "[");
    for (int i = 0; i < map->bits; i++)
        text_printf(text, "%s%" PRIu32, i ? "," : "", map->image[i]);
    text_add(text, "]");
}

static void print_definitions(struct text *text, struct ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        text_add(text, i ? ", " : "");
        print_name(text, values[i]);
        text_add(text, ": ");
        ir_print_type(text, values[i]->dtype, &values[i]->shape);
        if (values[i]->layout) {
            text_add(text, " in ");
            print_map(text, values[i]->layout);
        }
    }
}

static void print_flag(struct text *text, bool set, const char *name)
{
    if (set)
        text_printf(text, " %s", name);
}

/* Leaves out those that are zero, except the one named `always`. */
static void print_fields(struct text *text, const struct ir_field *field, const void *object, const char *always)
{
    for (; field->name; field++) {
        const void *place = (const char *)object + field->offset; /* maps and shapes start with an int too */
        int64_t value = field->kind == FIELD_BOOL   ? *(const bool *)place
                        : field->kind == FIELD_WIDE ? *(const int64_t *)place
                                                    : *(const int *)place;
        if (!value && strcmp(field->name, always) != 0)
            continue;
        text_printf(text, " %s%s", field->name, field->kind > FIELD_FLAG ? "=" : "");
        if (field->kind == FIELD_MAP)
            print_map(text, place);
        else if (field->kind == FIELD_SHAPE)
            print_shape(text, place);
        else if (field->kind == FIELD_CHOICE)
            text_add(text, ir_field_choices(field)[value]);
        else if (field->kind > FIELD_FLAG)
            text_printf(text, field->kind == FIELD_BITS ? "0x%" PRIx64 : "%" PRId64, value);
    }
}

static void print_facts(struct text *text, struct ir_facts facts)
{
    if (facts.min > INT64_MIN)
        text_printf(text, " min=%" PRId64, facts.min);
    if (facts.max < INT64_MAX)
        text_printf(text, " max=%" PRId64, facts.max);
    if (facts.divisor > 1)
        text_printf(text, " divisor=%" PRId64, facts.divisor);
}

static void print_table(struct text *text, const struct ir_op *op)
{
    int64_t size = ir_shape_size(&op->results[0]->shape);
    for (int i = 0; i < size; i++) {
        text_add(text, i ? ", " : " ");
        print_number(text, op->results[0]->dtype, ir_table_element(op, i));
    }
}

static void print_attributes(struct text *text, const struct ir_op *op)
{
    switch (op->code) {
    case IR_CONST:
        text_add(text, " ");
        print_number(text, op->results[0]->dtype, op->as.bits);
        break;
    case IR_TABLE:
        print_table(text, op);
        break;
    case IR_IOTA:
    case IR_BID:
    case IR_NUM_BLOCKS:
        text_printf(text, " axis=%d", op->as.axis);
        break;
    case IR_SCRATCH:
    case IR_HEADER:
        text_printf(text, " byte=%d", op->as.axis);
        break;
    case IR_PARAM:
        text_printf(text, " slot=%d", op->as.param.slot);
        if (dtype_is_integer(op->results[0]->dtype))
            print_facts(text, op->as.param.facts);
        break;
    case IR_ASSUME:
        print_facts(text, op->as.facts);
        break;
    case IR_PERMUTE:
        for (int axis = 0; axis < op->results[0]->shape.rank; axis++)
            text_printf(text, "%s%d", axis ? "," : " axes=", op->as.axes[axis]);
        break;
    case IR_REDUCE:
    case IR_SCAN:
        text_printf(text, " axis=%d", op->as.fold.axis);
        break;
    default:
        break;
    }
}

static void print_view(struct text *text, const struct ir_op *op)
{
    const struct ir_view *view = &op->as.view;
    if (view->name)
        text_printf(text, " %s", view->name);
    print_operand(text, " at ", op, 0);
    print_operands(text, " extents ", op, 1, view->rank);
    print_operands(text, " strides ", op, 1 + view->rank, view->rank);
    text_printf(text, " aliases=0x%" PRIx64, view->aliases);
}

static void print_access(struct text *text, const struct ir_op *op)
{
    const struct ir_access *access = &op->as.access;
    print_flag(text, op->code == IR_ATOMIC, ir_atomic_names[access->atomic]);
    print_operand(text, " ", op, ACCESS_VIEW);
    text_add(text, "[");
    for (int axis = 0; axis < op->noperands - ACCESS_FIRST_INDEX; axis++) {
        print_operand(text, axis ? ", " : "", op, ACCESS_FIRST_INDEX + axis);
        if (access->along[axis] >= 0)
            text_printf(text, " + axis%d", access->along[axis]);
        print_flag(text, !((access->checked >> axis) & 1), "unchecked");
    }
    text_add(text, op->nresults || !access->shape.rank ? "]" : "] shape=");
    if (!op->nresults)
        print_shape(text, &access->shape);
    int64_t always = 0;
    if (!ir_const_int(op->operands[ACCESS_MASK], &always) || !always)
        print_operand(text, " mask=", op, ACCESS_MASK);
    print_operand(text, ir_op_table[op->code].effects & FX_WRITE ? " value=" : " padding=", op, ACCESS_VALUE);
    if (op->code == IR_ATOMIC || !ir_defined_by(op->operands[ACCESS_EXPECTED], IR_CONST))
        print_operand(text, op->code == IR_ATOMIC ? " expected=" : " shared=", op, ACCESS_EXPECTED);
    print_flag(text, access->order != ORDER_WEAK, ir_order_names[access->order]);
}

/* The attribute without which the op would say too little. */
static const char *telling_field(const struct ir_op *op)
{
    if (op->code == IR_MMA_WAIT || op->code == IR_STORE_WAIT)
        return "count";
    return op->code == IR_BARRIER ? "among" : op->code == IR_FENCE ? "kind" : "";
}

void ir_print_op(struct text *text, const struct ir_op *op)
{
    print_definitions(text, op->results, op->nresults);
    text_add(text, op->nresults ? " = " : "");
    text_add(text, op->code == IR_MATH ? ir_math_table[op->as.arith.function].name : ir_op_table[op->code].text);
    /* The verifier prints malformed ops too. */
    if (op->code == IR_VIEW && op->noperands == 1 + 2 * op->as.view.rank) {
        print_view(text, op);
    } else if (ir_op_class(op) == IR_ACCESS && op->noperands >= ACCESS_FIRST_INDEX) {
        print_access(text, op);
    } else {
        print_operands(text, " ", op, 0, op->noperands);
        if (op->nresults)
            print_attributes(text, op);
    }
    print_fields(text, ir_op_fields(op), &op->as, "");
    print_fields(text, ir_gpu_fields, op->gpu, telling_field(op));
}

static void indent(struct text *text, int depth)
{
    text_printf(text, "%*s", INDENT * (depth < MAX_INDENTED_DEPTH ? depth : MAX_INDENTED_DEPTH), "");
}

static void print_header(struct text *text, const struct ir_kernel *kernel)
{
    text_printf(text, "kernel %s", kernel->name);
    print_fields(text, ir_kernel_fields, kernel, "");
    text_add(text, " {\n");
}

static void print_line(struct text *text, const struct ir_op *op, int depth)
{
    indent(text, depth);
    ir_print_op(text, op);
    if (op->nregions && op->regions[0]->nargs) {
        text_add(text, " with ");
        print_definitions(text, op->regions[0]->args, op->regions[0]->nargs);
    }
    text_add(text, op->nregions ? " {\n" : "\n");
}

void ir_print(struct text *text, const struct ir_kernel *kernel)
{
    print_header(text, kernel);
    int depth = 1;
    IR_WALK(op, kernel->body) {
        if (op->code != IR_CONST && (op->code != IR_YIELD || op->noperands))
            print_line(text, op, depth);
        depth += op->nregions > 0;
        if (op->code == IR_YIELD) {
            bool last = !op->block->owner || ir_op_ends_owner(op);
            if (last || op->noperands || op->block->owner->regions[1]->first->next) {
                indent(text, depth - 1);
                text_add(text, last ? "}\n" : "} else {\n");
            }
            depth -= last;
        }
    }
}
