/* Expressions and calls. */
#ifndef TILE_SPEC_EVAL_EVAL_H
#define TILE_SPEC_EVAL_EVAL_H

#include "compiler/spec/eval/scope.h"

/* An argument: of a call, where `name` is its keyword if it has one, or of a parameter once it is bound. */
struct input {
    const char *name;
    const struct value *value;
    struct span span;
    const struct expr *expr; /* in place of the value, for a builtin that evaluates its own arguments */
};

const struct value *eval(struct spec *s, const struct expr *expr);
const struct value *eval_static(struct spec *s, const struct expr *expr);
/* Whether `value` counts as true: a loose bool, or a run-time bool scalar. */
const struct value *truth_of(struct spec *s, const struct value *value);
const struct value *eval_condition(struct spec *s, const struct expr *expr);
/* The items of a tuple, a dict, an enum, a constant range or an iterator, as a tuple. */
const struct value *items_of(struct spec *s, const struct value *iterable);
/* How many items a range has, or -1 unless it is constant. */
int64_t range_length(struct spec *s, const struct value *range);
const struct value *range_item(struct spec *s, const struct value *range, int64_t index);
void assign_target(struct spec *s, const struct expr *target, const struct value *value);

const struct value *get_attribute(struct spec *s, const struct value *object, const char *name);
const struct value *get_item(struct spec *s, const struct value *object, const struct value *index);

struct function *new_function(struct spec *s, const struct ast_function *syntax, const struct module *module);
const struct value *value_function(struct spec *s, const struct function *function);
const struct value *make_closure(struct spec *s, const struct ast_function *syntax);
/* One input for each parameter, which has no value if it was left out. */
struct input *bind_given(struct spec *s, const struct ast_function *syntax, const struct input *arguments, int count);
/* The same, with defaults filled in. */
struct input *bind_arguments(struct spec *s, const struct function *function, const struct input *arguments, int count);
/* Runs the body of the frame's function, whose parameters are set, and gives what it returns. */
const struct value *run_function_body(struct spec *s);
/* `bound` has a value for each parameter. */
const struct value *inline_call(struct spec *s, const struct function *function, const struct input *bound);
/* What a call changes beside the frame. */
struct call_state {
    struct diag_frame frame;
    struct ir_location location;
    const struct ir_location *call_site;
    int counted;
};

/* The caller then enters the function's frame, which end_call leaves. */
void begin_call(struct spec *s, const struct function *function, struct call_state *state);
void end_call(struct spec *s, const struct call_state *state);
const struct value *eval_call(struct spec *s, const struct expr *call);
const struct value *call_value(struct spec *s, const struct value *callee, const struct input *arguments, int count);
const struct value *call_with(struct spec *s, const struct value *callee, const struct value *const *values, int count);
#define CALL(s, callee, ...)                                                                                           \
    call_with(s, callee, (const struct value *[]){ __VA_ARGS__ },                                                      \
              (int)COUNT_OF(((const struct value *[]){ __VA_ARGS__ })))

#endif
