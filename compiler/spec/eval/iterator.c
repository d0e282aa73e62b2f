#include "compiler/spec/eval/iterator.h"

#include "compiler/spec/typing/typing.h"

struct iterator {
    const struct value *(*next)(struct spec *s, struct iterator *iterator);
    const struct ir_block *home; /* where it was made */
    bool is_used;
    struct cursor *cursors;
    int count; /* of the cursors that are open: a generator has one for each clause that it is in */

    const struct expr *syntax; /* of a generator, as are the next two */
    struct frame *frame;
    bool is_static;
    bool is_strict;            /* zip */
    const struct value *start; /* enumerate */
};

struct cursor open_cursor(struct spec *s, const struct value *iterable)
{
    if (iterable->kind != VALUE_ITERATOR)
        return (struct cursor){ items_of(s, iterable), 0 };
    struct iterator *iterator = iterable->iterator;
    const char *advice = "a generator, zip() or enumerate() gives its items only once; keep them with tuple(...)";
    if (iterator->is_used)
        fail(s, "this iterator has been used already: %s", advice);
    for (const struct ir_block *block = s->b.block; block->owner; block = block->owner->block)
        if (block->owner->code != IR_IF && !ir_block_within(iterator->home, block))
            fail(s, "this iterator was made before the loop on line %d: %s", block->owner->location.line, advice);
    iterator->is_used = true;
    return (struct cursor){ iterable, 0 };
}

const struct value *next_item(struct spec *s, struct cursor *cursor)
{
    const struct value *source = cursor->source;
    int index = cursor->next++;
    charge(s, 1);
    if (source->kind == VALUE_ITERATOR)
        return source->iterator->next(s, source->iterator);
    return index < source->count ? within_reach(s, source->items[index], NULL) : NULL;
}

static const struct value *value_iterator(struct spec *s, struct iterator iterator, int cursor_count)
{
    struct value *value = value_new(s, VALUE_ITERATOR);
    charge(s, 2); /* by its size */
    iterator.home = s->b.block;
    iterator.cursors = ARENA_ARRAY(s->arena, struct cursor, cursor_count);
    value->iterator = arena_copy(s->arena, &iterator, 1, sizeof iterator);
    return value;
}

static bool passes_filters(struct spec *s, const struct expr_list *conditions)
{
    for (int i = 0; i < conditions->count; i++) {
        const struct value *holds = eval_condition(s, conditions->items[i]);
        if (holds->kind != VALUE_BOOL)
            fail(s, "a generator's condition must be constant, but %s", explain_run_time(s, holds));
        if (!holds->truth)
            return false;
    }
    return true;
}

static void enter_clause(struct spec *s, struct iterator *generator)
{
    const struct expr *syntax = generator->syntax->generator.clauses[generator->count].iterable;
    const struct value *iterable = eval(s, syntax);
    s->span = syntax->span;
    generator->cursors[generator->count++] = open_cursor(s, iterable);
}

static const struct value *generate(struct spec *s, struct iterator *generator)
{
    const struct expr *syntax = generator->syntax;
    while (generator->count) {
        const struct ast_clause *clause = &syntax->generator.clauses[generator->count - 1];
        s->span = clause->iterable->span;
        const struct value *item = next_item(s, &generator->cursors[generator->count - 1]);
        if (!item) {
            generator->count--;
            continue;
        }
        assign_target(s, clause->target, item);
        if (!passes_filters(s, &clause->conditions))
            continue;
        if (generator->count == syntax->generator.count)
            return eval(s, syntax->generator.element);
        enter_clause(s, generator);
    }
    return NULL;
}

static const struct value *resume_generator(struct spec *s, struct iterator *generator)
{
    struct span span = s->span;
    bool was_static = s->mode.is_static;
    s->mode.is_static |= generator->is_static;
    reenter_frame(s, generator->frame);
    const struct value *item = generate(s, generator);
    leave_frame(s);
    s->mode.is_static = was_static;
    s->span = span;
    return item;
}

const struct value *make_generator(struct spec *s, const struct expr *syntax)
{
    struct iterator generator = { .next = resume_generator, .syntax = syntax, .is_static = s->mode.is_static };
    const struct value *value = value_iterator(s, generator, syntax->generator.count);
    enter_frame(s, NULL, s->frame->module, s->frame);
    value->iterator->frame = s->frame;
    enter_clause(s, value->iterator); /* only the first iterable is evaluated at once */
    leave_frame(s);
    return value;
}

static const struct value *next_row(struct spec *s, struct iterator *zip)
{
    const struct value **items = value_items(s, zip->count);
    int found = 0;
    for (int i = 0; i < zip->count && (found == i || zip->is_strict); i++) {
        items[i] = next_item(s, &zip->cursors[i]);
        found += items[i] != NULL;
    }
    if (zip->is_strict && found && found < zip->count)
        fail(s, "zip() is strict, and only some of its arguments end after %d items", zip->cursors->next - 1);
    return found && found == zip->count ? value_tuple(s, items, found) : NULL;
}

const struct value *make_zip(struct spec *s, const struct value *iterables, bool is_strict)
{
    struct iterator zip = { .next = next_row, .count = iterables->count, .is_strict = is_strict };
    const struct value *value = value_iterator(s, zip, zip.count);
    for (int i = 0; i < zip.count; i++)
        value->iterator->cursors[i] = open_cursor(s, iterables->items[i]);
    return value;
}

static const struct value *next_numbered(struct spec *s, struct iterator *enumeration)
{
    const struct value *index = value_int(s, enumeration->cursors->next), *item = next_item(s, enumeration->cursors);
    if (!item)
        return NULL;
    return value_pair(s, VALUE_TUPLE, apply_binary(s, AST_ADD, within_reach(s, enumeration->start, NULL), index), item);
}

const struct value *make_enumeration(struct spec *s, const struct value *iterable, const struct value *start)
{
    const struct value *value = value_iterator(s, (struct iterator){ .next = next_numbered, .start = start }, 1);
    *value->iterator->cursors = open_cursor(s, iterable);
    return value;
}

const struct input *exhaust_arguments(struct spec *s, const struct input *arguments, int count)
{
    struct input *copies = NULL;
    for (int i = 0; i < count; i++) {
        if (arguments[i].value->kind != VALUE_ITERATOR)
            continue;
        copies = copies ? copies : arena_copy(s->arena, arguments, count, sizeof *copies);
        copies[i].value = items_of(s, arguments[i].value);
    }
    return copies ? copies : arguments;
}
