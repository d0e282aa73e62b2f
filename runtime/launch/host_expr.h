/* Host expressions: the grid expression, @check and defaults, which each launch evaluates on a small register machine.
 * A register holds a scalar's bits, zero-extended. */
#ifndef TILE_RUNTIME_LAUNCH_HOST_EXPR_H
#define TILE_RUNTIME_LAUNCH_HOST_EXPR_H

#include "compiler/spec/spec.h"

struct words;

enum { HOST_EXPR_MAX_REGISTERS = 2048, HOST_EXPR_MAX_STEPS = 65535, HOST_EXPR_MAX_RESULTS = 64 };

enum step_kind {
    STEP_COMPUTE,     /* target = `code` of the operands */
    STEP_SLOT,        /* target = the low bytes of slot operands[0] */
    STEP_MOVE,        /* target = the low bytes of operands[0] */
    STEP_OVERLAPS,    /* target = overlaps() of the registers from operands[0] on: see OVERLAP_WORDS */
    STEP_JUMP,        /* go on at step `target` */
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
    uint16_t target, operands[3];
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
};

/* NULL if `program` is too large. */
const struct host_expr *host_expr_compile(struct arena *arena, const struct ir_kernel *program,
                                          struct spec_refusals refusals);
/* `expr` may be NULL. */
const struct host_expr *host_expr_copy(struct arena *arena, const struct host_expr *expr);
/* Completes a step whose other members are set. */
void step_speed_up(struct step *step);
/* For steps that are each sped up, whose first registers hold `constants` and are never written. */
void steps_fuse(struct step *steps, int count, const uint64_t *constants, int constant_count);
/* Whether the results depend on the distances between arrays whose spans meet. `expr` may be NULL. */
bool host_expr_tests_overlap(const struct host_expr *expr);
/* Returns NULL, or why the launch must be refused. A list's first slot is an offset in `tables`, in bytes. */
const char *host_expr_run(const struct host_expr *expr, const uint64_t *slots, const struct words *tables,
                          uint64_t *results);

#endif
