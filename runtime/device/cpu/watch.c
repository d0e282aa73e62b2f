#include "runtime/device/cpu/watch.h"

#include "compiler/cpu/abi.h"
#include "runtime/bundle/wire.h"
#include "runtime/device/cpu/pool.h"
#include "runtime/interrupt.h"

enum {
    MAX_PACE = 64,
    TICK_MILLISECONDS = 250,
    DEADLOCK_TICKS = 20, /* ticks. They are counted as they are seen, so a process that was suspended has used none. */
    COUNT_BITS = 16,
    COUNT_MASK = (1 << COUNT_BITS) - 1,
};

static _Thread_local struct watcher *current;

static void catch_end(struct watcher *watcher, watched_work *work, void *context)
{
    if (!setjmp(watcher->unwind))
        work(watcher, context);
}

void watch_run(struct watch *watch, watched_work *work, void *context)
{
    struct watcher watcher, *outer = current; /* an extern def may launch another kernel */
    watcher.watch = watch;
    watcher.end = watcher.polled = watcher.pace = watcher.round = watcher.tick = watcher.age = 0;
    watcher.observed = watcher.state = watcher.active = 0;
    current = &watcher;
    bool is_parallel = watch->blocks > 1; /* the counting would show in the smallest launches */
    if (is_parallel)
        watch->active += (1 << COUNT_BITS) + 1;
    catch_end(&watcher, work, context);
    if (is_parallel)
        watch->active += (1 << COUNT_BITS) - 1;
    current = outer;
}

void watch_idle(struct watch *watch)
{
    if (watch->status != TILE_EINTERRUPT && interrupt_is_wanted())
        watch->status = TILE_EINTERRUPT;
}

/* A block holds nothing that must be given back. */
void watch_poll(void)
{
    watch_idle(current->watch);
    if (current->watch->status != TILE_OK)
        longjmp(current->unwind, 1);
}

int64_t watch_pace(struct watcher *watcher)
{
    watch_poll();
    int64_t now = coarse_milliseconds();
    watcher->pace = now != watcher->polled ? 1 : watcher->pace < MAX_PACE ? 2 * watcher->pace : MAX_PACE;
    watcher->polled = now;
    return watcher->pace;
}

/* In the loops of older bundles, this is the only call. */
void watch_relax(int32_t round)
{
    pool_relax(round);
    if ((uint32_t)round % CPU_WAIT_ROUNDS == CPU_WAIT_ROUNDS - 1)
        watch_poll();
}

void watch_observe(const void *bytes, int64_t size)
{
    current->observed = 31 * current->observed + hash_bytes(bytes, (size_t)size).low;
}

/* Gives how many threads have been found stuck in this tick, the caller included. */
static uint64_t count_as_stuck(struct watch *watch, uint64_t tick)
{
    uint64_t stuck_count = watch->stuck_count, next;
    do {
        if (stuck_count >> COUNT_BITS > tick)
            return 0;
        next = (stuck_count >> COUNT_BITS == tick ? stuck_count : tick << COUNT_BITS) + 1;
    } while (!atomic_compare_exchange_weak(&watch->stuck_count, &stuck_count, next));
    return next & COUNT_MASK;
}

void watch_wait(int64_t round)
{
    struct watcher *watcher = current;
    struct watch *watch = watcher->watch;
    uint64_t active = watch->active;
    int64_t tick = coarse_milliseconds() / TICK_MILLISECONDS;
    bool is_same =
        round == watcher->round + CPU_WAIT_ROUNDS && watcher->observed == watcher->state && active == watcher->active;
    bool is_new_tick = tick != watcher->tick;
    watcher->age = is_same ? watcher->age + is_new_tick : 0;
    watcher->round = round;
    watcher->tick = tick;
    watcher->active = active;
    watcher->state = watcher->observed;
    watcher->observed = 0;
    if (watcher->age < DEADLOCK_TICKS || !is_new_tick)
        return;
    if (watcher->block + 1 < watcher->end || watch->next < watch->blocks)
        watch->stuck = watcher->block + 1;
    tile_status running = TILE_OK;
    if (count_as_stuck(watch, (uint64_t)tick) == (active & COUNT_MASK) && watch->stuck)
        atomic_compare_exchange_strong(&watch->status, &running, TILE_EDEVICE);
}
