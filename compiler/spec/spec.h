/* The specializer: a partial evaluator from a program's syntax and a signature to tile IR.
 * It never changes the program, so any number of threads may use one at once, each with its own context. */
#ifndef TILE_SPEC_SPEC_H
#define TILE_SPEC_SPEC_H

#include "compiler/code.h"
#include "compiler/spec/report.h"
#include "compiler/spec/signature.h"

#include <semaphore.h>

struct program;
struct tile_question;

/* As tile_module_embed gives it. `answer` is NULL in an ordinary program. */
struct spec_embedder {
    void (*answer)(void *context, struct tile_question *question);
    void *context;
};

/* Results and errors are allocated in `arena`, whose `unwind` need not be set and is left as it was. They may also
 * point into the program and the signature. */
struct spec_context {
    struct arena *arena;
    const struct program *program;
    struct target target; /* chooses among ByTarget's values */
    struct spec_embedder embedder;
    const char *error;         /* the whole message, after SPEC_BAD_SOURCE or SPEC_BAD_ARGUMENT */
    bool (*wait)(sem_t *done); /* NULL, or how to wait for the thread that does the work; false interrupts it */
};

enum spec_status { SPEC_OK, SPEC_BAD_SOURCE, SPEC_BAD_ARGUMENT, SPEC_NO_MEMORY, SPEC_INTERRUPTED };

/* Reflection */

enum parameter_kind {
    PARAMETER_ANY,      /* no annotation */
    PARAMETER_SCALAR,   /* of type `element`; if that is NULL, the annotation is an earlier array's NAME.dtype */
    PARAMETER_ARRAY,    /* of `element` unless that is NULL, and of `rank` unless that is -1 */
    PARAMETER_CONSTANT, /* of kind `constant` */
};

enum constant_kind {
    CONSTANT_ANY,
    CONSTANT_INT,
    CONSTANT_FLOAT,
    CONSTANT_BOOL,
    CONSTANT_STRING,
    CONSTANT_DTYPE,
    CONSTANT_TUPLE,
    CONSTANT_ENUM,
};

/* The caller converts numbers as the annotation asks, and refuses arguments of the wrong kind. The specializer checks
 * an array's dtype and rank, and which enum a member belongs to. */
struct spec_parameter {
    const char *name;
    const char *annotation; /* in its plain spelling, such as "Constant[int]"; "" if there is none */
    enum parameter_kind kind;
    enum constant_kind constant;
    const struct element_type *element;
    int rank;
    bool is_untyped;         /* `float` or `complex`; a bundle keeps this only in its instances */
    bool optional;           /* `| None` */
    bool indexed_with_int64; /* an array, or a list of arrays */
    bool has_default;
    const struct argument *default_value; /* a constant, or NULL if it depends on earlier arguments: see spec_default */
};

/* One keyword of @tune. */
struct spec_tunable {
    const char *name;
    int parameter;      /* -1 for a hint */
    size_t hint_offset; /* of an int in struct ir_hints; the candidates are then ARG_INT */
    int count;
    const struct argument *candidates;
};

struct spec_kernel {
    const char *name;
    const char *doc; /* or NULL */
    int parameter_count;
    const struct spec_parameter *parameters;
    bool has_grid;
    bool is_host;
    const char *backward; /* the full name of a host function's, or NULL */
    int tunable_count;
    const struct spec_tunable *tunables;
};

/* The names of the main file's kernels and host functions, in order, with the host functions that it imports by name.
 * Fails if a file imports a name that the library does not offer. Below, any module's is found by its full name. */
enum spec_status spec_list_kernels(struct spec_context *context, const char *const **names, int *count);
enum spec_status spec_reflect(struct spec_context *context, const char *kernel, struct spec_kernel *result);
/* A constant expression in the main file's scope. A struct's name gives ARG_DTYPE. */
enum spec_status spec_evaluate(struct spec_context *context, const char *expression, struct argument *result);

/* Values that the host works out at launch */

/* The address of a `call` in such a program. Those from the last on are a host function's actions. */
enum { CALL_OVERLAPS, CALL_MULTIPROCESSORS, CALL_FIRST_ACTION };

/* The asserts that a program can fail. If it has any, it yields one more int64, last: 0, or the place of the first
 * failed one's message, counted from 1. The launch is then refused. */
struct spec_refusals {
    int count;
    const char *const *messages;
};

/* `value` is a constant in which each ARG_SCALAR (an int64, a float64 or a bool) stands for the next value that
 * `program` yields. The program reads slots, and holds only scalar constants, element-wise ops, `if`, `for` and
 * `loop`. It is NULL when `value` is wholly constant. It depends on the signature's Constants, types and ranks, but
 * not on its array facts. */
struct spec_host_expr {
    struct argument value;
    struct ir_kernel *program;
    struct spec_refusals refusals;
};

/* The default of the parameter that follows `earlier`, whose slots it reads. */
enum spec_status spec_default(struct spec_context *context, const char *kernel, const struct signature *earlier,
                              struct spec_host_expr *result);

/* Specializing */

struct spec_request {
    const char *name; /* of a kernel, or of a def for spec_function */
    struct signature signature;
    struct ir_hints hints; /* those that are not zero replace the kernel's own */
    bool checked;
};

/* A launch is refused with `message` unless the slot, as an int64, lies between `min` and `max`. */
struct spec_requirement {
    int parameter;
    int slot;
    int list_slot; /* -1, or a list's first slot: `slot` then counts within each array of its table */
    int64_t min, max;
    const char *message;
};

/* A grid's program may also hold a CALL_OVERLAPS, which is overlaps(x, y). Its arguments are these int64, then
 * the slots of x and of y. The length is 0 unless y is a list, of whose slots only the first is then given. */
enum {
    OVERLAP_PAIRED,
    OVERLAP_X_SIZE,
    OVERLAP_X_RANK,
    OVERLAP_Y_SIZE,
    OVERLAP_Y_RANK,
    OVERLAP_Y_LENGTH,
    OVERLAP_SLOTS
};
enum { OVERLAP_WORDS = OVERLAP_SLOTS + 2 * (1 + 2 * MAX_RANK) }; /* at most */

struct spec_instance {
    struct ir_kernel *kernel;
    struct ir_kernel *grid; /* a program as in spec_host_expr that yields three int64; NULL without @grid or @check */
    struct spec_refusals grid_refusals;
    const bool *written, *read; /* for each parameter; a NULL `read` stands for all that are not written */
    const bool *written_slots;  /* for each of the arguments' slots: whether it starts a written array or list */
    int extern_count;           /* the address of each takes one slot, after those of the arguments */
    const char *const *externs;
    int requirement_count;
    const struct spec_requirement *requirements; /* only those that the array facts leave in doubt */
    struct report_table reports;                 /* if it has messages, a launch needs a report buffer */
    const struct element_type *returns;          /* from spec_function; NULL if the def returns nothing */
};

/* Writing to a read-only array is SPEC_BAD_ARGUMENT. */
enum spec_status spec_kernel(struct spec_context *context, const struct spec_request *request,
                             struct spec_instance *result);
/* A def on ARG_SCALAR arguments and Constants. The IR reads slots, and yields each scalar of the result in order. */
enum spec_status spec_function(struct spec_context *context, const struct spec_request *request,
                               struct spec_instance *result);

/* Host functions */

/* What a host function does beyond arithmetic. Each comment has the call's arguments, and after an arrow its results.
 * "Slots" are those of `values`, as a kernel would be given them. */
enum action_kind {
    ACTION_ALLOCATE,  /* element size, extents -> address. It is zeroed if `number` is 1 */
    ACTION_RESHAPE,   /* element size, `number` extents, as many strides, new extents -> is a view, extents, strides */
    ACTION_READ_LIST, /* a list's slots, an index -> that item's slots, which are zero outside the list */
    ACTION_LAUNCH,    /* the LAUNCH_OPTIONS, slots. `text` is the kernel's full name */
    ACTION_PRINT,     /* the fields of `text`, a message as in report.h */
    ACTION_FAIL,      /* likewise; the call ends */
    ACTION_RETURN,    /* slots; the call ends. After `number` results comes what the backward names, but gradients */
    /* Recursion at run time. The body lies between the first and the last; `number` is the action that enters it. */
    ACTION_ENTER,   /* parameters -> the same */
    ACTION_RECURSE, /* parameters -> results */
    ACTION_LEAVE,   /* results -> the same */
};

enum { LAUNCH_DEPENDENT = GRID_RANK, LAUNCH_OPTIONS }; /* the grid comes first, and is INT64_MIN if left out */

struct spec_action {
    enum action_kind kind;
    int number;
    const char *text;
    const char *place; /* "FILE:LINE:COLUMN" */
    int count;
    const char *const *names;      /* "" for an argument that goes by position */
    const struct argument *values; /* an array's facts give only its rank; an ARG_SCALAR is never untyped */
};

/* `program` is as in spec_host_expr, and yields nothing. */
struct spec_host_function {
    struct ir_kernel *program;
    int action_count;
    const struct spec_action *actions;
};

enum spec_status spec_host_function(struct spec_context *context, const char *name, const struct signature *signature,
                                    struct spec_host_function *result);

#endif
