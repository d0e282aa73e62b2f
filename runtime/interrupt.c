#include "runtime/interrupt.h"

enum { MILLION = 1000 * 1000, BILLION = 1000 * MILLION };

static _Thread_local struct {
    int (*should_stop)(void *context);
    void *context;
    int64_t asked;
} host;

void tile_set_interrupt(int (*should_stop)(void *context), void *context)
{
    host.should_stop = should_stop;
    host.context = context;
}

int64_t coarse_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / MILLION;
}

bool interrupt_is_possible(void)
{
    return host.should_stop;
}

bool interrupt_is_due(void)
{
    return host.should_stop && coarse_milliseconds() - host.asked >= INTERRUPT_MILLISECONDS;
}

bool interrupt_is_wanted(void)
{
    if (!interrupt_is_due())
        return false;
    bool wanted = host.should_stop(host.context);
    host.asked = coarse_milliseconds();
    return wanted;
}

struct timespec interrupt_deadline(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t nanoseconds = now.tv_nsec + (int64_t)INTERRUPT_MILLISECONDS * MILLION;
    return (struct timespec){ now.tv_sec + nanoseconds / BILLION, nanoseconds % BILLION };
}

bool interrupt_wait(sem_t *done)
{
    for (;;) {
        struct timespec deadline = interrupt_deadline();
        if (sem_timedwait(done, &deadline) == 0)
            return true;
        if (interrupt_is_wanted())
            return false;
    }
}
