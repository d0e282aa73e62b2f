/* The state of one run of the specializer, its limits, and its errors, which unwind to the entry point. */
#ifndef TILE_SPEC_STATE_H
#define TILE_SPEC_STATE_H

#include "compiler/ir/build.h"
#include "compiler/spec/value/value.h"

enum {
    MAX_CALL_DEPTH = 200,
    MAX_VALUE_DEPTH = 200,   /* of tuples and structs within each other */
    MAX_REGION_DEPTH = 1000, /* of run-time branches and loops, through calls */
    MAX_INTEGER_BITS = 16384,
    MAX_STATIC_ITEMS = 1000,
    MAX_DEPENDENT_DEFAULTS = 200, /* each binds all the parameters before it afresh */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    MAX_STEPS = 50 * 1000, /* an endless loop would cost a fuzzer half a minute */
#else
    MAX_STEPS = 10 * 1000 * 1000,
#endif
    STEPS_PER_IR_VALUE = 5,
    ITEMS_PER_STEP = 4, /* of a tuple that is made */
};

/* How the code in hand is evaluated. */
struct mode {
    bool is_static;     /* loops over constants run now, and memory is out of reach */
    bool at_launch;     /* on the host, where numbers have 64 bits */
    bool in_grid;       /* that, for @grid and @check, which belong to one instance */
    bool in_host;       /* or for a host function */
    bool in_combiner;   /* of a reduction or scan, where branches become selects */
    bool in_float64;    /* for the shadow of an untyped float, where floats are float64 by default */
    bool unfused;       /* within a struct's operator that was given a rounding mode */
    int calls, regions; /* how deep they nest */
    int closures;       /* likewise, of those that are being unified */
};

/* A requirement that lapses if nothing uses `reader`, unless that is NULL. */
struct pending_requirement {
    struct spec_requirement requirement;
    const struct ir_value *reader;
};

struct spec {
    struct arena *arena;
    const struct program *program;
    struct target target;
    bool checked;
    struct diag diag;
    enum spec_status failure; /* what the error in `diag` means */
    struct span span;         /* of what is being evaluated */

    struct ir_builder b;
    struct ir_op *prologue_end; /* what is built before it can be used anywhere */
    struct mode mode;
    struct frame *frame;
    const struct ir_location *call_site; /* of that frame, in the user's own source */
    int64_t steps;
    _Atomic bool is_unwanted; /* set by the thread that waits for this one */
    uintptr_t stack_limit;
    int stamp; /* for marking variables */

    const struct value **globals; /* by declaration */
    int global_depth;
    struct map builtins; /* of struct value: those met so far */
    struct known_record *records;
    int record_count;
    struct named_constant *named_constants;
    int named_constant_count;

    struct spec_embedder embedder;
    struct loans *loans; /* what the embedder has lent; NULL until it is asked */

    const struct ast_function *entry; /* the kernel or def in hand */
    const struct module *home;        /* where it is declared */
    struct host_state *host;          /* if it is a host function */
    const struct signature *signature;
    bool *asks_device;    /* while a default is tried as a constant: set if only a launch can work it out */
    bool is_function;     /* a def compiled alone */
    bool has_long_axis;   /* some array may have an extent that int32 cannot hold */
    bool *written, *read; /* by parameter */
    bool *written_slots;  /* as in struct spec_instance */
    int alias_classes;    /* how many the arguments have */
    struct scratch **scratches;
    int scratch_count;
    const char **externs;
    int extern_count;
    struct map extern_addresses; /* of struct ir_value */
    struct pending_requirement *requirements;
    int requirement_count;
    const char **messages; /* of print and assert */
    int message_count;
    bool prints;
    bool may_fail, may_wait; /* an assert or a check may end a block; a loop may be waiting for another block */
    bool watches_failures;   /* both are known, so such loops must be able to give up */
};

/* Calls `work` with a fresh state, on a thread whose stack, locale and floating-point modes are known. */
enum spec_status spec_run(struct spec_context *context, void (*work)(struct spec *, void *), void *data);
/* Starts the IR afresh, and forgets every value made so far. */
void begin_program(struct spec *s, const char *name);
/* Ends the IR by yielding `results`, and removes what is dead. */
struct ir_kernel *end_program(struct spec *s, struct ir_value *const *results, int count);

PRINTF_LIKE(2, 3) _Noreturn void fail(struct spec *s, const char *format, ...);
PRINTF_LIKE(3, 4) _Noreturn void fail_at(struct spec *s, struct span span, const char *format, ...);
/* Blames the launch, not the source. */
PRINTF_LIKE(3, 4) _Noreturn void fail_argument(struct spec *s, int parameter, const char *format, ...);
/* "argument #1 ('x')" */
const char *name_argument(struct spec *s, int parameter);

/* Fails unless the code in hand runs on the device, as part of a kernel. */
void require_running_kernel(struct spec *s, const char *function);
/* Spends from the budget, and checks the stack: every recursion passes through here. */
void charge(struct spec *s, int64_t steps);
/* Makes `span` the place of errors, and of the ops built next. */
void locate(struct spec *s, struct span span);

/* Builds into a region until close_region, which is given what this returned. */
struct ir_builder open_region(struct spec *s, struct ir_block *region);
void close_region(struct spec *s, struct ir_builder outer);
void end_region(struct spec *s, struct ir_block *region, struct ir_value *const *results, int count);

#endif
