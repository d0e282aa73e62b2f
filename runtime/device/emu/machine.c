/* A launch from start to end: its limits, its resources and its faults. */
#include "runtime/device/emu/machine.h"

#include "runtime/interrupt.h"

#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Each is as many SMs as a cluster has blocks. Few, so that persistent loops go round; odd, so they end unevenly.
     */
    CLUSTERS_AT_FIRST = 2,
    SCHEDULER_STACK_BYTES = 256 << 10,
    WORKSPACE_ALIGNMENT = 256,
    POLLS_BETWEEN_CLOCKS = 64,
};

static _Noreturn void stop(struct machine *machine, tile_status status)
{
    machine->status = status;
    machine->has_ended = true;
    fiber_leave(machine->running, &machine->caller);
}

/* The host's function runs on the host's own stack. */
void machine_poll(struct machine *machine)
{
    if (++machine->polls % POLLS_BETWEEN_CLOCKS == 0 && interrupt_is_due())
        fiber_switch(machine->running, &machine->caller);
}

void machine_fail(struct machine *machine, const char *format, ...)
{
    char message[MAX_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    stop(machine, FAIL(machine->err, TILE_EDEVICE, "emulator: %s", message));
}

void thread_fail(struct thread *thread, const char *format, ...)
{
    char message[MAX_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    const int32_t *registers = thread->port.registers;
    machine_fail(thread->machine, "block (%d, %d, %d), thread %d: %s", registers[HW_BLOCK_X], registers[HW_BLOCK_Y],
                 registers[HW_BLOCK_Z], thread_index(thread), message);
}

void *machine_check_memory(struct machine *machine, void *memory)
{
    if (!memory)
        stop(machine, FAIL_NO_MEMORY(machine->err));
    return memory;
}

void *machine_allocate(struct machine *machine, size_t count, size_t size)
{
    return machine_check_memory(machine, calloc(count ? count : 1, size));
}

void queue_append(struct queue *queue, struct pending *pending)
{
    pending->next = NULL;
    *(queue->last ? &queue->last->next : &queue->first) = pending;
    queue->last = pending;
}

struct pending *queue_add(struct queue *queue, struct thread *issuer, size_t data_bytes)
{
    struct pending *pending = machine_check_memory(issuer->machine, malloc(sizeof *pending + data_bytes));
    *pending = (struct pending){ .issuer = issuer };
    queue_append(queue, pending);
    return pending;
}

struct pending *queue_remove(struct queue *queue, struct pending *previous)
{
    struct pending **link = previous ? &previous->next : &queue->first, *pending = *link;
    *link = pending->next;
    if (queue->last == pending)
        queue->last = previous;
    return pending;
}

struct pending *queue_take_before(struct queue *queue, int64_t group)
{
    return queue->first && queue->first->group < group ? queue_remove(queue, NULL) : NULL;
}

void queue_clear(struct queue *queue)
{
    while (queue->first)
        free(queue_remove(queue, NULL));
}

static void check_limits(struct machine *machine)
{
    const struct launch_plan *plan = machine->plan;
    int sm = machine->program->sm;
    int shared_limit = target_shared_bytes(&(struct target){ .sm = sm });
    if (plan->threads < WARP_LANES || plan->threads > MAX_BLOCK_THREADS || plan->threads % WARP_LANES)
        machine_fail(machine, "a block cannot have %d threads", plan->threads);
    if (plan->shared_bytes < 0 || plan->shared_bytes > shared_limit)
        machine_fail(machine, "a block asks for %d bytes of shared memory, and sm_%d has %d", plan->shared_bytes, sm,
                     shared_limit);
    if (machine->cluster_blocks > MAX_CLUSTER_BLOCKS || machine->grid[0] % machine->cluster_blocks)
        machine_fail(machine, "%u blocks cannot form clusters of %d", machine->grid[0], machine->cluster_blocks);
}

static void make_workspace(struct machine *machine)
{
    size_t bytes;
    if (!machine->plan->workspace_bytes)
        return;
    if (__builtin_mul_overflow(machine->plan->workspace_bytes, machine->block_count, &bytes) ||
        posix_memalign(&machine->workspace, WORKSPACE_ALIGNMENT, QUEUE_BYTES + bytes))
        stop(machine, FAIL_NO_MEMORY(machine->err));
    char *queue = memset(machine->workspace, machine->plan->schedule == SCHEDULE_QUEUE ? 0 : POISON, QUEUE_BYTES);
    machine->header->workspace = (uintptr_t)memset(queue + QUEUE_BYTES, POISON, bytes);
}

/* On a fiber of its own, so that a fault anywhere is one switch back to the caller. */
static void machine_main(void *argument)
{
    struct machine *machine = argument;
    check_limits(machine);
    tensor_maps_encode(machine);
    make_workspace(machine);
    schedule_run(machine);
    stop(machine, TILE_OK);
}

tile_status emu_run(const struct emu_program *program, struct launch_header *header, tile_error *err)
{
    const struct launch_plan *plan = program->plan;
    struct machine machine = { .program = program,
                               .plan = plan,
                               .header = header,
                               .cluster_blocks = plan->cluster > 1 ? plan->cluster : 1,
                               .block_warps = plan->threads / WARP_LANES,
                               .clusters_wanted = CLUSTERS_AT_FIRST,
                               .random = program->seed,
                               .err = err };
    int64_t resident = (int64_t)EMULATED_SMS * machine.cluster_blocks * plan->blocks_per_sm;
    launch_hardware_grid(plan, header, plan->schedule == SCHEDULE_QUEUE ? MAX_RESIDENT_BLOCKS : resident, machine.grid);
    machine.block_count = (int64_t)machine.grid[0] * machine.grid[1] * machine.grid[2];

    void *stack = fiber_map_stacks(SCHEDULER_STACK_BYTES);
    if (!stack)
        return FAIL_NO_MEMORY(err);
    header->workspace = 0;
    fiber_prepare(&machine.scheduler, stack, SCHEDULER_STACK_BYTES, machine_main, &machine);
    machine.running = &machine.scheduler;
    do {
        fenv_t callers; /* it may flush subnormals, round another way or trap */
        (void)fegetenv(&callers);
        (void)fesetenv(FE_DFL_ENV);
        fiber_switch(&machine.caller, machine.running);
        (void)fesetenv(&callers);
    } while (!machine.has_ended && !interrupt_is_wanted());
    if (!machine.has_ended)
        machine.status = FAIL_INTERRUPTED(err);

    fiber_forget(&machine.scheduler);
    fiber_unmap_stacks(stack, SCHEDULER_STACK_BYTES);
    blocks_free(&machine);
    free(machine.mma_operands);
    free(machine.workspace);
    for (int i = 0; i < MAX_TENSOR_MAPS; i++)
        free(machine.tensor_maps[i]);
    return machine.status;
}
