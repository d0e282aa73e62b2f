/* Runs a program on formulas. It takes both sides of each branch, so a number that they agree on does not depend on the
 * condition. A loop goes round as it does for the arguments in hand. */
#ifndef TILE_RUNTIME_HOST_SYMBOLIC_H
#define TILE_RUNTIME_HOST_SYMBOLIC_H

#include "runtime/host/formula.h"
#include "runtime/host/program.h"

struct symbolic_return {
    const struct action *action;
    const struct formula *condition; /* under which the call ends here */
    const struct formula **words;
};

struct symbolic_launch {
    const struct formula *condition;
    uint64_t arrays; /* that it is given, as in a formula */
};

struct symbolic {
    struct formulas *all;
    const struct formula **slots, **tables;
    size_t table_words;
    int multiprocessors;

    const struct formula *required; /* what all the rest takes for granted, as formula_given; unknown if it gave up */
    struct symbolic_return *returns;
    struct symbolic_launch *launches;
    int return_count, launch_count;
};

/* Gives the registers at the end. `actions` is NULL unless it is a host function's. Asserts are taken to hold. */
const struct formula **symbolic_run(struct symbolic *symbolic, const struct host_expr *expr,
                                    const struct action *actions);

#endif
