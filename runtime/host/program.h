/* A host function that is ready to run, for one set of types and Constants. */
#ifndef TILE_RUNTIME_HOST_PROGRAM_H
#define TILE_RUNTIME_HOST_PROGRAM_H

#include "runtime/module/compile.h"

enum hole_kind { HOLE_TUPLE, HOLE_NUMBER, HOLE_SCALAR, HOLE_ARRAY, HOLE_LIST };

/* A part of an action's arguments that each run fills in. */
struct hole {
    enum hole_kind kind;
    int item;     /* among the action's */
    int start;    /* its first word; for a tuple, its first item */
    int64_t size; /* of an array's elements */
};

struct action {
    enum action_kind kind;
    int number;
    const char *text, *place;
    const struct step *step;
    tile_kernel *kernel; /* of a launch; NULL if a bundle lacks it */
    int count, item_count;
    const tile_arg *items; /* `count` arguments, then the items of their tuples */
    int hole_count;
    const struct hole *holes;
    const int *parameters; /* of a return: for each argument, the function's parameter of its name, or -1 */
};

struct host_program {
    const struct host_expr *expr;
    const struct action *actions;
    int most_items; /* of any action */
};

/* Whether each action has the operands and the registers that it needs. */
bool host_source_is_sound(struct arena *arena, const struct host_source *source);

/* What a program needs of its module. Getting that takes the module's lock, so it comes first. */
struct host_links {
    struct host_link *actions;
};

struct host_links host_source_resolve(struct task *task, tile_kernel *function, const struct host_source *source);
const struct host_program *host_program_new(struct arena *arena, const tile_kernel *function,
                                            const struct host_source *source, struct host_links links);

#endif
