/* Names: the variables of a call, the declarations of modules, and the builtins. */
#ifndef TILE_SPEC_EVAL_SCOPE_H
#define TILE_SPEC_EVAL_SCOPE_H

#include "compiler/spec/state.h"

enum variable_role {
    VARIABLE_NAMED,   /* means nothing on a path that has left */
    VARIABLE_HIDDEN,  /* records how a path left */
    VARIABLE_TAKEN,   /* whether one of a run of elif arms was chosen */
    VARIABLE_RETIRED, /* was hidden, and its construct has ended */
};

struct variable {
    const char *name;
    const struct value *value; /* NULL while unset */
    enum variable_role role;
    struct span read_as_global; /* where, if the name has been found at the top level */
    int stamp, position;
    int64_t assigned_at; /* in steps */
};

struct change {
    struct variable *variable;
    const struct value *value;
};

/* One call. The IR has no jumps, so leaving early sets flags, and later statements run only where they are clear. */
struct frame {
    const struct ast_function *function; /* NULL outside any */
    const struct module *module;
    struct frame *enclosing, *caller;
    struct map variables;
    struct variable skip;     /* left by continue, break, return or a failed assert */
    struct variable returned; /* by the last two */
    struct variable halted;   /* by the last */
    struct variable result;
    struct variable refusal; /* at launch, the number of the assert that halted it */
    struct loop *loop;
    bool has_returned; /* but a closure may still read it */
    /* While a context ends whose body may have left early, the step at which that began. What it has assigned is then
     * known only for the paths that stayed. */
    int64_t unsure_since;
    int guards;       /* nested tests of `skip` */
    bool arm_is_void; /* the arm that just ended will be run again, so nothing that it holds matters */
    /* While `recorders` is not zero, the value that each assignment replaced. */
    struct change *trail;
    int trail_count, recorders;
};

void enter_frame(struct spec *s, const struct ast_function *function, const struct module *module,
                 struct frame *enclosing);
/* Goes on in a frame that was left, with its variables as they were. */
void reenter_frame(struct spec *s, struct frame *frame);
void leave_frame(struct spec *s);

struct variable *find_variable(struct spec *s, const char *name);
void assign(struct spec *s, struct variable *variable, const struct value *value);
void assign_name(struct spec *s, const char *name, const struct value *value);
/* Starts recording assignments, and gives the mark that undo_assignments takes. */
int record_assignments(struct spec *s);
/* Ends the recording, and gives what each variable that changed had come to hold. */
int undo_assignments(struct spec *s, int mark, struct change **changes);

/* `value`, which was kept under `name`, or else by an iterator. Fails if its tiles cannot be used here. */
const struct value *within_reach(struct spec *s, const struct value *value, const char *name);
/* NULL unless it is set in `frame` or one that encloses it. `is_local` says whether one of them assigns it. */
const struct value *look_up_local(struct spec *s, const struct frame *frame, const char *name, bool *is_local);
const struct value *look_up(struct spec *s, const char *name);
const struct value *module_member(struct spec *s, const struct module *module, const char *name);
const struct value *decl_value(struct spec *s, const struct decl *decl);
/* The same, worked out afresh. */
const struct value *define_decl(struct spec *s, const struct decl *decl);
/* What `decl` names, once imports are followed. */
const struct decl *decl_origin(const struct decl *decl);
/* The standard library keeps to itself the names, in modules and structs, that start with an underscore. */
bool is_private(const struct module *module, const char *name);
/* Whether the name is private, and the code in hand is a user's. */
bool is_out_of_reach(const struct spec *s, const struct module *module, const char *name);
/* The end of a message, for a name that needs an import or is another language's; otherwise NULL. */
const char *unknown_name_advice(struct arena *arena, const char *name);
/* A name of core.tile or a builtin, private ones included. */
const struct value *core_value(struct spec *s, const char *name);
/* Evaluates as at the top level of `module`, so that the result can be used anywhere. */
const struct value *eval_global(struct spec *s, const struct module *module, const struct expr *expr);

#endif
