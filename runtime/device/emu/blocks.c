/* Places to run clusters in. Each is made when first needed, and then takes one cluster after another. */
#include "runtime/device/emu/machine.h"

#include <stdlib.h>
#include <string.h>

/* For the emulator's own calls. The odd lines spread the stacks' tops over the cache's sets. */
enum { SPARE_STACK_BYTES = (128 << 10) + 5 * 64 };

static size_t stack_bytes(const struct machine *machine)
{
    return ((size_t)machine->plan->frame_kib << 10) + SPARE_STACK_BYTES;
}

static size_t chunk_count(const struct machine *machine)
{
    return (machine->plan->shared_bytes + CHUNK_BYTES - 1) / CHUNK_BYTES;
}

static size_t stacks_bytes(const struct machine *machine)
{
    return stack_bytes(machine) * machine->plan->threads;
}

static void make_block(struct machine *machine, struct cluster *cluster, struct block *block)
{
    block->cluster = cluster;
    block->shared = machine_allocate(machine, chunk_count(machine), CHUNK_BYTES);
    block->chunks = machine_allocate(machine, chunk_count(machine), sizeof *block->chunks);
    block->stacks = machine_check_memory(machine, fiber_map_stacks(stacks_bytes(machine)));
    block->warps = machine_allocate(machine, machine->block_warps, sizeof *block->warps);
    block->threads = machine_allocate(machine, machine->plan->threads, sizeof *block->threads);
    for (int i = 0; i < machine->plan->threads; i++) {
        struct thread *thread = &block->threads[i];
        thread->machine = machine;
        thread->block = block;
        thread->warp = &block->warps[i / WARP_LANES];
        thread->lane = i % WARP_LANES;
        thread->warp->lanes = thread - thread->lane;
    }
}

static void clear_block(struct machine *machine, struct block *block)
{
    for (int i = 0; i < machine->plan->threads; i++) {
        struct thread *thread = &block->threads[i];
        fiber_forget(&thread->fiber);
        queue_clear(&thread->now.copies);
        queue_clear(&thread->now.stores_reading);
        queue_clear(&thread->now.stores_writing);
        memset(&thread->now, 0, sizeof thread->now);
    }
    for (int i = 0; i < machine->block_warps; i++) {
        wgmma_reset(&block->warps[i]);
        memset(&block->warps[i].now, 0, sizeof block->warps[i].now);
    }
    queue_clear(&block->now.signalling);
    memset(&block->now, 0, sizeof block->now);
}

static void start_block(struct machine *machine, struct block *block, int rank)
{
    const uint32_t *grid = machine->grid;
    int64_t index = machine->next_block++;
    int32_t registers[] = { [HW_BLOCK_X] = (int32_t)(index % grid[0]),
                            [HW_BLOCK_Y] = (int32_t)(index / grid[0] % grid[1]),
                            [HW_BLOCK_Z] = (int32_t)(index / grid[0] / grid[1]),
                            [HW_BLOCK_COUNT_X] = (int32_t)grid[0],
                            [HW_CLUSTER_RANK] = rank };
    clear_block(machine, block);
    memset(block->shared, POISON, chunk_count(machine) * CHUNK_BYTES);
    memset(block->chunks, 0, chunk_count(machine) * sizeof *block->chunks);
    block->now.live_threads = machine->plan->threads;
    for (int i = 0; i < machine->block_warps; i++)
        block->warps[i].now.runnable = UINT32_MAX;
    for (int i = 0; i < machine->plan->threads; i++) {
        struct thread *thread = &block->threads[i];
        registers[HW_THREAD] = i;
        memcpy(thread->port.registers, registers, sizeof registers);
        fiber_prepare(&thread->fiber, (char *)block->stacks + stack_bytes(machine) * i, stack_bytes(machine),
                      thread_main, thread);
    }
}

static void add_cluster(struct machine *machine)
{
    struct cluster *cluster = machine_allocate(machine, 1, sizeof *cluster);
    machine->clusters[machine->cluster_count++] = cluster;
    for (int rank = 0; rank < machine->cluster_blocks; rank++)
        make_block(machine, cluster, &cluster->blocks[rank]);
}

bool blocks_dispatch(struct machine *machine)
{
    bool running = false;
    for (int i = 0; i < machine->clusters_wanted; i++) {
        bool more = machine->next_block < machine->block_count;
        if (i == machine->cluster_count) {
            if (!more)
                break;
            add_cluster(machine);
        }
        struct cluster *cluster = machine->clusters[i];
        if (more && !cluster->live_threads) {
            cluster->live_threads = machine->cluster_blocks * machine->plan->threads;
            for (int rank = 0; rank < machine->cluster_blocks; rank++)
                start_block(machine, &cluster->blocks[rank], rank);
        }
        running |= cluster->live_threads > 0;
    }
    return running;
}

static void free_block(struct machine *machine, struct block *block)
{
    if (block->threads)
        clear_block(machine, block);
    free(block->threads);
    free(block->warps);
    fiber_unmap_stacks(block->stacks, stacks_bytes(machine));
    free(block->chunks);
    free(block->shared);
}

void blocks_free(struct machine *machine)
{
    for (int i = 0; i < machine->cluster_count; i++) {
        for (int rank = 0; rank < machine->cluster_blocks; rank++)
            free_block(machine, &machine->clusters[i]->blocks[rank]);
        free(machine->clusters[i]);
    }
}
