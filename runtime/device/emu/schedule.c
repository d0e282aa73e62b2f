/* Who runs when. A warp is chosen at random and keeps the processor until none of its lanes can go on; so does a lane
 * within its warp. Whatever order the code does not enforce is thus broken by as wide a margin as possible. */
#include "runtime/device/emu/machine.h"

#include <stdio.h>

enum {
    POLLS_BEFORE_SPINNING = 64,
    POLLS_BEFORE_DEADLOCK = 1 << 17,
    FAVOURED_SHARE = 4,
};

#define AS_INITIALIZER(result, name, ...) .name = emu_##name,
static const struct emu_calls calls = { EMU_CALLS(AS_INITIALIZER) };

static uint32_t random_below(struct machine *machine, uint32_t bound)
{
    machine->random = machine->random * 6364136223846793005U + 1442695040888963407U; /* Knuth's generator */
    return (uint32_t)((machine->random >> 32) * bound >> 32);
}

static uint32_t lane_bit(const struct thread *thread)
{
    return 1U << thread->lane;
}

/* The next lane of the warp that can run, or else the scheduler. */
static struct fiber *next_fiber(struct machine *machine, struct warp *warp)
{
    uint32_t runnable = warp->now.runnable, later = runnable & UINT32_MAX << machine->first_lane;
    machine->running = runnable ? &warp->lanes[__builtin_ctz(later ? later : runnable)].fiber : &machine->scheduler;
    return machine->running;
}

static void suspend(struct thread *thread, const char *what, int64_t detail)
{
    thread->now.waits_for = what;
    thread->now.wait_detail = detail;
    thread->warp->now.runnable &= ~lane_bit(thread);
    fiber_switch(&thread->fiber, next_fiber(thread->machine, thread->warp));
}

void thread_wait(struct thread *thread, wait_test *is_over, const char *what, int64_t detail)
{
    thread->now.is_over = is_over;
    thread->warp->now.waiting |= lane_bit(thread);
    suspend(thread, what, detail);
}

static bool at_once(struct thread *thread)
{
    (void)thread;
    return true;
}

static bool all_clusters_spin(const struct machine *machine)
{
    for (int i = 0; i < machine->cluster_count; i++)
        if (machine->clusters[i]->live_threads && machine->clusters[i]->spins_until <= machine->progress)
            return false;
    return true;
}

/* A thread that spins may be waiting for a block that a real GPU would already be running. */
static void note_spin(struct thread *thread)
{
    struct machine *machine = thread->machine;
    thread->block->cluster->spins_until = machine->progress + 1;
    machine->all_spin_until = all_clusters_spin(machine) ? machine->progress + 1 : 0;
    /* A persistent grid is sized for the whole card, and must not count on having it. */
    if ((machine->plan->schedule == SCHEDULE_GRID || machine->plan->schedule == SCHEDULE_QUEUE) &&
        (machine->clusters_wanted + 1) * machine->cluster_blocks <= MAX_RESIDENT_BLOCKS)
        machine->clusters_wanted++;
}

static void count_poll(struct thread *thread, int64_t address)
{
    struct machine *machine = thread->machine;
    int64_t *recent = thread->now.polled_addresses; /* two, since a waiting loop may also look for failures */
    bool is_new = recent[0] != address && recent[1] != address;
    if (recent[0] != address) {
        recent[1] = recent[0];
        recent[0] = address;
    }
    if (is_new || thread->now.polled_progress != machine->progress) {
        thread->now.polled_progress = machine->progress;
        thread->now.polls = 0;
    }
    if (++thread->now.polls == POLLS_BEFORE_DEADLOCK)
        thread_fail(thread, "deadlock: it spins on address %#llx, which nothing writes", (unsigned long long)address);
    if (thread->now.polls % POLLS_BEFORE_SPINNING == 0)
        note_spin(thread);
}

void thread_yield(struct thread *thread, int64_t polled)
{
    if (polled)
        count_poll(thread, polled);
    thread_wait(thread, at_once, "its turn", -1);
}

static struct thread *first_gathered(struct warp *warp)
{
    return &warp->lanes[__builtin_ctz(warp->now.gathered)];
}

static void check_none_skips(struct warp *warp)
{
    if (warp->now.gathered && warp->now.exited)
        thread_fail(first_gathered(warp), "%s needs the whole warp, but lane %d exits without it",
                    first_gathered(warp)->now.waits_for, __builtin_ctz(warp->now.exited));
}

bool warp_gather(struct thread *thread, const char *instruction, int64_t uniform)
{
    struct warp *warp = thread->warp;
    if (warp->now.gathered) {
        struct thread *other = first_gathered(warp);
        if (other->now.waits_for != instruction)
            thread_fail(thread, "%s needs the whole warp, but lane %d is at %s", instruction, other->lane,
                        other->now.waits_for);
        if (warp->now.uniform != uniform)
            thread_fail(thread, "the lanes of a warp disagree on the operands of %s", instruction);
    }
    warp->now.uniform = uniform;
    warp->now.gathered |= lane_bit(thread);
    thread->now.waits_for = instruction;
    check_none_skips(warp);
    if (warp->now.gathered == UINT32_MAX) {
        warp->now.gathered = 0;
        return true;
    }
    suspend(thread, instruction, -1);
    return false;
}

void warp_release(struct thread *thread)
{
    thread->warp->now.runnable = UINT32_MAX;
}

static void finish_block(struct thread *last)
{
    struct block *block = last->block;
    for (struct pending *pending = block->now.signalling.first; pending; pending = pending->next)
        if (pending->map)
            thread_fail(last, "the block exits with a TMA load in flight to shared offset %d", pending->offset);
    for (int i = 0; i < last->machine->block_warps; i++)
        if (block->warps[i].now.wgmmas != block->warps[i - i % WARPGROUP_WARPS].now.wgmmas)
            thread_fail(block->warps[i].lanes, "wgmma needs the whole warpgroup, but its warps ran different numbers");
}

void thread_main(void *argument)
{
    struct thread *thread = argument;
    struct machine *machine = thread->machine;
    struct warp *warp = thread->warp;
    machine->program->kernel(&thread->port, &calls, machine->header);

    tma_finish(thread);
    warp->now.exited |= lane_bit(thread);
    warp->now.runnable &= ~lane_bit(thread);
    check_none_skips(warp);
    if (!--thread->block->now.live_threads)
        finish_block(thread);
    thread->block->cluster->live_threads--;
    machine->progress++;
    thread->now.waits_for = NULL;
    thread->now.wait_detail = -1;
    fiber_leave(&thread->fiber, next_fiber(machine, warp));
}

static bool can_run(struct warp *warp)
{
    for (uint32_t lanes = warp->now.waiting; lanes; lanes &= lanes - 1) {
        struct thread *thread = &warp->lanes[__builtin_ctz(lanes)];
        if (thread->now.is_over(thread)) {
            warp->now.waiting &= ~lane_bit(thread);
            warp->now.runnable |= lane_bit(thread);
        }
    }
    return warp->now.runnable != 0;
}

static struct block *resident_block(struct machine *machine, int index)
{
    return &machine->clusters[index / machine->cluster_blocks]->blocks[index % machine->cluster_blocks];
}

static struct warp *choose_among(struct machine *machine, int first_cluster, int clusters)
{
    int cluster_warps = machine->cluster_blocks * machine->block_warps, count = clusters * cluster_warps;
    int first = (int)random_below(machine, count), step = random_below(machine, 2) ? 1 : count - 1;
    for (int i = 0; i < count; i++) {
        int index = first_cluster * cluster_warps + (first + i * step) % count;
        struct warp *warp = &resident_block(machine, index / machine->block_warps)->warps[index % machine->block_warps];
        if (can_run(warp))
            return warp;
    }
    return NULL;
}

static int first_running_cluster(const struct machine *machine)
{
    int index = 0;
    while (!machine->clusters[index]->live_threads)
        index++;
    return index;
}

/* A spin may have a limit of its own, so only a long one is a deadlock. While all clusters spin, one gets a fixed share
 * of the turns: the time until it gives up, or is reported, then does not grow with their number. */
static struct warp *choose_warp(struct machine *machine)
{
    bool favours_one = machine->progress < machine->all_spin_until && machine->cluster_count > FAVOURED_SHARE &&
                       random_below(machine, FAVOURED_SHARE) == 0;
    struct warp *warp = favours_one ? choose_among(machine, first_running_cluster(machine), 1) : NULL;
    return warp ? warp : choose_among(machine, 0, machine->cluster_count);
}

/* A warp waits at a barrier through one of its lanes, which speaks for the rest. */
static const struct thread *spokesman(const struct thread *thread)
{
    const struct warp *warp = thread->warp;
    if ((warp->now.waiting | warp->now.gathered | warp->now.exited) & lane_bit(thread))
        return thread;
    return &warp->lanes[__builtin_ctz(warp->now.waiting)];
}

static bool wait_alike(const struct thread *a, const struct thread *b)
{
    return a->now.waits_for == b->now.waits_for && a->now.wait_detail == b->now.wait_detail;
}

static void describe_waits(FILE *out, const struct block *block, int threads)
{
    const int32_t *registers = block->threads->port.registers;
    (void)fprintf(out, " In block (%d, %d, %d)", registers[HW_BLOCK_X], registers[HW_BLOCK_Y], registers[HW_BLOCK_Z]);
    for (int first = 0, end; first < threads; first = end) {
        const struct thread *thread = spokesman(&block->threads[first]);
        for (end = first + 1; end < threads && wait_alike(thread, spokesman(&block->threads[end]));)
            end++;
        if (!thread->now.waits_for)
            continue;
        (void)fprintf(out, ", threads %d to %d wait at %s", first, end - 1, thread->now.waits_for);
        if (thread->now.wait_detail >= 0)
            (void)fprintf(out, " %lld", (long long)thread->now.wait_detail);
    }
    (void)fputc('.', out);
}

static _Noreturn void fail_deadlock(struct machine *machine)
{
    char waits[MAX_MESSAGE_BYTES] = "";
    FILE *out = machine_check_memory(machine, fmemopen(waits, sizeof waits - 1, "w"));
    const struct cluster *cluster = machine->clusters[first_running_cluster(machine)];
    for (int rank = 0; rank < machine->cluster_blocks; rank++)
        if (cluster->blocks[rank].now.live_threads)
            describe_waits(out, &cluster->blocks[rank], machine->plan->threads);
    (void)fclose(out);
    machine_fail(machine, "deadlock.%s", waits);
}

void schedule_run(struct machine *machine)
{
    machine->first_lane = (int)random_below(machine, WARP_LANES);
    while (blocks_dispatch(machine)) {
        machine_poll(machine);
        struct warp *warp = choose_warp(machine);
        if (!warp)
            fail_deadlock(machine);
        fiber_switch(&machine->scheduler, next_fiber(machine, warp));
    }
}
