#include "compiler/spec/eval/iterator.h"
#include "compiler/spec/flow/flow.h"
#include "compiler/spec/interface/embedding.h"
#include "compiler/spec/lower/message.h"
#include "compiler/spec/typing/typing.h"
#include "compiler/spec/value/record.h"

struct value_list {
    const struct value **items;
    int count;
};

static void push(struct spec *s, struct value_list *list, const struct value *value)
{
    charge(s, 1);
    ARENA_PUSH(s->arena, list->items, list->count, value);
}

int64_t range_length(struct spec *s, const struct value *range)
{
    if (!value_is_constant(s, range))
        return -1;
    const struct value *start = value_loosen(s, range->items[0]), *stop = value_loosen(s, range->items[1]);
    const struct value *backwards = loose_binary(s, AST_SUB, start, stop);
    struct bigint count =
        bigint_negate(loose_binary(s, AST_FLOORDIV, backwards, value_loosen(s, range->items[2]))->integer);
    return count.negative ? 0 : bigint_fits(count, 64, true) ? (int64_t)bigint_wrap(count) : INT64_MAX;
}

const struct value *range_item(struct spec *s, const struct value *range, int64_t index)
{
    const struct value *offset = loose_binary(s, AST_MUL, value_int(s, index), value_loosen(s, range->items[2]));
    return loose_binary(s, AST_ADD, value_loosen(s, range->items[0]), offset);
}

static const struct value *exhaust(struct spec *s, const struct value *iterator)
{
    struct value_list list = { 0 };
    struct cursor cursor = open_cursor(s, iterator);
    for (const struct value *item = next_item(s, &cursor); item; item = next_item(s, &cursor))
        ARENA_PUSH(s->arena, list.items, list.count, item);
    return value_tuple(s, list.items, list.count);
}

const struct value *items_of(struct spec *s, const struct value *iterable)
{
    if (iterable->kind == VALUE_ITERATOR)
        return exhaust(s, iterable);
    if (iterable->kind == VALUE_TUPLE)
        return iterable;
    if (value_is_a(iterable, "_Dict"))
        return iterable->items[0];
    if (iterable->kind != VALUE_RANGE && iterable->kind != VALUE_ENUM)
        fail(s, "expected a tuple or a range here, got %s%s", describe(s, iterable),
             iterable->kind == VALUE_ARRAY ? "; write 'for i in range(a.shape[0])', and take a[i]" : "");
    const struct enumeration *enumeration = iterable->kind == VALUE_ENUM ? iterable->enumeration : NULL;
    int64_t count = enumeration ? enumeration->decl->record.member_count : range_length(s, iterable);
    if (count < 0)
        fail(s, "this range must be constant to be unrolled, but %s", explain_run_time(s, iterable));
    charge(s, count < MAX_STEPS ? count : MAX_STEPS);
    const struct value **items = value_items(s, count);
    for (int i = 0; i < count; i++)
        items[i] = enumeration ? map_get(&enumeration->members, enumeration->decl->record.members[i].name)
                               : range_item(s, iterable, i);
    return value_tuple(s, items, (int)count);
}

static const struct value *eval_tuple(struct spec *s, const struct expr_list *syntax)
{
    struct value_list list = { 0 };
    for (int i = 0; i < syntax->count; i++) {
        const struct expr *item = syntax->items[i];
        if (item->kind != EXPR_STARRED) {
            push(s, &list, eval(s, item));
            continue;
        }
        const struct value *tuple = items_of(s, eval(s, item->starred));
        for (int j = 0; j < tuple->count; j++)
            push(s, &list, tuple->items[j]);
    }
    return value_tuple(s, list.items, list.count);
}

static const struct value *eval_fstring(struct spec *s, const struct expr *expr)
{
    struct value_list list = { 0 };
    for (int i = 0; i < expr->fstring.count; i++) {
        const struct ast_piece *piece = &expr->fstring.pieces[i];
        push(s, &list, piece->text ? value_string(s, piece->text) : eval(s, piece->value));
        push(s, &list, value_string(s, piece->format ? piece->format : ""));
    }
    const struct value *format = value_group(s, VALUE_FORMAT, list.items, list.count);
    return s->mode.is_static ? value_string(s, constant_text(s, format)) : format;
}

static const struct value *eval_slice(struct spec *s, const struct expr *expr)
{
    const struct expr *parts[] = { expr->slice.start, expr->slice.stop, expr->slice.step };
    const struct value **items = value_items(s, 3);
    for (int i = 0; i < 3; i++)
        items[i] = parts[i] ? eval(s, parts[i]) : &none_value;
    return value_group(s, VALUE_SLICE, items, 3);
}

const struct value *truth_of(struct spec *s, const struct value *value)
{
    const struct value *method = find_method(value, "__bool__");
    if (method)
        value = CALL(s, method, value);
    const struct value *lent = value->kind == VALUE_STRUCT ? NULL : lent_attribute(s, value, "__bool__");
    if (lent)
        value = lent;
    switch (value->kind) {
    case VALUE_TILE:
        if (value->tile->shape.rank)
            fail(s, "a condition must be a scalar, got %s; use %s", describe(s, value),
                 ir_shape_size(&value->tile->shape) == 1 ? ".item()"
                                                         : "any() or all(), or where(), & and | per element");
        return value_loosen(s, value_tile(s, convert(s, value, DT_BOOL)));
    case VALUE_BOOL:
        return value;
    case VALUE_INT:
        return value_bool(value->integer.count);
    case VALUE_FLOAT:
        return value_bool(value->number != 0);
    case VALUE_STRING:
        return value_bool(value->string[0]);
    case VALUE_TUPLE:
        return value_bool(value->count);
    case VALUE_NONE:
        return value_bool(false);
    case VALUE_DTYPE:
    case VALUE_MEMBER:
    case VALUE_FUNCTION:
    case VALUE_FOREIGN:
        return value_bool(true);
    default:
        fail(s, "%s is neither true nor false%s", describe(s, value),
             value->kind == VALUE_ARRAY ? "; to test an optional array, use 'is not None'" : "");
    }
}

static const struct value *test_logical(struct spec *s, const struct expr *expr);

const struct value *eval_condition(struct spec *s, const struct expr *expr)
{
    const struct value *value = expr->kind == EXPR_LOGICAL ? test_logical(s, expr) : eval(s, expr);
    locate(s, expr->span);
    return truth_of(s, value);
}

static const struct value *eval_unary(struct spec *s, const struct expr *expr)
{
    const struct value *value = eval(s, expr->chain.first);
    for (int i = 0; i < expr->chain.count; i++) {
        s->span = span_join(expr->chain.links[i].span, expr->span);
        value = apply_unary(s, expr->chain.links[i].op, value);
    }
    return value;
}

static const struct value *eval_binary(struct spec *s, const struct expr *expr)
{
    const struct value *value = eval(s, expr->chain.first);
    for (int i = 0; i < expr->chain.count; i++) {
        const struct ast_link *link = &expr->chain.links[i];
        const struct value *right = eval(s, link->operand);
        struct span span = span_join(expr->span, link->operand->span);
        if (value_is_loose(value) && value_is_loose(right))
            s->span = span;
        else
            locate(s, span);
        value = apply_binary(s, link->op, value, right);
    }
    return value;
}

static const struct value *eval_power(struct spec *s, const struct expr *expr)
{
    const struct value **bases = value_items(s, expr->chain.count);
    const struct value *value = eval(s, expr->chain.first);
    for (int i = 0; i < expr->chain.count; i++) {
        bases[i] = value;
        value = eval(s, expr->chain.links[i].operand);
    }
    for (int i = expr->chain.count - 1; i >= 0; i--)
        value = apply_binary(s, AST_POW, bases[i], value);
    return value;
}

/* The part of a short-circuit chain that runs only if it still matters. */
struct lazy_link {
    const struct ast_link *link;
    struct variable *truth, *operand;
    const struct value *left; /* of `and` or `or` */
};

static void test_operand(struct spec *s, void *context)
{
    const struct lazy_link *lazy = context;
    assign(s, lazy->truth, eval_condition(s, lazy->link->operand));
}

/* `and` and `or`, where only the truth of the result matters. */
static const struct value *test_logical(struct spec *s, const struct expr *expr)
{
    charge(s, 1);
    struct lazy_link lazy = { .truth = hidden_variable(s, eval_condition(s, expr->chain.first)) };
    for (int i = 0; i < expr->chain.count; i++) {
        lazy.link = &expr->chain.links[i];
        bool is_and = lazy.link->op == AST_AND;
        const struct value *so_far = lazy.truth->value;
        lazy.truth->value = so_far->kind == VALUE_BOOL ? so_far : value_bool(!is_and);
        branch(s, so_far, is_and ? test_operand : NULL, is_and ? NULL : test_operand, &lazy);
    }
    lazy.truth->role = VARIABLE_RETIRED;
    return lazy.truth->value;
}

/* Whether one run-time value could be either. A bool is kept apart from other numbers. */
static bool are_of_a_kind(struct spec *s, const struct value *a, const struct value *b)
{
    if (value_is_numeric(a) && value_is_numeric(b))
        return a->tile->dtype != DT_BOOL && dtype_of(s, b) != DT_BOOL && !shape_of(s, b).rank && can_promote(s, a, b);
    if (a->kind == VALUE_STRUCT && b->kind == VALUE_STRUCT)
        return records_agree(a->record, b->record) && !shape_of(s, b).rank;
    const struct value *other = value_has_role(a, RECORD_COMPLEX) ? b : value_has_role(b, RECORD_COMPLEX) ? a : NULL;
    return other && value_is_numeric(other) && dtype_of(s, other) != DT_BOOL && !shape_of(s, b).rank;
}

static void eval_operand(struct spec *s, void *context)
{
    const struct lazy_link *lazy = context;
    const struct value *right = eval(s, lazy->link->operand);
    locate(s, lazy->link->operand->span);
    if (are_of_a_kind(s, lazy->left, right))
        assign(s, lazy->operand, right);
    else
        assign(s, lazy->truth, truth_of(s, right));
}

/* Gives the operand that decides, or its truth where the two are of different kinds. */
static const struct value *apply_logical(struct spec *s, const struct value *left, const struct ast_link *link)
{
    bool is_and = link->op == AST_AND;
    const struct value *holds = truth_of(s, left);
    if (holds->kind == VALUE_BOOL)
        return holds->truth == is_and ? eval(s, link->operand) : left;
    struct lazy_link lazy = { link, hidden_variable(s, value_bool(!is_and)), hidden_variable(s, &absent_value), left };
    branch(s, holds, is_and ? eval_operand : NULL, is_and ? NULL : eval_operand, &lazy);
    lazy.truth->role = lazy.operand->role = VARIABLE_RETIRED;
    const struct value *right = lazy.operand->value;
    if (right == &absent_value)
        return lazy.truth->value;
    return CALL(s, core_value(s, "where"), holds, is_and ? right : left, is_and ? left : right);
}

static const struct value *eval_logical(struct spec *s, const struct expr *expr)
{
    const struct value *value = eval(s, expr->chain.first);
    for (int i = 0; i < expr->chain.count; i++) {
        locate(s, i ? expr->chain.links[i - 1].operand->span : expr->chain.first->span);
        value = apply_logical(s, value, &expr->chain.links[i]);
    }
    return value;
}

static void compare_next(struct spec *s, void *context)
{
    const struct lazy_link *lazy = context;
    const struct value *left = lazy->operand->value;
    assign(s, lazy->operand, eval(s, lazy->link->operand));
    assign(s, lazy->truth, apply_comparison(s, lazy->link->op, left, lazy->operand->value));
}

static void stop_comparing(struct spec *s, void *context)
{
    const struct lazy_link *lazy = context;
    assign(s, lazy->operand, &absent_value);
    if (!value_has_role(lazy->truth->value, RECORD_MASKED)) /* which may have stopped the chain by being invalid */
        assign(s, lazy->truth, value_bool(false));
}

static const struct value *eval_comparison(struct spec *s, const struct expr *expr)
{
    const struct value *first = eval(s, expr->chain.first);
    const struct ast_link *links = expr->chain.links;
    if (expr->chain.count == 1)
        return apply_comparison(s, links->op, first, eval(s, links->operand));
    struct lazy_link lazy = { .truth = hidden_variable(s, value_bool(true)), .operand = hidden_variable(s, first) };
    for (int i = 0; i < expr->chain.count; i++) {
        const struct value *so_far = lazy.truth->value;
        lazy.link = &links[i];
        if (shape_of(s, so_far).rank) { /* tiles are compared per element, so nothing can be skipped */
            compare_next(s, &lazy);
            lazy.truth->value = apply_binary(s, AST_BITAND, so_far, lazy.truth->value);
        } else {
            branch(s, truth_of(s, so_far), compare_next, stop_comparing, &lazy);
        }
        if (lazy.truth->value->kind == VALUE_UNUSABLE)
            fail(s, "a chain of comparisons cannot go from run-time scalars to tiles; join the comparisons with &");
    }
    lazy.truth->role = lazy.operand->role = VARIABLE_RETIRED;
    return lazy.truth->value;
}

struct conditional {
    const struct expr *syntax;
    struct variable *chosen;
};

static const struct expr *choice_condition(void *context, int index)
{
    return ((const struct conditional *)context)->syntax->conditional.choices[index].condition;
}

static void eval_choice(struct spec *s, void *context, int index)
{
    const struct conditional *c = context;
    bool is_last = index == c->syntax->conditional.count;
    assign(s, c->chosen,
           eval(s, is_last ? c->syntax->conditional.otherwise : c->syntax->conditional.choices[index].value));
}

static const struct value *eval_conditional(struct spec *s, const struct expr *expr)
{
    struct conditional c = { expr, hidden_variable(s, &absent_value) };
    choose(s, expr->conditional.count, choice_condition, eval_choice, &c);
    c.chosen->role = VARIABLE_RETIRED;
    if (c.chosen->value->kind == VALUE_UNUSABLE)
        fail_at(s, expr->span, "the sides of this conditional must have one type, but %s", c.chosen->value->string);
    return c.chosen->value;
}

static const struct value *eval_subscript(struct spec *s, const struct expr *expr)
{
    const struct value *object = eval(s, expr->subscript.object);
    return get_item(s, object, eval(s, expr->subscript.index));
}

static const struct value *eval_by_kind(struct spec *s, const struct expr *expr)
{
    switch (expr->kind) {
    case EXPR_NAME:
        return look_up(s, expr->name);
    case EXPR_INT:
        return value_bigint(s, (struct bigint){ expr->integer.limbs, expr->integer.count, false });
    case EXPR_FLOAT:
        return value_float(s, expr->number);
    case EXPR_IMAGINARY:
        return make_complex(s, value_float(s, 0), value_float(s, expr->number));
    case EXPR_BOOL:
        return value_bool(expr->truth);
    case EXPR_STRING:
        return value_string(s, expr->string);
    case EXPR_FSTRING:
        return eval_fstring(s, expr);
    case EXPR_NONE:
        return &none_value;
    case EXPR_ELLIPSIS:
        return &ellipsis_value;
    case EXPR_TUPLE:
        return eval_tuple(s, &expr->tuple);
    case EXPR_UNARY:
        return eval_unary(s, expr);
    case EXPR_BINARY:
        return eval_binary(s, expr);
    case EXPR_POWER:
        return eval_power(s, expr);
    case EXPR_COMPARE:
        return eval_comparison(s, expr);
    case EXPR_LOGICAL: /* cuTile's gives a bool */
        return (s->frame->module->lent_scope ? test_logical : eval_logical)(s, expr);
    case EXPR_CONDITIONAL:
        return eval_conditional(s, expr);
    case EXPR_CALL:
        return eval_call(s, expr);
    case EXPR_ATTRIBUTE:
        return get_attribute(s, eval(s, expr->attribute.object), expr->attribute.name);
    case EXPR_SUBSCRIPT:
        return eval_subscript(s, expr);
    case EXPR_SLICE:
        return eval_slice(s, expr);
    case EXPR_LAMBDA:
        return make_closure(s, expr->lambda);
    case EXPR_GENERATOR:
        return make_generator(s, expr);
    case EXPR_STARRED:
        break;
    }
    fail(s, "'*' cannot unpack here");
}

const struct value *eval(struct spec *s, const struct expr *expr)
{
    struct span outer = s->span;
    s->span = expr->span;
    charge(s, 1);
    const struct value *value = eval_by_kind(s, expr);
    s->span = outer;
    return value;
}

const struct value *eval_static(struct spec *s, const struct expr *expr)
{
    bool was_static = s->mode.is_static;
    s->mode.is_static = true;
    const struct value *value = eval(s, expr);
    s->mode.is_static = was_static;
    return value;
}
