#include "compiler/plugin.h"

#include "compiler/cpu/cpu.h"
#include "compiler/gpu/gpu.h"
#include "compiler/llvm/guard.h"
#include "compiler/llvm/host.h"
#include "compiler/llvm/jit.h"
#include "compiler/opt/opt.h"

#include <pthread.h>
#include <stdio.h>

static void generate(struct unit *unit, struct job *job)
{
    opt_canonicalize(job);
    unit_open(unit, job);
    if (job->function)
        cpu_generate_function(unit);
    else if (job->target.kind == TARGET_CPU)
        cpu_generate(unit);
    else
        gpu_generate(unit);
}

struct attempt {
    struct job *job;
    struct unit unit;
    enum job_status status;
    const char *reason; /* why LLVM gave up the first attempt, in the one that only reports that */
};

static enum job_status catch_failure(struct attempt *attempt)
{
    jmp_buf unwind;
    attempt->job->kernel->arena->unwind = &unwind;
    switch (setjmp(unwind)) {
    case 0:
        if (attempt->reason)
            job_fail(attempt->job, NULL, "internal error: LLVM gave up: %s", attempt->reason);
        generate(&attempt->unit, attempt->job);
        return JOB_DONE;
    case UNWIND_NO_MEMORY:
        return JOB_NO_MEMORY;
    default:
        return JOB_FAILED;
    }
}

static void run_and_close(void *context)
{
    struct attempt *attempt = context;
    attempt->status = catch_failure(attempt);
    unit_close(&attempt->unit);
}

static enum job_status run(struct job *job)
{
    struct arena *arena = job->kernel->arena;
    jmp_buf *outer = arena->unwind;
    char reason[GUARD_REASON_SIZE];
    struct attempt attempt = { .job = job, .status = JOB_NO_MEMORY };
    if (guard_call(run_and_close, &attempt, reason) == GUARD_GAVE_UP)
        attempt.status = catch_failure(&(struct attempt){ .job = job, .reason = reason });
    arena->unwind = outer;
    return attempt.status;
}

struct loading {
    struct host_code *loaded;
    const struct code *code;
    const struct host_symbol *symbols;
    size_t count;
};

static void load_unguarded(void *context)
{
    const struct loading *loading = context;
    jit_load(loading->loaded, loading->code, loading->symbols, loading->count);
}

static bool load(struct host_code *loaded, const struct code *code, const struct host_symbol *symbols, size_t count)
{
    char reason[GUARD_REASON_SIZE] = "out of memory";
    enum guard_outcome outcome = guard_call(load_unguarded, &(struct loading){ loaded, code, symbols, count }, reason);
    if (outcome != GUARD_RETURNED) {
        jit_unload(loaded);
        loaded->out_of_memory = outcome == GUARD_NO_MEMORY;
        (void)snprintf(loaded->error, sizeof loaded->error, "%s", reason);
    }
    return loaded->entry;
}

static struct plugin plugin = { .run = run, .processor_lacks = host_lacks, .load = load, .unload = jit_unload };

static void start(void)
{
    guard_install();
    plugin.host = host_get()->description;
    plugin.processor = host_get()->processor;
    plugin.bad_setting = host_get()->bad_setting;
}

const struct plugin *tile_codegen_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return &plugin;
}
