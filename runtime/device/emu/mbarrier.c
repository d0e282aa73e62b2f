/* mbarriers. The transfers that signal one finish only when a waiter needs them to, and only as many as it needs. */
#include "runtime/device/emu/machine.h"

#include <stdlib.h>
#include <string.h>

enum { MBARRIER_BYTES = 8, MBARRIER_TAG = 0x2A5, MAX_ARRIVALS = (1 << 15) - 1, MAX_TRANSACTION_BYTES = (1 << 20) - 1 };

/* Kept in shared memory itself, so that overwriting one shows. */
struct mbarrier {
    unsigned expected : 15, pending : 15, phase : 2;
    signed bytes : 22;
    unsigned tag : 10;
};
_Static_assert(sizeof(struct mbarrier) == MBARRIER_BYTES, "an mbarrier is one 64-bit word");

static struct mbarrier read_mbarrier(struct thread *thread, struct block *block, int64_t offset)
{
    struct mbarrier mbarrier;
    memcpy(&mbarrier, block->shared + offset, sizeof mbarrier);
    if (mbarrier.tag != MBARRIER_TAG)
        thread_fail(thread, "there is no mbarrier at shared offset %d of %s block: not yet initialized, or overwritten",
                    (int)offset, block == thread->block ? "this" : "the other");
    return mbarrier;
}

struct block *mbarrier_owner(struct thread *thread, int64_t rank, int64_t offset)
{
    if (rank >= thread->machine->cluster_blocks)
        thread_fail(thread, "the cluster has no block of rank %d", (int)rank);
    struct block *block = &thread->block->cluster->blocks[rank];
    if (!block->now.live_threads)
        thread_fail(thread, "it signals an mbarrier in the block of rank %d, which has exited", (int)rank);
    shared_at(thread, offset, MBARRIER_BYTES, MBARRIER_BYTES);
    read_mbarrier(thread, block, offset);
    return block;
}

static void update(struct thread *thread, struct block *block, int64_t offset, int arrivals, int64_t bytes)
{
    struct mbarrier mbarrier = read_mbarrier(thread, block, offset);
    if (mbarrier.pending < arrivals)
        thread_fail(thread, "too many arrivals in one phase of the mbarrier at shared offset %d", (int)offset);
    if (llabs(mbarrier.bytes + bytes) > MAX_TRANSACTION_BYTES)
        thread_fail(thread, "the transaction count of the mbarrier at shared offset %d overflows", (int)offset);
    mbarrier.pending -= arrivals;
    mbarrier.bytes += (int)bytes;
    if (!mbarrier.pending && !mbarrier.bytes) {
        mbarrier.pending = mbarrier.expected;
        mbarrier.phase ^= 1;
    }
    memcpy(block->shared + offset, &mbarrier, sizeof mbarrier);
}

void emu_mbarrier_init(struct emu_port *port, int64_t offset, int64_t arrivals)
{
    struct thread *thread = port_thread(port);
    if (arrivals < 1 || arrivals > MAX_ARRIVALS)
        thread_fail(thread, "an mbarrier cannot count %d arrivals", (int)arrivals);
    struct mbarrier mbarrier = { .expected = arrivals, .pending = arrivals, .tag = MBARRIER_TAG };
    memcpy(shared_write(thread, offset, MBARRIER_BYTES), &mbarrier, sizeof mbarrier);
}

void emu_mbarrier_arrive(struct emu_port *port, int64_t offset, int64_t rank, int64_t bytes, int64_t active)
{
    struct thread *thread = port_thread(port);
    if (!active)
        return;
    struct block *owner = mbarrier_owner(thread, rank, offset);
    struct chunk *chunk = &owner->chunks[offset / CHUNK_BYTES];
    chunk->relayed_at = MAX(chunk->relayed_at, thread->warp->now.fenced_at);
    update(thread, owner, offset, 1, bytes);
}

void emu_mbarrier_announce(struct emu_port *port, int64_t offset, int64_t bytes)
{
    struct thread *thread = port_thread(port);
    update(thread, thread->block, offset, 0, bytes);
}

/* Finishes the oldest transfer that signals the mbarrier, if there is one. */
static bool land_one(struct block *block, int64_t offset)
{
    struct pending *previous = NULL, *pending = block->now.signalling.first;
    for (; pending && pending->mbarrier != offset; pending = pending->next)
        previous = pending;
    if (!pending)
        return false;
    if (pending->map)
        tma_land_load(block, pending);
    else
        copies_land_before(pending->issuer, pending->serial);
    update(pending->issuer, block, offset, !pending->map, -pending->bytes);
    free(queue_remove(&block->now.signalling, previous));
    return true;
}

static bool phase_is_complete(struct thread *thread)
{
    int64_t offset = thread->now.operands[0], parity = thread->now.operands[1];
    while (read_mbarrier(thread, thread->block, offset).phase == parity)
        if (!land_one(thread->block, offset))
            return false;
    return true;
}

void emu_mbarrier_wait(struct emu_port *port, int64_t offset, int64_t parity)
{
    struct thread *thread = port_thread(port);
    shared_at(thread, offset, MBARRIER_BYTES, MBARRIER_BYTES);
    if (parity > 1)
        thread_fail(thread, "an mbarrier's parity is 0 or 1, not %d", (int)parity);
    thread->now.operands[0] = offset;
    thread->now.operands[1] = parity;
    if (!phase_is_complete(thread))
        thread_wait(thread, phase_is_complete, "the mbarrier at shared offset", offset);
    int64_t *relayed_at = &thread->warp->now.relayed_at;
    *relayed_at = MAX(*relayed_at, thread->block->chunks[offset / CHUNK_BYTES].relayed_at);
}
