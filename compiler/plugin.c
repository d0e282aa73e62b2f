#include "compiler/plugin.h"

#include "compiler/cpu/cpu.h"
#include "compiler/gpu/gpu.h"
#include "compiler/llvm/guard.h"
#include "compiler/llvm/host.h"
#include "compiler/opt/opt.h"

#include <pthread.h>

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

static struct plugin plugin = { .run = run };

static void start(void)
{
    guard_install();
    plugin.host = host_get(CPU_NATIVE)->description;
    plugin.processor = host_get(CPU_NATIVE)->processor;
}

const struct plugin *tile_codegen_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return &plugin;
}
