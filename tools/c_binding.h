/* How a kernel's arguments appear in generated C. */
#ifndef TILE_TOOLS_C_BINDING_H
#define TILE_TOOLS_C_BINDING_H

#include "tools/instances.h"

struct binding {
    const char *name;               /* the kernel's parameter, or a hint */
    const char *variable;           /* the C parameter; NULL for a constant on which all instances agree */
    const char *type;               /* of the variable */
    const char *expression;         /* the tile_arg to pass */
    const char *definition;         /* of the type, if the header must give one; else NULL */
    const struct binding *as_const; /* for a typed array: the same, of const elements; else NULL */
    bool positional;                /* it and all before it are the kernel's first parameters, and are always passed */
};

struct bindings {
    struct binding *items;
    size_t count;
};

/* One for each name that an instance of `kernel` gives. Names of types start with `prefix`. */
struct bindings c_bindings(struct tool *tool, const char *prefix, const struct instances *instances,
                           const tile_kernel *kernel);

/* Distinct names stay distinct, as far as is practical. */
char *c_identifier(struct tool *tool, const char *name);
char *c_upper_case(struct tool *tool, const char *identifier);
const char *c_string(struct tool *tool, const char *text);

#endif
