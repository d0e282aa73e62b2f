/* Closures of one def that meet. They become a _Closure: one of the two, and a slot for each of its free names and
 * then each parameter. A slot is an empty tuple, or holds the value or default that replaces the function's own. */
#ifndef TILE_SPEC_FLOW_CLOSURE_H
#define TILE_SPEC_FLOW_CLOSURE_H

#include "compiler/spec/eval/eval.h"

/* Of either form. */
bool is_closure(const struct value *value);
/* As `unify`. */
bool unify_closures(struct spec *s, const struct value **a, const struct value **b);
/* The function that a _Closure stands for. */
const struct function *open_closure(struct spec *s, const struct value *closure);

#endif
