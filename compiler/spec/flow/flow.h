/* Statements, and the paths through them. */
#ifndef TILE_SPEC_FLOW_FLOW_H
#define TILE_SPEC_FLOW_FLOW_H

#include "compiler/spec/eval/eval.h"

typedef void flow_action(struct spec *s, void *context);
typedef void flow_step(struct spec *s, void *context, int index);

/* A flag is a loose bool or a bool scalar. */
bool flag_is(const struct value *flag, bool truth);
struct ir_value *flag_tile(struct spec *s, const struct value *flag);
const struct value *flag_not(struct spec *s, const struct value *flag);

/* Runs one of the two by `condition`, or both under an `if`, and merges what they assign. Each may be NULL. */
void branch(struct spec *s, const struct value *condition, flow_action *if_true, flow_action *if_false, void *context);
/* Runs `action` where control has not left. */
void when_live(struct spec *s, flow_action *action, void *context);
/* Runs the steps in order, until control leaves. */
void run_steps(struct spec *s, flow_step *step, void *context, int count);
/* Runs the first of `count` arms whose condition holds, or else arm number `count`. */
void choose(struct spec *s, int count, const struct expr *(*condition)(void *context, int index), flow_step *arm,
            void *context);
struct variable *hidden_variable(struct spec *s, const struct value *value);

void run_block(struct spec *s, const struct stmt_list *block);
void leave_function(struct spec *s, const struct value *result);
/* Ends the block's run where `failed` holds. */
void halt(struct spec *s, const struct value *failed);

void run_with(struct spec *s, const struct stmt *syntax);

void run_loop(struct spec *s, const struct stmt *syntax);
void leave_iteration(struct spec *s, bool is_break);
/* The flag that stops the innermost loop; NULL outside any. */
struct variable *loop_stop_flag(struct spec *s);

/* Where paths meet */

/* Gives the two one type, and the same constants. They stay as they were where that is already so. */
bool unify(struct spec *s, const struct value **a, const struct value **b);
/* `value`, with each tile that narrows implicitly to the dtype of its peer in `model` cast to it. */
const struct value *narrow_back(struct spec *s, const struct value *value, const struct value *model);
/* Loose constants become tiles: untyped floats, or of their default dtypes. */
const struct value *materialize(struct spec *s, const struct value *value);

typedef struct ir_value *tile_zipper(struct spec *s, void *context, struct ir_value *a, struct ir_value *b);
/* `a`, with each tile in it replaced by what `zipper` makes of it and its peer in `b`. The two are unified. */
const struct value *zip_tiles(struct spec *s, const struct value *a, const struct value *b, tile_zipper *zipper,
                              void *context);

struct tile_list {
    struct ir_value **items;
    int count;
};

/* These two leave shadows out. */
void append_tiles(struct spec *s, struct tile_list *list, const struct value *value);
/* `model`, with its tiles replaced in order. */
const struct value *replace_tiles(struct spec *s, const struct value *model, struct ir_value *const *tiles);
/* `tile` or a copy, for use outside `owner`; NULL if its regions compute it. */
struct ir_value *available_outside(struct spec *s, const struct ir_op *owner, struct ir_value *tile);

#endif
