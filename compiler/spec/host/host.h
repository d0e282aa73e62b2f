/* Host functions. The evaluator runs one as it does @grid, and all that is not arithmetic becomes an action: a `call`
 * in the IR, and a row in a table that says what it does. */
#ifndef TILE_SPEC_HOST_HOST_H
#define TILE_SPEC_HOST_HOST_H

#include "compiler/spec/lower/message.h"
#include "compiler/spec/value/array.h"

struct host_state {
    struct spec_action *actions;
    int action_count;
    const struct decl *backward;     /* or NULL */
    const struct frame *frame;       /* of the entry */
    const struct value **parameters; /* its values as they came */
    struct activation *activation;   /* the innermost call of a host function */
    struct escape *escape;           /* while a recursive one is tried for the type of its result */
};

static inline bool is_on_host(const struct spec *s)
{
    return s->mode.in_host && !s->mode.is_static;
}

/* function.c */

void run_host_function(struct spec *s, const struct decl *decl, const struct signature *signature,
                       struct spec_host_function *result);
/* At every `return`. Does nothing unless it is that of the host function in hand. */
void note_return(struct spec *s, const struct value *result);

/* action.c */

/* The caller adds the results. */
struct ir_op *emit_action(struct spec *s, struct spec_action action, const struct tile_list *operands);
struct ir_value *count_multiprocessors(struct ir_builder *b);
void emit_message_action(struct spec *s, enum action_kind kind, const struct message *message);
void add_operand(struct spec *s, struct tile_list *operands, struct ir_value *operand);
/* For a parameter that is not a Constant. What is known only at run time goes to `slots`. */
struct argument spell_argument(struct spec *s, const struct value *value, struct tile_list *slots);

/* launch.c, call.c and arrays.c */

const struct value *launch_kernel(struct spec *s, const struct function *kernel, const struct input *arguments,
                                  int count);
const struct value *call_host_function(struct spec *s, const struct function *function, const struct input *arguments,
                                       int count);
/* Runs an arm of a run-time branch. */
void run_host_arm(struct spec *s, flow_action *action, void *context);
/* Fills in `item`. */
const struct value *read_list_item(struct spec *s, const struct array *list, struct ir_value *position,
                                   struct array *item);

/* recipe.c. A Constant that no expression spells, such as a closure, travels as a tuple that starts with this private
 * builtin, and goes on with the arguments from which that makes it again. */
#define REBUILD "_rebuild"

/* As spell_argument, for a Constant. Without `slots` it must be constant. */
struct argument spell_constant(struct spec *s, const struct value *value, struct tile_list *slots);
/* What the tuple stands for, which is itself unless it is a recipe. */
const struct value *follow_recipe(struct spec *s, const struct value *tuple);
struct call;
const struct value *builtin_rebuild(struct spec *s, const struct call *call);

#endif
