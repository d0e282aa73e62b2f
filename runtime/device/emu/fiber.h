/* Stacks that take turns on one host thread. */
#ifndef TILE_RUNTIME_DEVICE_EMU_FIBER_H
#define TILE_RUNTIME_DEVICE_EMU_FIBER_H

#include <stdbool.h>
#include <stddef.h>

/* swapcontext makes a system call, and takes fifty times as long as a switch needs to.
 * Define FIBER_UCONTEXT to use it anyway, as a process with shadow stacks must. */
#if defined(__x86_64__) && !defined(FIBER_UCONTEXT)
#define FIBER_OWN_SWITCH 1
#else
#include <ucontext.h>
#endif

/* All zero stands for the host thread's own stack. */
struct fiber {
#ifdef FIBER_OWN_SWITCH
    void *stack_pointer;
#else
    ucontext_t context;
#endif
    void (*run)(void *argument);
    void *argument;
    const void *stack;
    size_t stack_bytes;
    struct fiber *resumer; /* this and the next are for sanitizers */
    void *sanitizer_state;
};

/* Address space whose pages appear when touched; NULL if there is none. */
void *fiber_map_stacks(size_t bytes);
void fiber_unmap_stacks(void *stacks, size_t bytes);

/* Makes the next switch to a zeroed or forgotten fiber call `run`, which must end with fiber_leave. */
void fiber_prepare(struct fiber *fiber, void *stack, size_t bytes, void (*run)(void *), void *argument);
void fiber_switch(struct fiber *from, struct fiber *to);
_Noreturn void fiber_leave(struct fiber *from, struct fiber *to);
/* Drops a prepared fiber that is not running, whether or not it has left. Does nothing to a zeroed one. */
void fiber_forget(struct fiber *fiber);

#endif
