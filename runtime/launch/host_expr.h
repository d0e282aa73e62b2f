/* Host expressions: the grid expression, @check, defaults and host functions, which are evaluated on a small register
 * machine. A register holds a scalar's bits, zero-extended. */
#ifndef TILE_RUNTIME_LAUNCH_HOST_EXPR_H
#define TILE_RUNTIME_LAUNCH_HOST_EXPR_H

#include "compiler/spec/spec.h"

struct words;

enum { HOST_EXPR_MAX_REGISTERS = 2048, HOST_EXPR_MAX_STEPS = 65535, HOST_EXPR_MAX_RESULTS = 64 };
enum { HOST_EXPR_FEW_REGISTERS = 512 }; /* as many as go on the stack */
enum { HOST_FUNCTION_MAX_REGISTERS = 1 << 20, HOST_FUNCTION_MAX_STEPS = 1 << 22, HOST_EXPR_MAX_WORK = 1 << 24 };

enum step_kind {
    STEP_COMPUTE,         /* target = `code` of the operands */
    STEP_SLOT,            /* target = the low bytes of slot operands[0] */
    STEP_MOVE,            /* target = the low bytes of operands[0] */
    STEP_OVERLAPS,        /* target = overlaps() of the registers from operands[0] on: see OVERLAP_WORDS */
    STEP_MULTIPROCESSORS, /* target = their count */
    STEP_ACT,  /* action operands[0], on the operands[2] registers listed from `lists[operands[1]]`; results from target
                */
    STEP_JUMP, /* go on at step `target` */
    STEP_JUMP_UNLESS, /* the same, if operands[0] is zero */
    /* Fast paths for STEP_COMPUTE on signed integers and bools, which step_speed_up picks. */
    STEP_ADD,
    STEP_SUB,
    STEP_MUL,
    STEP_FLOOR_DIV,
    STEP_MOD,
    STEP_MIN,
    STEP_MAX,
    STEP_AND,
    STEP_OR,
    STEP_XOR,
    STEP_SHL,
    STEP_SHR,
    STEP_EQ,
    STEP_NE,
    STEP_LT,
    STEP_LE,
    STEP_SELECT,
    STEP_RESIZE,
    STEP_CEIL_DIV, /* a STEP_FLOOR_DIV that does the next four steps too: see steps_fuse */
};

struct step {
    enum step_kind kind;
    uint32_t target, operands[3];
    uint8_t input_spare; /* the bits of a register that the dtype leaves unused */
    uint64_t result_mask;
    enum ir_opcode code;
    enum dtype result, input; /* `input` is that of the last operand */
    struct ir_arith arith;
};

struct host_expr {
    int constant_count; /* the first registers start with these */
    const uint64_t *constants;
    int step_count;
    const struct step *steps;
    int result_count;
    const uint16_t *results;
    struct spec_refusals refusals;
    int register_count;
    int list_length; /* this and `lists` are for a host function */
    const uint32_t *lists;
};

/* What an expression can read. */
struct host_inputs {
    const uint64_t *slots; /* a list's first is an offset in `tables`, in bytes */
    const struct words *tables;
    int multiprocessors;
    /* Does a STEP_ACT, and gives the step to go on with. */
    const struct step *(*act)(const struct host_inputs *inputs, const struct step *step, uint64_t *registers);
};

/* NULL if `program` is too large. */
const struct host_expr *host_expr_compile(struct arena *arena, const struct ir_kernel *program,
                                          struct spec_refusals refusals);
/* Likewise, from a host function's program. */
const struct host_expr *host_expr_compile_function(struct arena *arena, const struct ir_kernel *program);
/* `expr` may be NULL. */
const struct host_expr *host_expr_copy(struct arena *arena, const struct host_expr *expr);
/* Completes a step whose other members are set. */
void step_speed_up(struct step *step);
/* For steps that are each sped up, whose first registers hold `constants` and are never written. */
void steps_fuse(struct step *steps, int count, const uint64_t *constants, int constant_count);
/* Whether the results depend on the distances between arrays whose spans meet. `expr` may be NULL. */
bool host_expr_tests_overlap(const struct host_expr *expr);
/* Returns NULL, or why the launch must be refused. Only a large one needs `arena`. */
const char *host_expr_run(const struct host_expr *expr, const struct host_inputs *inputs, struct arena *arena,
                          uint64_t *results);
/* The same in the caller's registers, for what it does. False if it takes more than HOST_EXPR_MAX_WORK steps. */
bool host_expr_perform(const struct host_expr *expr, const struct host_inputs *inputs, uint64_t *registers);

#endif
