/* `gather(a, i, mask=i < n)` is an unmasked access to a view that ends at n, and `mask=arange(N) < n` likewise cuts a
 * tile short. A code generator can test a whole tile against a bound at once, whereas it must evaluate a mask. */
#include "compiler/opt/facts.h"
#include "compiler/opt/index_bits.h"
#include "compiler/opt/passes.h"

#include <string.h>

/* A value, and where its elements lie in the access's tile. */
struct placed {
    struct ir_value *value;
    struct bit_map bits;
};

/* A few of this size can be added. */
#define LARGEST_TERM (INT64_C(1) << 61)

struct search {
    struct ir_builder b;
    const struct ir_facts *facts;
    struct ir_op *access;
    struct ir_value *extents[IR_MAX_RANK];
    int budget;
};

static struct placed operand_of(const struct placed *x, int index)
{
    const struct ir_op *op = x->value->op;
    struct placed operand = { op->operands[index], x->bits };
    if (opt_is_shape_op(op)) {
        struct bit_map step = bit_map_of(op);
        operand.bits = bit_map_then(&step, &x->bits);
    }
    return operand;
}

static struct placed origin(const struct search *s, struct placed x)
{
    for (int i = 0; i < OPT_SEARCH_BUDGET; i++) {
        const struct ir_op *op = x.value->op;
        if (!opt_is_shape_op(op) && !ir_defined_by(x.value, IR_ASSUME) && !facts_cast_keeps_value(op, s->facts))
            break;
        x = operand_of(&x, 0);
    }
    return x;
}

/* An iota takes the shape of each of its uses, so two of them may be the same. */
static bool same_elements(const struct placed *x, const struct placed *y)
{
    if (x->value != y->value && !(ir_defined_by(x->value, IR_IOTA) && ir_defined_by(y->value, IR_IOTA)))
        return false;
    uint32_t left = ir_spanned_bits(x->value);
    uint32_t right = ir_spanned_bits(y->value);
    for (; left && right; left &= left - 1, right &= right - 1)
        if (x->bits.to[__builtin_ctz(left)] != y->bits.to[__builtin_ctz(right)])
            return false;
    return !left && !right;
}

/* The view axis whose coordinate `x` is, or -1. */
static int axis_indexed_by(const struct search *s, const struct placed *x)
{
    for (int axis = 0; axis < s->access->noperands - ACCESS_FIRST_INDEX; axis++) {
        struct ir_value *index = s->access->operands[ACCESS_FIRST_INDEX + axis];
        struct placed source = origin(s, (struct placed){ index, bit_map_identity(&index->shape) });
        if (s->access->as.access.along[axis] < 0 && same_elements(x, &source))
            return axis;
    }
    return -1;
}

static bool is_checked(const struct search *s, int axis)
{
    return (s->access->as.access.checked >> axis) & 1;
}

static bool absorb_upper_bound(struct search *s, const struct placed *index, struct ir_value *limit, bool inclusive)
{
    int axis = axis_indexed_by(s, index);
    struct ir_facts facts = s->facts[limit->id];
    if (axis < 0 || ir_spanned_bits(limit) || !facts_are_exact(facts, limit->dtype) ||
        (inclusive && facts.max == INT64_MAX))
        return false;
    struct ir_value *extent = ir_view_extent(ir_access_view(s->access), axis);
    bool is_extent = !inclusive && origin(s, (struct placed){ .value = extent }).value == limit;
    bool checked = is_checked(s, axis);
    /* An unchecked index below zero strays from an array, but may be in order for raw memory. */
    if (!checked && s->facts[index->value->id].min < 0 && (!is_extent || ir_defined_by(extent, IR_CONST)))
        return false;
    if (!is_extent && !ir_spanned_bits(index->value))
        return false; /* a scalar mask is as cheap, and spares the view */
    if (!is_extent) {
        struct ir_builder *b = &s->b;
        limit = ir_cast(b, ir_unbroadcast(b, limit, NULL), DT_I64);
        limit = ir_binary(b, IR_MAX, ir_binary(b, IR_ADD, limit, ir_int(b, DT_I64, inclusive)), ir_int(b, DT_I64, 0));
        s->extents[axis] = checked ? ir_binary(b, IR_MIN, s->extents[axis], limit) : limit;
    } else if (s->extents[axis] != extent) {
        s->extents[axis] = ir_binary(&s->b, IR_MIN, s->extents[axis], extent);
    }
    s->access->as.access.checked |= 1U << axis;
    return true;
}

static bool is_small(const struct search *s, const struct ir_value *x)
{
    struct ir_facts facts = s->facts[x->id];
    return facts_are_exact(facts, x->dtype) && facts.min >= -LARGEST_TERM && facts.max <= LARGEST_TERM;
}

/* The view axis that runs along the tile axis whose positions `x` holds, or -1. */
static int axis_counted_by(const struct search *s, const struct placed *x)
{
    const struct ir_access *access = &s->access->as.access;
    for (int axis = 0; axis < s->access->noperands - ACCESS_FIRST_INDEX && ir_defined_by(x->value, IR_IOTA); axis++) {
        uint32_t own = ir_spanned_bits(x->value);
        uint32_t along = access->along[axis] < 0 ? 0 : ir_axis_bits(&access->shape, access->along[axis]);
        for (; own && along && x->bits.to[__builtin_ctz(own)] == __builtin_ctz(along); own &= own - 1)
            along &= along - 1;
        if (!own && !along)
            return axis;
    }
    return -1;
}

static struct ir_value *as_int64(struct search *s, struct ir_value *uniform)
{
    return ir_cast(&s->b, ir_unbroadcast(&s->b, uniform, NULL), DT_I64);
}

/* `position < limit`, where the position is an iota, perhaps with a scalar added. */
static bool absorb_length(struct search *s, struct placed position, struct ir_value *limit, bool inclusive)
{
    const struct ir_op *sum = ir_defined_by(position.value, IR_ADD);
    struct ir_value *offset = NULL;
    if (sum && sum->as.arith.no_wrap && facts_are_exact(s->facts[position.value->id], position.value->dtype)) {
        int counting = !ir_spanned_bits(sum->operands[0]);
        offset = sum->operands[!counting];
        position = origin(s, operand_of(&position, counting));
    }
    int axis = axis_counted_by(s, &position);
    if (axis < 0 || ir_spanned_bits(limit) || !facts_are_exact(s->facts[limit->id], limit->dtype) ||
        (offset && (ir_spanned_bits(offset) || !is_small(s, offset))))
        return false;
    struct ir_value *start = s->access->operands[ACCESS_FIRST_INDEX + axis];
    if (ir_spanned_bits(start) || !is_small(s, start))
        return false;
    struct ir_builder *b = &s->b;
    struct ir_value *end = as_int64(s, limit);
    if (!is_small(s, limit)) {
        end = ir_binary(b, IR_MAX, end, ir_int(b, DT_I64, -LARGEST_TERM * 3 / 2));
        end = ir_binary(b, IR_MIN, end, ir_int(b, DT_I64, LARGEST_TERM * 3 / 2));
    }
    start = as_int64(s, start);
    end = ir_binary(b, IR_ADD, end, offset ? ir_binary(b, IR_SUB, start, as_int64(s, offset)) : start);
    end = ir_binary(b, IR_MAX, ir_binary(b, IR_ADD, end, ir_int(b, DT_I64, inclusive)), ir_int(b, DT_I64, 0));
    s->extents[axis] = ir_binary(b, IR_MIN, s->extents[axis], end);
    s->access->as.access.checked |= 1U << axis;
    return true;
}

static bool absorb_comparison(struct search *s, const struct placed *test)
{
    const struct ir_op *op = test->value->op;
    if ((op->code != IR_LT && op->code != IR_LE) || !dtype_is_integer(op->operands[0]->dtype))
        return false;
    struct placed low = origin(s, operand_of(test, 0));
    struct placed high = origin(s, operand_of(test, 1));
    struct ir_facts floor = s->facts[low.value->id];
    int axis = axis_indexed_by(s, &high);
    if (axis >= 0 && is_checked(s, axis) && facts_are_exact(floor, low.value->dtype) && floor.max < (op->code == IR_LE))
        return true;
    return absorb_upper_bound(s, &low, high.value, op->code == IR_LE) ||
           absorb_length(s, low, high.value, op->code == IR_LE);
}

/* The mask without the terms that the access's bounds now stand for. */
static struct ir_value *absorb_terms(struct search *s, const struct placed *mask)
{
    struct ir_value *value = mask->value;
    const struct ir_op *op = value->op;
    if (!op || s->budget-- <= 0)
        return value;
    if (op->code != IR_AND && !opt_is_shape_op(op))
        return absorb_comparison(s, mask) ? ir_const(&s->b, DT_BOOL, &value->shape, true) : value;
    struct ir_value *operands[2] = { NULL };
    bool changed = false;
    for (int i = 0; i < op->noperands; i++) {
        struct placed term = operand_of(mask, i);
        operands[i] = absorb_terms(s, &term);
        changed |= operands[i] != op->operands[i];
    }
    return changed ? opt_rebuild(&s->b, op, operands) : value;
}

/* A whole array needed no anchor, and is one for a part of itself. */
static void anchor_at_own_start(struct ir_op *part, const struct ir_op *whole)
{
    const struct ir_op *address = ir_defined_by(whole->operands[0], IR_PARAM);
    bool can_anchor = address && address->as.param.facts.divisor >= IR_ANCHOR_ALIGNMENT && !whole->as.view.anchor;
    for (int axis = 0; axis < whole->as.view.rank; axis++) {
        const struct ir_op *extent = ir_defined_by(ir_view_extent(whole, axis), IR_PARAM);
        can_anchor &= extent && extent->as.param.facts.min > 0;
    }
    if (can_anchor)
        part->as.view.anchor = 1 + address->as.param.slot;
}

static bool absorb_mask(struct ir_kernel *kernel, struct ir_op *access, const struct ir_facts *facts)
{
    struct search s = { .b = ir_builder_before(kernel, access), .facts = facts, .access = access };
    const struct ir_op *view = ir_access_view(access);
    size_t extent_bytes = (size_t)view->as.view.rank * sizeof(struct ir_value *);
    memcpy(s.extents, view->operands + 1, extent_bytes);
    s.budget = OPT_SEARCH_BUDGET;
    struct ir_value *mask = access->operands[ACCESS_MASK];
    access->operands[ACCESS_MASK] = absorb_terms(&s, &(struct placed){ mask, bit_map_identity(&mask->shape) });
    if (memcmp(s.extents, view->operands + 1, extent_bytes) != 0) {
        struct ir_op *shorter = ir_clone(&s.b, view, NULL, 0);
        memcpy(shorter->operands + 1, s.extents, extent_bytes);
        access->operands[ACCESS_VIEW] = shorter->results[0];
        anchor_at_own_start(shorter, view);
    }
    return access->operands[ACCESS_MASK] != mask;
}

/* `index` with the select that it comes from replaced by one of that select's operands. */
static struct ir_value *with_operand(struct ir_builder *b, struct ir_value *index, int operand)
{
    const struct ir_op *op = index->op;
    if (op->code == IR_SELECT)
        return ir_broadcast(b, op->operands[operand], &index->shape);
    struct ir_value *inner = with_operand(b, op->operands[0], operand);
    return opt_is_shape_op(op) || (op->code == IR_CAST && operand) ? opt_rebuild(b, op, &inner) : inner;
}

/* `where(keep, i, n)`, on an axis that ends at n, is `i` under a mask. */
static bool selects_to_mask(struct ir_kernel *kernel, struct ir_op *access, const struct ir_facts *facts)
{
    struct search s = { .b = ir_builder_before(kernel, access), .facts = facts, .access = access };
    bool changed = false;
    for (int axis = 0; axis < access->noperands - ACCESS_FIRST_INDEX && access->code != IR_ATOMIC; axis++) {
        struct ir_value **index = &access->operands[ACCESS_FIRST_INDEX + axis], **mask = &access->operands[ACCESS_MASK];
        const struct ir_op *select = ir_defined_by(origin(&s, (struct placed){ .value = *index }).value, IR_SELECT);
        if (!select || !is_checked(&s, axis) || access->as.access.along[axis] >= 0 ||
            !ir_spanned_bits(select->operands[0]))
            continue;
        const struct ir_value *other = origin(&s, (struct placed){ .value = select->operands[2] }).value;
        struct ir_value *extent = ir_view_extent(ir_access_view(access), axis);
        bool is_negative = facts_are_exact(facts[other->id], other->dtype) && facts[other->id].max < 0;
        if (!is_negative && other != origin(&s, (struct placed){ .value = extent }).value)
            continue;
        *mask = ir_binary(&s.b, IR_AND, *mask, with_operand(&s.b, *index, 0));
        *index = with_operand(&s.b, *index, 1);
        changed = true;
    }
    return changed;
}

bool opt_masks_to_bounds(struct ir_kernel *kernel)
{
    const struct ir_facts *facts = opt_find_facts(kernel);
    bool changed = false;
    IR_WALK(op, kernel->body)
        if (ir_op_class(op) == IR_ACCESS)
            changed |= selects_to_mask(kernel, op, facts);
    facts = changed ? opt_find_facts(kernel) : facts;
    IR_WALK(op, kernel->body)
        if (ir_op_class(op) == IR_ACCESS)
            changed |= absorb_mask(kernel, op, facts);
    return changed;
}
