/* Barriers, fences, shuffles, and the primitives that have at most a count. */
#include "runtime/device/emu/machine.h"

#include <sys/param.h>

enum { SM_REGISTERS = 65536, MAX_THREAD_REGISTERS = 256, REGISTER_GRANULE = 8 };

static bool barrier_has_opened(struct thread *thread)
{
    return thread->block->now.barriers[thread->now.operands[0]].generation != thread->now.operands[1];
}

void emu_barrier(struct emu_port *port, int64_t id, int64_t threads, int64_t wait)
{
    struct thread *thread = port_thread(port);
    if (wait)
        order_barrier(thread);
    if (!warp_gather(thread, wait ? "bar.sync" : "bar.arrive", id << 16 | threads))
        return;
    if (id >= NAMED_BARRIERS || threads <= 0 || threads % WARP_LANES || threads > thread->machine->plan->threads)
        thread_fail(thread, "there is no barrier %d of %d threads", (int)id, (int)threads);
    struct named_barrier *barrier = &thread->block->now.barriers[id];
    if (barrier->arrived && barrier->expected != threads)
        thread_fail(thread, "barrier %d is counting to %d threads, not %d", (int)id, barrier->expected, (int)threads);

    thread->now.operands[0] = id;
    thread->now.operands[1] = barrier->generation;
    barrier->expected = (int)threads;
    barrier->arrived += WARP_LANES;
    if (barrier->arrived == threads) {
        barrier->arrived = 0;
        barrier->generation++;
    }
    if (wait)
        thread_wait(thread, barrier_has_opened, "barrier", id);
    warp_release(thread);
}

/* Threads that have exited do not count, so the last exit can open it too. */
static bool cluster_barrier_has_opened(struct thread *thread)
{
    struct cluster *cluster = thread->block->cluster;
    if (cluster->arrived == cluster->live_threads) {
        cluster->arrived = 0;
        cluster->generation++;
    }
    return cluster->generation != thread->now.operands[0];
}

static void cluster_sync(struct thread *thread)
{
    struct cluster *cluster = thread->block->cluster;
    thread->now.operands[0] = cluster->generation;
    cluster->arrived++;
    thread_wait(thread, cluster_barrier_has_opened, "the cluster barrier", -1);
}

uint32_t emu_shuffle(struct emu_port *port, int64_t mode, int64_t word, int64_t lane)
{
    struct thread *thread = port_thread(port), *lanes = thread->warp->lanes;
    thread->now.operands[0] = word;
    thread->now.operands[1] = (mode == HW_SHUFFLE_XOR ? lane ^ thread->lane : lane) % WARP_LANES;
    if (warp_gather(thread, "shfl.sync", mode)) {
        for (int i = 0; i < WARP_LANES; i++)
            lanes[i].now.result = lanes[lanes[i].now.operands[1]].now.operands[0];
        warp_release(thread);
    }
    return (uint32_t)thread->now.result;
}

uint32_t emu_any(struct emu_port *port, int64_t holds)
{
    struct thread *thread = port_thread(port), *lanes = thread->warp->lanes;
    thread->now.operands[0] = holds;
    if (warp_gather(thread, "vote.sync", 0)) {
        bool found = false;
        for (int i = 0; i < WARP_LANES; i++)
            found |= lanes[i].now.operands[0] != 0;
        for (int i = 0; i < WARP_LANES; i++)
            lanes[i].now.result = found;
        warp_release(thread);
    }
    return (uint32_t)thread->now.result;
}

uint32_t emu_elect(struct emu_port *port, int64_t mask)
{
    struct thread *thread = port_thread(port);
    if (warp_gather(thread, "elect.sync", mask))
        warp_release(thread);
    return thread->lane == thread->machine->first_lane;
}

static void warp_signal(struct thread *thread, enum hw_signal which, const char *instruction)
{
    if (!warp_gather(thread, instruction, 0))
        return;
    thread->warp->now.wgmma_fenced |= which == HW_WGMMA_FENCE;
    thread->warp->now.wgmma_commits += which == HW_WGMMA_COMMIT;
    warp_release(thread);
}

void emu_signal(struct emu_port *port, int64_t which)
{
    struct thread *thread = port_thread(port);
    switch ((enum hw_signal)which) {
    case HW_WARP_SYNC:
        if (thread->machine->block_warps == 1)
            order_barrier(thread);
        warp_signal(thread, HW_WARP_SYNC, "bar.warp.sync");
        break;
    case HW_WGMMA_FENCE:
        warp_signal(thread, HW_WGMMA_FENCE, "wgmma.fence");
        break;
    case HW_WGMMA_COMMIT:
        warp_signal(thread, HW_WGMMA_COMMIT, "wgmma.commit_group");
        break;
    case HW_CLUSTER_SYNC:
        cluster_sync(thread);
        break;
    case HW_FENCE_ASYNC_PROXY:
        shared_fence_proxy(thread);
        break;
    case HW_TMA_COMMIT:
        thread->now.store_commits++;
        break;
    case HW_COPY_COMMIT:
        thread->now.copy_commits++;
        break;
    case HW_LOOP_ROUND:
        machine_poll(thread->machine);
        break;
    case HW_FENCE_GLOBAL_PROXY:
        thread->now.global_fenced_at = ++thread->machine->clock;
        break;
    case HW_FENCE_MBARRIER_INIT: /* memory is coherent here, and launches never overlap */
    case HW_GRID_WAIT:
    case HW_GRID_LAUNCH_DEPENDENTS:
        break;
    }
}

static bool take_registers(struct thread *thread)
{
    struct block *block = thread->block;
    if (block->now.spare_registers < thread->now.operands[0])
        return false;
    block->now.spare_registers -= (int)thread->now.operands[0];
    return true;
}

/* A warp can only gain the registers that others in its block have given up. */
static void set_registers(struct thread *thread, int count, bool more)
{
    struct warp *warp = thread->warp;
    if (!warp_gather(thread, more ? "setmaxnreg.inc" : "setmaxnreg.dec", count))
        return;
    int held = warp->now.registers;
    if (!held) {
        held = SM_REGISTERS / (thread->machine->plan->threads * thread->port.min_blocks) & -REGISTER_GRANULE;
        held = MIN(held, MAX_THREAD_REGISTERS);
    }
    if (more ? count < held : count > held)
        thread_fail(thread, "setmaxnreg cannot %s from %d registers to %d", more ? "rise" : "fall", held, count);
    warp->now.registers = count;
    thread->now.operands[0] = count - held;
    if (!take_registers(thread))
        thread_wait(thread, take_registers, "setmaxnreg.inc", count);
    warp_release(thread);
}

void emu_counted(struct emu_port *port, int64_t which, int64_t count)
{
    struct thread *thread = port_thread(port);
    switch ((enum hw_counted)which) {
    case HW_WGMMA_WAIT:
        wgmma_wait(thread, count);
        break;
    case HW_TMA_WAIT:
    case HW_TMA_WAIT_READ:
        tma_wait(thread, count, which == HW_TMA_WAIT_READ);
        break;
    case HW_COPY_WAIT:
        copies_wait(thread, count);
        break;
    case HW_MORE_REGISTERS:
    case HW_FEWER_REGISTERS:
        set_registers(thread, (int)count, which == HW_MORE_REGISTERS);
        break;
    }
}
