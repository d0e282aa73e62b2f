/* The watchdog. It ends a CPU launch when the host interrupts it, or when all its threads wait for blocks that cannot
 * start. */
#ifndef TILE_RUNTIME_DEVICE_CPU_WATCH_H
#define TILE_RUNTIME_DEVICE_CPU_WATCH_H

#include "runtime/error.h"

#include <setjmp.h>
#include <stdatomic.h>

/* What the threads of one launch share. All starts as zero but `blocks`. */
struct watch {
    int64_t blocks;
    _Atomic int64_t next;         /* the first that no thread has taken */
    _Atomic tile_status status;   /* TILE_EDEVICE for a deadlock */
    _Atomic uint64_t active;      /* how often a thread has come or gone, above how many are at work */
    _Atomic uint64_t stuck_count; /* a tick of the clock, above how many threads have been found stuck in it */
    _Atomic int64_t stuck;        /* a block with others behind it that is among those, plus one */
};

/* One thread's part. */
struct watcher {
    struct watch *watch;
    int64_t block, end; /* the one that is running, and the end of those that this thread has taken */
    jmp_buf unwind;

    int64_t polled, pace;     /* see watch_pace */
    uint64_t observed;        /* a hash of what the waiting loop in hand has shown of its state */
    uint64_t state, active;   /* as they were when it was last seen, */
    int64_t round, tick, age; /* and for how many ticks they have been so */
};

typedef void watched_work(struct watcher *watcher, void *context);

/* Calls `work`, which the functions below may cut short. */
void watch_run(struct watch *watch, watched_work *work, void *context);
/* For the thread that launched, while it waits for the others. */
void watch_idle(struct watch *watch);
/* Polls between blocks, and says how many times the kernel's grain may run before it is called again. */
int64_t watch_pace(struct watcher *watcher);

/* What generated code calls: see compiler/cpu/abi.h. */
void watch_poll(void);
void watch_relax(int32_t round);
void watch_observe(const void *bytes, int64_t size);
void watch_wait(int64_t round);

#endif
