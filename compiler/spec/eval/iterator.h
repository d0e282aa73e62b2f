/* Generators, and what zip and enumerate give. As in Python, an item is worked out when it is asked for. Python's
 * iterators go on from where they were left; here that, and any other second use, is refused. */
#ifndef TILE_SPEC_EVAL_ITERATOR_H
#define TILE_SPEC_EVAL_ITERATOR_H

#include "compiler/spec/eval/eval.h"

/* A place in a tuple or an iterator. */
struct cursor {
    const struct value *source;
    int next;
};

/* At the start of anything that items_of takes. */
struct cursor open_cursor(struct spec *s, const struct value *iterable);
/* NULL after the last. */
const struct value *next_item(struct spec *s, struct cursor *cursor);

const struct value *make_generator(struct spec *s, const struct expr *syntax);
/* `iterables` is a tuple. */
const struct value *make_zip(struct spec *s, const struct value *iterables, bool is_strict);
const struct value *make_enumeration(struct spec *s, const struct value *iterable, const struct value *start);

/* The arguments, with each iterator among them turned into a tuple. */
const struct input *exhaust_arguments(struct spec *s, const struct input *arguments, int count);

#endif
