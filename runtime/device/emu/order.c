/* Memory is sequentially consistent here, so a missing order would never show in a result. Instead each access says
 * what order the source asked for, and this checks that the instructions around it give the block that order. */
#include "runtime/device/emu/machine.h"

#include "compiler/ir/ir.h"

static void check_release(struct thread *thread, enum ir_order instruction)
{
    if (thread->block->now.has_read_only_loads)
        thread_fail(thread, "a release follows a read-only load (ld.global.nc), which nothing can order");
    if (thread->now.unreleased == NEEDS_BARRIER)
        thread_fail(thread, "a release has no barrier since the block's earlier accesses");
    if (thread->now.unreleased == NEEDS_FENCE && !ir_order_releases(instruction))
        thread_fail(thread, "a release has no fence since the block's earlier accesses");
}

/* An update that is acquire-release by default, and whose result nobody reads, acquires only what the thread has
 * otherwise seen to be there. */
static bool must_acquire(const struct thread *thread, int64_t address, union emu_access access)
{
    return ir_order_acquires(access.source_order) &&
           (access.source_order == ORDER_ACQUIRE || access.is_observed || address == thread->now.observed_address);
}

static void begin_acquire(struct thread *thread, union emu_access access)
{
    if (!access.reads)
        thread_fail(thread, "an acquire is dropped: its atomic reads nothing (red)");
    if (thread->block->now.signalling.first)
        thread_fail(thread, "an acquire is dropped: a later load to shared memory is already in flight");
    thread->block->now.acquired_at = ++thread->machine->clock;
    thread->now.unacquired = ir_order_acquires(access.order) ? NEEDS_BARRIER : NEEDS_FENCE;
}

void order_access(struct thread *thread, int64_t address, union emu_access access)
{
    thread->block->now.has_read_only_loads |= access.read_only;
    if (access.writes && ir_order_releases(access.source_order))
        check_release(thread, access.order);
    if (must_acquire(thread, address, access))
        begin_acquire(thread, access);
    if (access.source_order > ORDER_RELAXED)
        return; /* the elements of one ordered access need no order among themselves */
    if (thread->now.unacquired)
        thread_fail(thread, "an acquire is dropped: an access follows it with no %s",
                    thread->now.unacquired == NEEDS_FENCE ? "fence" : "barrier");
    thread->now.unreleased = NEEDS_BARRIER;
    if (access.is_observed)
        thread->now.observed_address = address;
}

void order_barrier(struct thread *thread)
{
    if (thread->now.unreleased == NEEDS_BARRIER)
        thread->now.unreleased = NEEDS_FENCE;
    if (thread->now.unacquired == NEEDS_BARRIER)
        thread->now.unacquired = NEEDS_NOTHING;
}

void emu_fence(struct emu_port *port, int64_t scope)
{
    (void)scope; /* one host thread runs the whole launch */
    struct thread *thread = port_thread(port);
    if (thread->now.unreleased == NEEDS_FENCE)
        thread->now.unreleased = NEEDS_NOTHING;
    if (thread->now.unacquired == NEEDS_FENCE)
        thread->now.unacquired = NEEDS_BARRIER;
}

void order_tma_load(struct thread *thread)
{
    if (thread->block->now.acquired_at > thread->now.global_fenced_at)
        thread_fail(thread, "an acquire is dropped: a TMA load follows it with no proxy fence");
}
