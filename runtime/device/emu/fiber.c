#include "runtime/device/emu/fiber.h"

#include <stdint.h>
#include <sys/mman.h>

#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define WITH_ASAN 1
#elif defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#define WITH_TSAN 1
#endif

void *fiber_map_stacks(size_t bytes)
{
    void *stacks = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stacks == MAP_FAILED)
        return NULL;
    (void)madvise(stacks, bytes, MADV_NOHUGEPAGE); /* most stacks use one small page */
    return stacks;
}

void fiber_unmap_stacks(void *stacks, size_t bytes)
{
    if (stacks)
        (void)munmap(stacks, bytes);
}

static inline void note_arrival(struct fiber *fiber)
{
#ifdef WITH_ASAN
    __sanitizer_finish_switch_fiber(fiber->sanitizer_state, &fiber->resumer->stack, &fiber->resumer->stack_bytes);
#else
    (void)fiber;
#endif
}

static void start(struct fiber *fiber)
{
    note_arrival(fiber);
    fiber->run(fiber->argument);
}

#ifdef FIBER_OWN_SWITCH

enum { SAVED_REGISTERS = 6 };

/* `to` stays in the first argument's register, which is how a new fiber's `start` receives it. */
void tile_fiber_jump(struct fiber *to, struct fiber *from);
__asm__(".pushsection .text\n"
        ".globl tile_fiber_jump\n"
        ".hidden tile_fiber_jump\n"
        ".type tile_fiber_jump, @function\n"
        "tile_fiber_jump:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rsi)\n"
        "mov (%rdi), %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n"
        ".size tile_fiber_jump, . - tile_fiber_jump\n"
        ".popsection");

static void prepare_context(struct fiber *fiber, void *stack)
{
    uintptr_t *top = (uintptr_t *)((char *)stack + fiber->stack_bytes);
    *--top = 0; /* where a call would have left its return address */
    *--top = (uintptr_t)start;
    for (int i = 0; i < SAVED_REGISTERS; i++)
        *--top = 0;
    fiber->stack_pointer = top;
}

#else

/* makecontext passes only ints. */
static void start_from_halves(unsigned high, unsigned low)
{
    start((struct fiber *)(uintptr_t)((uint64_t)high << 32 | low));
}

static void tile_fiber_jump(struct fiber *to, struct fiber *from)
{
    (void)swapcontext(&from->context, &to->context);
}

static void prepare_context(struct fiber *fiber, void *stack)
{
    uint64_t address = (uintptr_t)fiber;
    (void)getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = fiber->stack_bytes };
    fiber->context.uc_link = NULL;
    makecontext(&fiber->context, (void (*)(void))start_from_halves, 2, (unsigned)(address >> 32), (unsigned)address);
}

#endif

void fiber_prepare(struct fiber *fiber, void *stack, size_t bytes, void (*run)(void *), void *argument)
{
    *fiber = (struct fiber){ .run = run, .argument = argument, .stack = stack, .stack_bytes = bytes };
    prepare_context(fiber, stack);
#ifdef WITH_TSAN
    fiber->sanitizer_state = __tsan_create_fiber(0);
#endif
}

static inline void jump(struct fiber *from, struct fiber *to, bool for_good)
{
    (void)for_good;
#if defined(WITH_ASAN)
    to->resumer = from;
    __sanitizer_start_switch_fiber(for_good ? NULL : &from->sanitizer_state, to->stack, to->stack_bytes);
#elif defined(WITH_TSAN)
    from->sanitizer_state = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(to->sanitizer_state, 0);
#endif
    tile_fiber_jump(to, from);
    note_arrival(from);
}

void fiber_switch(struct fiber *from, struct fiber *to)
{
    jump(from, to, false);
}

void fiber_leave(struct fiber *from, struct fiber *to)
{
    jump(from, to, true);
    __builtin_trap();
}

void fiber_forget(struct fiber *fiber)
{
    if (!fiber->run)
        return;
#if defined(WITH_ASAN) && defined(FIBER_OWN_SWITCH)
    /* Frames that never returned have left their red zones. */
    const char *top = (const char *)fiber->stack + fiber->stack_bytes;
    __asan_unpoison_memory_region(fiber->stack_pointer, top - (char *)fiber->stack_pointer);
#elif defined(WITH_ASAN)
    __asan_unpoison_memory_region(fiber->stack, fiber->stack_bytes);
#elif defined(WITH_TSAN)
    __tsan_destroy_fiber(fiber->sanitizer_state);
#endif
    fiber->run = NULL;
}
