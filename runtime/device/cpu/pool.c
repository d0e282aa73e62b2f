/* There are no locks here, only atomics and futexes, so that a fork can leave nothing held. */
#include "runtime/device/cpu/pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SPIN_ROUNDS = 2048, /* some 50 microseconds, in which the next launch needs no system call */
    YIELD_EVERY = 256,
};

struct worker {
    struct pool *pool;
    pthread_t thread;
    struct scratch scratch;
};

/* A number that threads can wait on. */
struct signal {
    atomic_int value, sleepers;
};

struct pool {
    _Atomic pid_t user; /* the process one of whose threads has the pool, or 0 */
    pid_t home;         /* the process that the workers run in */
    pool_work *work;
    void *context;
    struct signal launches, finished;
    atomic_int vacancies; /* how many more workers may join */
    atomic_bool closing;
    int started, max_workers;
    struct worker workers[];
};

void pool_relax(int32_t round)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
    if ((uint32_t)round % YIELD_EVERY == YIELD_EVERY - 1)
        sched_yield();
}

/* Gives the new value. `idle` may be NULL. */
static int await_change(struct signal *signal, int old, void (*idle)(void *context), void *context)
{
    static const struct timespec nap = { .tv_nsec = 50L * 1000 * 1000 };
    for (int round = 0; round < SPIN_ROUNDS && signal->value == old; round++)
        pool_relax(round);
    while (signal->value == old) {
        signal->sleepers++;
        syscall(SYS_futex, &signal->value, FUTEX_WAIT_PRIVATE, old, idle ? &nap : NULL, NULL, 0);
        signal->sleepers--;
        if (idle)
            idle(context);
    }
    return signal->value;
}

static void advance(struct signal *signal, int wanted)
{
    signal->value++;
    if (signal->sleepers > 0)
        syscall(SYS_futex, &signal->value, FUTEX_WAKE_PRIVATE, wanted, NULL, NULL, 0);
}

static bool join_launch(struct pool *pool)
{
    int vacancies = pool->vacancies;
    while (vacancies > 0)
        if (atomic_compare_exchange_weak(&pool->vacancies, &vacancies, vacancies - 1))
            return true;
    return false;
}

static void *worker_main(void *argument)
{
    struct worker *worker = argument;
    struct pool *pool = worker->pool;
    for (int seen = pool->launches.value; !pool->closing; seen = await_change(&pool->launches, seen, NULL, NULL)) {
        if (join_launch(pool)) {
            pool->work(pool->context, &worker->scratch);
            advance(&pool->finished, 1);
        }
    }
    return NULL;
}

/* If the system refuses a thread, the others do its share. */
static void start_workers(struct pool *pool, int count)
{
    /* The program's signals are not for these threads. */
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    for (; pool->started < count; pool->started++) {
        struct worker *worker = &pool->workers[pool->started];
        worker->pool = pool;
        if (pthread_create(&worker->thread, NULL, worker_main, worker) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

/* A fork copies no thread, and may have caught a worker changing its scratch memory, which is therefore left alone. */
static void forget_workers(struct pool *pool, pid_t process)
{
    for (int i = 0; i < pool->max_workers; i++)
        pool->workers[i].scratch = (struct scratch){ 0 };
    pool->started = 0;
    pool->vacancies = pool->launches.sleepers = pool->finished.sleepers = 0;
    pool->home = process;
}

static bool acquire(struct pool *pool)
{
    pid_t process = getpid(), user = pool->user;
    if (user == process || !atomic_compare_exchange_strong(&pool->user, &user, process))
        return false;
    if (pool->home != process)
        forget_workers(pool, process);
    return true;
}

void pool_run(struct pool *pool, int workers, pool_work *work, void (*idle)(void *context), void *context,
              struct scratch *own)
{
    workers = MIN(workers, pool->max_workers);
    if (workers <= 0 || !acquire(pool)) {
        work(context, own);
        return;
    }
    pool->work = work;
    pool->context = context;
    pool->finished.value = 0;
    pool->vacancies = workers;
    advance(&pool->launches, workers);
    if (pool->started < workers)
        start_workers(pool, workers);
    work(context, own);
    int joined = workers - atomic_exchange(&pool->vacancies, 0);
    for (int finished = pool->finished.value; finished < joined;)
        finished = await_change(&pool->finished, finished, idle, context);
    pool->user = 0;
}

struct pool *pool_new(int max_workers)
{
    struct pool *pool = calloc(1, sizeof *pool + (size_t)max_workers * sizeof pool->workers[0]);
    if (pool)
        pool->max_workers = max_workers;
    return pool;
}

void pool_free(struct pool *pool)
{
    if (pool && pool->home == getpid()) {
        pool->closing = true;
        advance(&pool->launches, INT_MAX);
        for (int i = 0; i < pool->started; i++) {
            pthread_join(pool->workers[i].thread, NULL);
            free(pool->workers[i].scratch.bytes);
        }
    }
    free(pool);
}
