#include "runtime/device/memory.h"

#include "runtime/abi_struct.h"
#include "runtime/device/context.h"
#include "runtime/launch/reports.h"

#include <search.h>
#include <stdlib.h>
#include <sys/param.h>

enum { BASE_ALIGNMENT = 256 };

struct allocation {
    char *memory, *base; /* what the caller has, and what the device gave */
    tile_memory kind;
    tile_device *device;
};

static int by_address(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct allocation *)left)->memory;
    uintptr_t b = (uintptr_t)((const struct allocation *)right)->memory;
    return (a > b) - (a < b);
}

static tile_status reserve(struct allocation *allocation, size_t bytes, const tile_alloc_opts *options, tile_error *err)
{
    const tile_device *device = allocation->device;
    size_t alignment = MAX(options->alignment, BASE_ALIGNMENT), padded;
    if (__builtin_add_overflow(bytes, alignment - (device->memory ? BASE_ALIGNMENT : 0), &padded) ||
        padded > PTRDIFF_MAX)
        return FAIL(err, TILE_ENOMEM, "cannot allocate %zu bytes aligned to %zu: out of memory", bytes, alignment);
    void *base;
    if (device->memory)
        TRY(device->memory->allocate(device->backend, padded, options->memory, options->zeroed, &base, err));
    else if (!(base = options->zeroed ? calloc(padded, 1) : malloc(padded)))
        return FAIL(err, TILE_ENOMEM, "cannot allocate %zu bytes: out of memory", bytes);
    allocation->base = base;
    allocation->memory = allocation->base + (-(uintptr_t)base & (alignment - 1));
    return TILE_OK;
}

static tile_status release(struct allocation *allocation, tile_error *err)
{
    const tile_device *device = allocation->device;
    tile_status status = TILE_OK;
    if (!device->memory)
        free(allocation->base);
    else if (allocation->base)
        status = device->memory->release(device->backend, allocation->base, allocation->kind, err);
    free(allocation);
    return status;
}

static tile_status remember(struct allocation *allocation, tile_error *err)
{
    tile_device *device = allocation->device;
    pthread_mutex_lock(&device->lock);
    struct allocation **found = tsearch(allocation, &device->allocations, by_address);
    if (found && *found != allocation) { /* resetting the context freed it, and its address has come round again */
        free(*found);
        *found = allocation;
    }
    pthread_mutex_unlock(&device->lock);
    return found ? TILE_OK : FAIL_NO_MEMORY(err);
}

tile_status tile_alloc(tile_device *device, size_t count, size_t item_size, const tile_alloc_opts *opts, void **memory,
                       tile_error *err)
{
    tile_alloc_opts options;
    size_t bytes;
    if (!memory)
        return FAIL(err, TILE_EARG, "there is nowhere to put the address");
    *memory = NULL;
    TRY(abi_struct_read(&options, sizeof options, opts, err));
    TRY(device_require_real(device, err));
    if (__builtin_mul_overflow(count, item_size, &bytes))
        return FAIL(err, TILE_EARG, "the size of %zu items of %zu bytes overflows", count, item_size);
    if (options.alignment & (options.alignment - 1))
        return FAIL(err, TILE_EARG, "the alignment must be a power of two, not %zu", options.alignment);
    if ((unsigned)options.memory > TILE_MEMORY_MANAGED)
        return FAIL(err, TILE_EARG, "%d is not a kind of memory", (int)options.memory);
    if (!bytes)
        return TILE_OK;

    struct allocation *allocation = malloc(sizeof *allocation);
    if (!allocation)
        return FAIL_NO_MEMORY(err);
    *allocation = (struct allocation){ .kind = options.memory, .device = device };
    tile_status status = reserve(allocation, bytes, &options, err);
    if (status == TILE_OK)
        status = remember(allocation, err);
    if (status == TILE_OK)
        *memory = allocation->memory;
    else
        release(allocation, NULL);
    return status;
}

tile_status tile_free(tile_device *device, void *memory, tile_error *err)
{
    if (!memory)
        return TILE_OK;
    TRY(device_require_real(device, err));
    pthread_mutex_lock(&device->lock);
    struct allocation **found = tfind(&(struct allocation){ .memory = memory }, &device->allocations, by_address);
    struct allocation *allocation = found ? *found : NULL;
    if (allocation)
        tdelete(allocation, &device->allocations, by_address);
    pthread_mutex_unlock(&device->lock);
    if (!allocation)
        return FAIL(err, TILE_EARG, "%p did not come from tile_alloc on this device, or was freed before", memory);
    return release(allocation, err);
}

static void release_quietly(void *allocation)
{
    release(allocation, NULL);
}

void *memory_scratch(struct task *task, tile_device *device, size_t bytes)
{
    if (!bytes)
        return NULL;
    struct allocation *allocation = malloc(sizeof *allocation);
    if (!allocation)
        arena_unwind(&task->arena, UNWIND_NO_MEMORY);
    *allocation = (struct allocation){ .device = device };
    task_defer(task, release_quietly, allocation);
    task_check(task, reserve(allocation, bytes, &(tile_alloc_opts){ 0 }, task->err));
    return allocation->memory;
}

/* What precedes borrowed memory on the host. The last block to come back is kept, since malloc maps large ones afresh
 * each time, and each of their pages then faults. */
struct spare_block {
    alignas(BASE_ALIGNMENT) size_t bytes;
};

tile_status memory_borrow(tile_device *device, size_t bytes, void *stream, void **memory, tile_error *err)
{
    if (device->memory)
        return device->memory->borrow(device->backend, bytes, stream, memory, err);
    struct spare_block *block = atomic_exchange(&device->spare, NULL);
    if (block && block->bytes > 2 * bytes + BASE_ALIGNMENT) { /* a result could hold on to it */
        free(atomic_exchange(&device->spare, block));
        block = NULL;
    }
    if (!block || block->bytes < bytes) {
        free(block);
        if (!(block = aligned_alloc(BASE_ALIGNMENT, sizeof *block + roundup(bytes, BASE_ALIGNMENT))))
            return FAIL(err, TILE_ENOMEM, "cannot allocate %zu bytes: out of memory", bytes);
        block->bytes = bytes;
    }
    *memory = block + 1;
    return TILE_OK;
}

void memory_give_back(tile_device *device, void *memory, void *stream)
{
    if (device->memory)
        device->memory->discard(device->backend, (uintptr_t)memory, stream);
    else
        free(atomic_exchange(&device->spare, (struct spare_block *)memory - 1));
}

tile_status memory_zero(tile_device *device, void *memory, size_t bytes, void *stream, tile_error *err)
{
    if (device->memory)
        return device->memory->zero(device->backend, memory, bytes, stream, err);
    memset(memory, 0, bytes);
    return TILE_OK;
}

/* After a reset of the context, a GPU's address may have become somebody else's. */
static void forget(void *context)
{
    struct allocation *allocation = context;
    if (!allocation->device->memory)
        free(allocation->base);
    free(allocation);
}

void memory_close(tile_device *device)
{
    tdestroy(device->allocations, forget);
    free(device->spare);
}

tile_status tile_copy_async(tile_device *device, void *to, const void *from, size_t bytes, void *stream,
                            tile_error *err)
{
    TRY(device_require_real(device, err));
    if (!bytes)
        return TILE_OK;
    if (!to || !from)
        return FAIL(err, TILE_EARG, "cannot copy %zu bytes %s a null address", bytes, to ? "from" : "to");
    if (device->memory)
        return device->memory->copy(device->backend, to, from, bytes, stream, err);
    memmove(to, from, bytes);
    return TILE_OK;
}

tile_status tile_copy(tile_device *device, void *to, const void *from, size_t bytes, void *stream, tile_error *err)
{
    TRY(tile_copy_async(device, to, from, bytes, stream, err));
    return tile_synchronize(device, stream, err);
}

tile_status tile_prefetch(tile_device *device, const void *memory, size_t bytes, int to_host, void *stream,
                          tile_error *err)
{
    TRY(device_require_real(device, err));
    if (!bytes || !device->memory)
        return TILE_OK;
    return device->memory->prefetch(device->backend, memory, bytes, to_host, stream, err);
}

tile_status tile_synchronize(tile_device *device, void *stream, tile_error *err)
{
    TRY(device_require_real(device, err));
    if (!device->memory)
        return TILE_OK;
    TRY(device->memory->synchronize(device->backend, stream, false, err));
    return reports_collect(device, stream, err);
}
