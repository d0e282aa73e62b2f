#include "compiler/plugin.h"

#include "compiler/cpu/cpu.h"
#include "compiler/gpu/gpu.h"
#include "compiler/llvm/host.h"
#include "compiler/llvm/jit.h"
#include "compiler/opt/opt.h"

#include <llvm-c/ErrorHandling.h>
#include <pthread.h>
#include <stdio.h>

static _Thread_local struct unit *running;

/* The last resort, after every check. LLVM cannot be resumed or cleaned up from here, so what it holds is lost;
 * but if this returned, it would end the process. */
static void abandon_job(const char *reason)
{
    if (!running) {
        /* Another user of LLVM in this process gets what it would have had. */
        (void)fprintf(stderr, "LLVM ERROR: %s\n", reason);
        return;
    }
    running->context = NULL;
    job_fail(running->job, NULL, "internal error: LLVM gave up: %s", reason);
}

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

static enum job_status run_guarded(struct unit *unit, struct job *job, jmp_buf *unwind)
{
    switch (setjmp(*unwind)) {
    case 0:
        generate(unit, job);
        return JOB_DONE;
    case UNWIND_NO_MEMORY:
        return JOB_NO_MEMORY;
    default:
        return JOB_FAILED;
    }
}

static enum job_status run(struct job *job)
{
    struct arena *arena = job->kernel->arena;
    jmp_buf unwind, *outer = arena->unwind;
    struct unit unit = { 0 };
    arena->unwind = &unwind;
    running = &unit;
    enum job_status status = run_guarded(&unit, job, &unwind);
    running = NULL;
    unit_close(&unit);
    arena->unwind = outer;
    return status;
}

static struct plugin plugin = { .run = run, .processor_lacks = host_lacks, .load = jit_load, .unload = jit_unload };

static void start(void)
{
    LLVMInstallFatalErrorHandler(abandon_job);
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
