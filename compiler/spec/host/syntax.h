/* What a closure's recipe needs to know of the syntax tree. */
#ifndef TILE_SPEC_HOST_SYNTAX_H
#define TILE_SPEC_HOST_SYNTAX_H

#include "compiler/spec/state.h"

struct function_list {
    const struct ast_function **items;
    int count;
};

/* Every def, method and lambda in a module, or in an expression, always in the same order. */
struct function_list functions_in_module(struct spec *s, const struct module *module);
struct function_list functions_in_expression(struct spec *s, const struct expr *expr);

/* A tuple of the names that the function's body reads and does not bind. */
const struct value *free_names(struct spec *s, const struct ast_function *function);

#endif
