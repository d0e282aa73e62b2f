#include "runtime/module/background.h"

#include "runtime/interrupt.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { STACK_BYTES = 32 << 20 };

/* All that the thread writes to. */
struct errand {
    const struct plugin *plugin;
    struct job job;
    struct job_function function;
    struct arena arena;
    struct text explanation, dump;
    enum job_status status;
    sem_t done;
    atomic_bool is_stray; /* changes under the lock */
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t none_left;
    atomic_int count;
    struct arena kept;
} strays = { .lock = PTHREAD_MUTEX_INITIALIZER, .none_left = PTHREAD_COND_INITIALIZER };

/* LLVM's destructors must not run under a stray. */
static void await_strays(void)
{
    pthread_mutex_lock(&strays.lock);
    while (strays.count)
        pthread_cond_wait(&strays.none_left, &strays.lock);
    pthread_mutex_unlock(&strays.lock);
}

/* The C library's, behind C++'s thread_local. */
int __cxa_thread_atexit_impl(void (*destroy)(void *object), void *object, void *library); /* NOLINT */

static void await_strays_at_thread_end(void *unused)
{
    (void)unused;
    await_strays();
}

/* A stray goes on adding destructors, which would run ahead of any atexit handler of ours. Only those of the exiting
 * thread's own variables run earlier, and that is nearly always the main thread. */
static void await_strays_before_destructors(void)
{
    static pid_t registered;
    if (gettid() != getpid() || registered == getpid())
        return;
    registered = getpid();
    __cxa_thread_atexit_impl(await_strays_at_thread_end, NULL, &strays);
}

void background_free(struct arena *arena)
{
    if (strays.count) {
        await_strays_before_destructors();
        pthread_mutex_lock(&strays.lock);
        if (strays.count)
            arena_absorb(&strays.kept, arena);
        pthread_mutex_unlock(&strays.lock);
    }
    arena_free(arena);
}

static void errand_free(struct errand *errand)
{
    arena_free(&errand->arena);
    sem_destroy(&errand->done);
    free(errand);
}

static void *run_errand(void *context)
{
    struct errand *errand = context;
    errand->status = errand->plugin->run(&errand->job);
    pthread_mutex_lock(&strays.lock);
    if (errand->is_stray) {
        errand_free(errand);
        if (--strays.count == 0) {
            arena_free(&strays.kept);
            pthread_cond_broadcast(&strays.none_left);
        }
    } else {
        sem_post(&errand->done);
    }
    pthread_mutex_unlock(&strays.lock);
    return NULL;
}

/* A fork copies no thread. */
static void forget_strays(void)
{
    strays.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    strays.count = 0;
}

static void prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_strays);
}

/* False if the errand has ended meanwhile. */
static bool leave_behind(struct errand *errand)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_for_forks);
    (void)atexit(await_strays); /* each time, to stay ahead of the destructors that LLVM has added since */
    pthread_mutex_lock(&strays.lock);
    bool is_running = sem_trywait(&errand->done) != 0;
    errand->is_stray = is_running;
    strays.count += is_running;
    pthread_mutex_unlock(&strays.lock);
    return is_running;
}

static bool start(struct errand *errand, pthread_t *thread)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    sigset_t all, old; /* the program's signals are not for this thread */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool started = pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 &&
                   pthread_create(thread, &attributes, run_errand, errand) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

/* Goes on with the text `from`, if there is one, in `to` and another arena. */
static struct text *move_text(struct text *to, const struct text *from, struct arena *arena)
{
    if (!from)
        return NULL;
    *to = *from;
    to->arena = arena;
    return to;
}

static void move_job(struct job *to, const struct job *from, struct arena *arena, struct text *explanation,
                     struct text *dump)
{
    *to = *from;
    to->kernel->arena = arena;
    to->explanation = move_text(explanation, from->explanation, arena);
    to->dump = move_text(dump, from->dump, arena);
}

enum job_status background_run(struct task *task, const struct plugin *plugin, struct job *job)
{
    if (!interrupt_is_possible())
        return plugin->run(job);
    struct errand *errand = calloc(1, sizeof *errand);
    if (!errand)
        return JOB_NO_MEMORY;
    errand->plugin = plugin;
    sem_init(&errand->done, 0, 0);
    move_job(&errand->job, job, &errand->arena, &errand->explanation, &errand->dump);
    errand->job.is_unwanted = &errand->is_stray;
    if (job->function) /* it may be on the caller's stack */
        errand->job.function = memcpy(&errand->function, job->function, sizeof *job->function);

    pthread_t thread;
    bool started = start(errand, &thread), interrupted = started && !interrupt_wait(&errand->done);
    if (interrupted && leave_behind(errand)) {
        pthread_detach(thread);
        task_abandon(task, FAIL_INTERRUPTED(task->err));
    }
    if (started)
        pthread_join(thread, NULL);
    enum job_status status = started ? errand->status : JOB_NO_MEMORY;
    errand->job.function = job->function;
    errand->job.is_unwanted = NULL;
    move_job(job, &errand->job, &task->arena, job->explanation, job->dump);
    arena_absorb(&task->arena, &errand->arena);
    errand_free(errand);
    if (interrupted)
        task_abandon(task, FAIL_INTERRUPTED(task->err));
    return status;
}
