/* Every pass must leave a random kernel's effect as it was. For a longer hunt, set TILE_TEST_SEEDS to "FIRST COUNT". */
#include "compiler/ir/print.h"
#include "compiler/ir/verify.h"
#include "compiler/opt/opt.h"
#include "tests/unit/ir/random_kernel.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_SEED_COUNT = 1500 };

struct trial {
    unsigned long seed;
    struct job job;
    struct text history;
    struct machine start, expected, actual;
};

static void check(struct trial *t, const char *step, const char *fault)
{
    if (!fault)
        return;
    (void)fputs(text_string(&t->history), stderr);
    ck_abort_msg("seed %lu, %s: %s", t->seed, step, fault);
}

static void run(struct trial *t, const char *step, struct machine *machine)
{
    text_printf(&t->history, "# %s\n", step);
    ir_print(&t->history, t->job.kernel);
    check(t, step, ir_verify(t->job.kernel));
    *machine = t->start;
    check(t, step, interpret(t->job.kernel, machine));
    check(t, step, memcmp(machine->memory, t->expected.memory, MACHINE_BYTES) != 0 ? "memory differs" : NULL);
}

static const char *excess(const struct ir_kernel *kernel, const struct opt_tile_limits *limits)
{
    IR_WALK(op, kernel->body) {
        for (int i = 0; i < op->nresults; i++)
            if (ir_shape_size(&op->results[i]->shape) > limits->max_elements)
                return "a large value is left";
        if (op->code == IR_STORE && ir_shape_size(&op->as.access.shape) > limits->max_elements)
            return "a large store is left";
        if (op->code == IR_MMA &&
            ir_shape_size(&op->operands[0]->shape) + ir_shape_size(&op->operands[1]->shape) > limits->max_operand_bytes)
            return "a large product is left";
    }
    return NULL;
}

static void try_seed(struct trial *t, struct arena *arena)
{
    t->history = (struct text){ .arena = arena };
    t->job = (struct job){ .kernel = random_kernel(arena, t->seed, &t->start) };
    run(t, "as generated", &t->expected);
    opt_canonicalize(&t->job);
    run(t, "canonical", &t->actual);
    if (opt_guard_masks(t->job.kernel))
        run(t, "guarded", &t->actual);
    struct opt_tile_limits limits = { .max_elements = 4 << t->seed % 4, .max_operand_bytes = 8 << t->seed % 5 };
    limits.piece_elements = limits.max_elements >> t->seed % 3;
    if (opt_split_large_tiles(t->job.kernel, &limits))
        run(t, "split", &t->actual);
    check(t, "split", excess(t->job.kernel, &limits));
}

START_TEST(passes_keep_the_effect_of_random_kernels)
{
    static struct trial trial;
    static struct arena arena;
    jmp_buf unwind;
    arena.unwind = &unwind;
    if (setjmp(unwind))
        check(&trial, "unwound", trial.job.error ? trial.job.error : "no memory");
    char *range = getenv("TILE_TEST_SEEDS");
    unsigned long first = range ? strtoul(range, &range, 10) : 0;
    unsigned long count = range ? strtoul(range, NULL, 10) : DEFAULT_SEED_COUNT;
    for (trial.seed = first; trial.seed < first + count; trial.seed++) {
        try_seed(&trial, &arena);
        arena_free(&arena);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, passes_keep_the_effect_of_random_kernels);
}
