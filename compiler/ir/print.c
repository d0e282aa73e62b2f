/* A constant has no line of its own: it is spelt out wherever it is used. */
#include "compiler/ir/print.h"

#include "compiler/ir/fold.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { INDENT = 4, MAX_INDENTED_DEPTH = 32, MAX_TABLE_ELEMENTS = 64, DOUBLE_DIGITS = 17 };

static const char *const rounding_names[] = { "nearest", "toward_zero", "down", "up", "away", "approx", "full" };
static const char *const order_names[] = { "weak", "relaxed", "acquire", "release", "acq_rel" };
static const char *const scope_names[] = { "none", "block", "device", "system" };
static const char *const atomic_names[] = { "add", "min", "max", "and", "or", "xor", "xchg", "cas" };

static void print_float(struct text *text, enum dtype dtype, uint64_t bits)
{
    double value = fold_to_double(dtype, bits);
    if (isnan(value) || (fabs(value) < 1e15 && value == trunc(value))) {
        text_printf(text, "%.1f", value);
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

static void print_value(struct text *text, const char *prefix, const struct ir_value *value)
{
    text_add(text, prefix);
    if (ir_defined_by(value, IR_CONST))
        print_number(text, value->dtype, value->op->as.bits);
    else
        text_printf(text, "%%%d", value->id);
}

static void print_values(struct text *text, const char *prefix, struct ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++)
        print_value(text, i ? ", " : prefix, values[i]);
}

static void print_definitions(struct text *text, struct ir_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        text_printf(text, "%s%%%d: ", i ? ", " : "", values[i]->id);
        ir_print_type(text, values[i]->dtype, &values[i]->shape);
    }
}

static void print_flag(struct text *text, bool set, const char *name)
{
    if (set)
        text_printf(text, " %s", name);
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

static void print_arith(struct text *text, const struct ir_arith *arith)
{
    if (arith->rounding != ROUND_NEAREST)
        text_printf(text, " round=%s", rounding_names[arith->rounding]);
    print_flag(text, arith->flush_to_zero, "flush_to_zero");
    print_flag(text, arith->propagate_nan, "propagate_nan");
    print_flag(text, arith->unfused, "unfused");
    print_flag(text, arith->no_wrap, "no_wrap");
    print_flag(text, arith->plain, "plain");
}

static void print_table(struct text *text, const struct ir_op *op)
{
    int64_t size = ir_shape_size(&op->results[0]->shape);
    for (int i = 0; i < size && i < MAX_TABLE_ELEMENTS; i++) {
        text_add(text, i ? ", " : " ");
        print_number(text, op->results[0]->dtype, ir_table_element(op, i));
    }
    text_add(text, size > MAX_TABLE_ELEMENTS ? ", ..." : "");
}

static void print_attributes(struct text *text, const struct ir_op *op)
{
    switch (op->code) {
    case IR_CONST:
        print_value(text, " ", op->results[0]);
        break;
    case IR_TABLE:
        print_table(text, op);
        break;
    case IR_IOTA:
    case IR_BID:
    case IR_NUM_BLOCKS:
    case IR_HEADER:
        text_printf(text, " axis=%d", op->as.axis);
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
        print_flag(text, op->as.fold.reverse, "reverse");
        break;
    case IR_MMA:
        print_flag(text, op->as.fast_accumulate, "fast_accumulate");
        break;
    default:
        if (ir_op_class(op) == IR_ELEMENTWISE)
            print_arith(text, &op->as.arith);
    }
}

static void print_view(struct text *text, const struct ir_op *op)
{
    const struct ir_view *view = &op->as.view;
    if (view->name)
        text_printf(text, " %s", view->name);
    print_value(text, " at ", op->operands[0]);
    print_values(text, " extents ", op->operands + 1, view->rank);
    print_values(text, " strides ", op->operands + 1 + view->rank, view->rank);
    text_printf(text, " regions=0x%" PRIx64, view->regions);
    print_flag(text, view->self_overlap, "self_overlap");
}

static void print_access(struct text *text, const struct ir_op *op)
{
    const struct ir_access *access = &op->as.access;
    print_flag(text, op->code == IR_ATOMIC, atomic_names[access->atomic]);
    print_value(text, " ", op->operands[ACCESS_VIEW]);
    text_add(text, "[");
    for (int axis = 0; axis < op->noperands - ACCESS_FIRST_INDEX; axis++) {
        print_value(text, axis ? ", " : "", op->operands[ACCESS_FIRST_INDEX + axis]);
        if (access->along[axis] >= 0)
            text_printf(text, " + axis%d", access->along[axis]);
        print_flag(text, !((access->checked >> axis) & 1), "unchecked");
    }
    text_add(text, op->nresults || !access->shape.rank ? "]" : "] shape=");
    if (!op->nresults)
        print_shape(text, &access->shape);
    int64_t always = 0;
    if (!ir_const_int(op->operands[ACCESS_MASK], &always) || !always)
        print_value(text, " mask=", op->operands[ACCESS_MASK]);
    print_value(text, op->code == IR_LOAD ? " padding=" : " value=", op->operands[ACCESS_VALUE]);
    if (op->code == IR_ATOMIC)
        print_value(text, " expected=", op->operands[ACCESS_EXPECTED]);
    if (access->order != ORDER_WEAK)
        text_printf(text, " %s scope=%s", order_names[access->order], scope_names[access->scope]);
    print_flag(text, access->forbid_tma, "forbid_tma");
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
        print_values(text, " ", op->operands, op->noperands);
        if (op->nresults)
            print_attributes(text, op);
    }
}

static void indent(struct text *text, int depth)
{
    text_printf(text, "%*s", INDENT * (depth < MAX_INDENTED_DEPTH ? depth : MAX_INDENTED_DEPTH), "");
}

static void print_header(struct text *text, const struct ir_kernel *kernel)
{
    const struct {
        const char *name;
        int64_t value;
    } settings[] = {
        { "slots", kernel->slot_count },
        { "num_warps", kernel->hints.num_warps },
        { "num_stages", kernel->hints.num_stages },
        { "num_ctas", kernel->hints.num_ctas },
        { "occupancy", kernel->hints.occupancy },
        { "workspace_bytes", kernel->workspace_bytes },
    };
    text_printf(text, "kernel %s", kernel->name);
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (settings[i].value)
            text_printf(text, " %s=%" PRId64, settings[i].name, settings[i].value);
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
