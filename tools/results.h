/* Showing and checking what a launch left in its arguments. */
#ifndef TILE_TOOLS_RESULTS_H
#define TILE_TOOLS_RESULTS_H

#include "tools/values.h"

/* The argument, or view of one, that an option names. */
struct value result_named(struct arguments *arguments, const char *name);
/* NAME = VALUE, on standard output. */
void result_print(struct tool *tool, const char *name, const struct value *value, bool abridged);

/* What `text` says that `actual` should hold: any array value, or elements as they are printed. */
struct value result_expected(struct arguments *arguments, const struct value *actual, const char *text);

struct expectation {
    const char *name;
    struct value actual, expected;
    const char *source; /* of the expected value, in words that follow "differ from" */
};

/* Complains of the worst mismatch in each array, if there is one. */
void result_compare(struct tool *tool, const struct expectation *expectation, const tile_compare_opts *opts);

#endif
