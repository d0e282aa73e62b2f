/* Another thread would not do: the caller's CUDA context, and whatever its callbacks rely on, belong to this one. */
#include "runtime/stack.h"

#include "runtime/device/emu/fiber.h"

#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>

enum { NEEDED_BYTES = 4 << 20, NEW_BYTES = 2 * NEEDED_BYTES, GUARD_BYTES = 64 << 10 };

struct bounds {
    uintptr_t low, high;
};

/* Of the stack in use, as far as we know. A host's coroutine is outside them, and so counts as small. */
static _Thread_local struct bounds bounds;

static void find_bounds(void)
{
    pthread_attr_t attributes;
    void *low;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return;
    if (pthread_attr_getstack(&attributes, &low, &size) == 0)
        bounds = (struct bounds){ (uintptr_t)low, (uintptr_t)low + size };
    pthread_attr_destroy(&attributes);
}

struct stack_switch {
    struct fiber home, away;
    void (*work)(void *context);
    void *context;
};

static void work_and_return(void *context)
{
    struct stack_switch *call = context;
    call->work(call->context);
    fiber_leave(&call->away, &call->home);
}

static bool call_on_new_stack(struct stack_switch *call)
{
    char *stack = fiber_map_stacks(NEW_BYTES);
    bool is_ready = stack && mprotect(stack, GUARD_BYTES, PROT_NONE) == 0;
    if (is_ready) {
        struct bounds outer = bounds;
        bounds = (struct bounds){ (uintptr_t)stack, (uintptr_t)stack + NEW_BYTES };
        fiber_prepare(&call->away, stack, NEW_BYTES, work_and_return, call);
        fiber_switch(&call->home, &call->away);
        fiber_forget(&call->away);
        bounds = outer;
    }
    fiber_unmap_stacks(stack, NEW_BYTES);
    return is_ready;
}

bool stack_call(void (*work)(void *context), void *context)
{
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (!bounds.high)
        find_bounds();
    if (here >= bounds.high || here < bounds.low + NEEDED_BYTES)
        return call_on_new_stack(&(struct stack_switch){ .work = work, .context = context });
    work(context);
    return true;
}

struct task_call {
    struct task *task; /* NULL to start one */
    task_work *work;
    void *context;
    tile_error *err;
    tile_status status;
};

static void call_task(void *context)
{
    struct task_call *call = context;
    call->status = call->task ? task_attempt(call->task, call->work, call->context)
                              : task_run(call->work, call->context, call->err);
}

tile_status stack_run_task(task_work *work, void *context, tile_error *err)
{
    struct task_call call = { .work = work, .context = context, .err = err };
    return stack_call(call_task, &call) ? call.status : FAIL_NO_MEMORY(err);
}

void stack_continue_task(struct task *task, task_work *work, void *context)
{
    struct task_call call = { .task = task, .work = work, .context = context };
    task_check(task, stack_call(call_task, &call) ? call.status : FAIL_NO_MEMORY(task->err));
}
