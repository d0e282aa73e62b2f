/* cp.async. The destination is poison from issue until the wait. */
#include "runtime/device/emu/machine.h"

#include <stdlib.h>
#include <string.h>

void emu_copy_async(struct emu_port *port, int64_t offset, int64_t address, int64_t bytes, int64_t valid_bytes)
{
    struct thread *thread = port_thread(port);
    if ((bytes != 4 && bytes != 8 && bytes != 16) || valid_bytes > bytes)
        thread_fail(thread, "cp.async cannot read %d bytes of %d", (int)valid_bytes, (int)bytes);
    memset(shared_write(thread, offset, (int)bytes), POISON, bytes);

    struct pending *copy = queue_add(&thread->now.copies, thread, CHUNK_BYTES);
    copy->group = thread->now.copy_commits;
    copy->serial = thread->now.copies_issued++;
    copy->offset = (int32_t)offset;
    copy->bytes = (int32_t)bytes;
    copy->source = (const void *)(uintptr_t)address;
    copy->valid_bytes = (int32_t)valid_bytes;
    memset(copy->data, 0, CHUNK_BYTES);
    check_global(thread, address, (int)bytes);
    if (valid_bytes)
        memcpy(copy->data, copy->source, valid_bytes);
}

static void land_first(struct thread *thread)
{
    struct pending *copy = thread->now.copies.first;
    poison_changes(copy->data, copy->source, copy->valid_bytes);
    memcpy(shared_write(thread, copy->offset, copy->bytes), copy->data, copy->bytes);
    free(queue_remove(&thread->now.copies, NULL));
}

void copies_wait(struct thread *thread, int64_t groups_left)
{
    while (thread->now.copies.first && thread->now.copies.first->group < thread->now.copy_commits - groups_left)
        land_first(thread);
}

void copies_land_before(struct thread *thread, int64_t serial)
{
    while (thread->now.copies.first && thread->now.copies.first->serial < serial)
        land_first(thread);
}

void emu_copy_arrive(struct emu_port *port, int64_t mbarrier)
{
    struct thread *thread = port_thread(port);
    struct block *block = mbarrier_owner(thread, port->registers[HW_CLUSTER_RANK], mbarrier);
    struct pending *arrival = queue_add(&block->now.signalling, thread, 0);
    arrival->mbarrier = (int32_t)mbarrier;
    arrival->serial = thread->now.copies_issued;
}
