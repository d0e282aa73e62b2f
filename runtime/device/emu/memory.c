/* Ordinary accesses to global and shared memory, and the checks that keep them apart from asynchronous ones. */
#include "runtime/device/emu/machine.h"

#include "compiler/ir/fold.h"

#include <string.h>
#include <sys/param.h>

enum { MATRIX_ROWS = 8 };

void check_global(struct thread *thread, int64_t address, int bytes)
{
    if (address & (bytes - 1))
        thread_fail(thread, "misaligned access of %d bytes at global address %#llx", bytes,
                    (unsigned long long)address);
}

static uint8_t *shared_read(struct thread *thread, int64_t offset, int bytes);

void *emu_global(struct emu_port *port, int64_t address, int64_t access, int64_t active)
{
    struct thread *thread = port_thread(port);
    union emu_access how = { .bits = access };
    if (!active)
        return port->words;
    if (how.is_shared)
        return (how.writes ? shared_write : shared_read)(thread, address, how.bytes);
    check_global(thread, address, how.bytes);
    if (how.order != ORDER_WEAK)
        thread_yield(thread, how.reads ? address : 0);
    if (!how.is_table)
        order_access(thread, address, how);
    thread->machine->progress += how.writes;
    return (void *)(uintptr_t)address;
}

static uint64_t updated(enum ir_atomic atomic, enum dtype dtype, uint64_t old, uint64_t value, uint64_t expected)
{
    static const enum ir_opcode opcodes[] = { [ATOMIC_ADD] = IR_ADD, [ATOMIC_MIN] = IR_MIN, [ATOMIC_MAX] = IR_MAX,
                                              [ATOMIC_AND] = IR_AND, [ATOMIC_OR] = IR_OR,   [ATOMIC_XOR] = IR_XOR };
    if (atomic == ATOMIC_XCHG)
        return value;
    if (atomic == ATOMIC_CAS)
        return old == expected ? value : old;
    return fold_elementwise(opcodes[atomic], dtype, dtype, (const uint64_t[]){ old, value }, NULL);
}

/* Launches on other host threads may share the memory. */
static uint64_t compare_and_swap(void *cell, int bytes, uint64_t old, uint64_t next)
{
    if (bytes == 2)
        return __sync_val_compare_and_swap((uint16_t *)cell, (uint16_t)old, (uint16_t)next);
    if (bytes == 4)
        return __sync_val_compare_and_swap((uint32_t *)cell, (uint32_t)old, (uint32_t)next);
    return __sync_val_compare_and_swap((uint64_t *)cell, old, next);
}

uint64_t emu_atomic(struct emu_port *port, int64_t address, int64_t access, int64_t operation, int64_t dtype,
                    int64_t value, int64_t expected, int64_t active)
{
    struct thread *thread = port_thread(port);
    if (!active)
        return expected;
    int bytes = dtype_size(dtype);
    union emu_access how = { .bits = access };
    void *cell = how.is_shared ? shared_write(thread, address, bytes) : (void *)(uintptr_t)address;
    if (!how.is_shared) {
        check_global(thread, address, bytes);
        order_access(thread, address, how);
    }
    uint64_t old, next, seen = compare_and_swap(cell, bytes, 0, 0);
    do {
        old = seen;
        next = updated(operation, dtype, old, value, expected);
        seen = compare_and_swap(cell, bytes, old, next);
    } while (seen != old);
    thread->machine->progress += next != old;
    thread_yield(thread, how.reads && next == old && !how.is_shared ? address : 0);
    return old;
}

void emu_add_vector(struct emu_port *port, int64_t address, int64_t access, int64_t dtype, int64_t active)
{
    int bytes = (union emu_access){ .bits = access }.bytes;
    if (!active)
        return;
    check_global(port_thread(port), address, bytes);
    for (int at = 0; at < bytes; at += dtype_size(dtype)) {
        uint32_t term = 0;
        memcpy(&term, (const char *)port->words + at, dtype_size(dtype));
        emu_atomic(port, address + at, access, ATOMIC_ADD, dtype, term, 0, true);
    }
}

uint8_t *shared_at(struct thread *thread, int64_t offset, int bytes, int alignment)
{
    int size = thread->machine->plan->shared_bytes;
    if (offset < 0 || offset + bytes > size)
        thread_fail(thread, "%d bytes at shared offset %d are out of range: the block has %d", bytes, (int)offset,
                    size);
    if (offset & (alignment - 1))
        thread_fail(thread, "misaligned shared offset %d: it must be a multiple of %d", (int)offset, alignment);
    return thread->block->shared + offset;
}

/* Checks that no asynchronous operation is using the chunk. */
static struct chunk *shared_claim(struct thread *thread, struct block *block, int64_t offset)
{
    struct chunk *chunk = &block->chunks[offset / CHUNK_BYTES];
    if (chunk->readers)
        thread_fail(thread, "shared offset %d is overwritten while a wgmma or TMA store reads it", (int)offset);
    if (chunk->incoming)
        thread_fail(thread, "shared offset %d is overwritten while a TMA load writes it", (int)offset);
    return chunk;
}

uint8_t *shared_write(struct thread *thread, int64_t offset, int bytes)
{
    uint8_t *target = shared_at(thread, offset, bytes, bytes);
    struct chunk *chunk = shared_claim(thread, thread->block, offset);
    chunk->written_at = thread->machine->clock + 1;
    chunk->writer = (int16_t)thread_index(thread);
    return target;
}

static uint32_t warp_bit(const struct thread *thread)
{
    return 1U << thread_index(thread) / WARP_LANES;
}

static uint8_t *shared_read(struct thread *thread, int64_t offset, int bytes)
{
    uint8_t *source = shared_at(thread, offset, bytes, bytes);
    struct warp *warp = thread->warp;
    int chunk = (int)(offset / CHUNK_BYTES);
    thread->block->chunks[chunk].read_at = thread->machine->clock + 1;
    thread->block->chunks[chunk].unfenced |= warp_bit(thread);
    if (!warp->now.unfenced_end || chunk < warp->now.first_unfenced)
        warp->now.first_unfenced = chunk;
    if (chunk >= warp->now.unfenced_end)
        warp->now.unfenced_end = chunk + 1;
    return source;
}

void shared_fence_proxy(struct thread *thread)
{
    struct warp *warp = thread->warp;
    thread->now.fenced_at = warp->now.fenced_at = ++thread->machine->clock;
    for (int i = warp->now.first_unfenced; i < warp->now.unfenced_end; i++)
        thread->block->chunks[i].unfenced &= ~warp_bit(thread);
    warp->now.unfenced_end = 0;
}

/* Either side may supply the fence: the thread that made the ordinary access, or the warp that comes after it. */
static void check_write_is_fenced(struct thread *thread, const struct block *block, int64_t offset, const char *who,
                                  const char *does)
{
    const struct chunk *chunk = &block->chunks[offset / CHUNK_BYTES];
    if (chunk->written_at > thread->warp->now.fenced_at &&
        chunk->written_at > block->threads[chunk->writer].now.fenced_at)
        thread_fail(thread, "%s %s shared offset %d with no proxy fence since thread %d wrote it", who, does,
                    (int)offset, chunk->writer);
}

void shared_begin_write(struct thread *thread, struct block *block, int64_t offset)
{
    struct chunk *chunk = shared_claim(thread, block, offset);
    if (chunk->written_at > thread->warp->now.relayed_at) /* else a reader in between has supplied the fence */
        check_write_is_fenced(thread, block, offset, "a TMA load", "overwrites");
    if (chunk->unfenced && chunk->read_at > thread->warp->now.fenced_at)
        thread_fail(thread, "a TMA load overwrites shared offset %d with no proxy fence since warp %d read it",
                    (int)offset, __builtin_ctz(chunk->unfenced));
    *chunk = (struct chunk){ .incoming = true };
}

const uint8_t *shared_begin_read(struct thread *thread, int64_t offset, const char *instruction)
{
    const uint8_t *source = shared_at(thread, offset, CHUNK_BYTES, CHUNK_BYTES);
    struct chunk *chunk = &thread->block->chunks[offset / CHUNK_BYTES];
    if (chunk->incoming)
        thread_fail(thread, "%s reads shared offset %d while a TMA load writes it", instruction, (int)offset);
    check_write_is_fenced(thread, thread->block, offset, instruction, "reads");
    chunk->readers++;
    return source;
}

void shared_end_read(struct block *block, int64_t offset)
{
    block->chunks[offset / CHUNK_BYTES].readers--;
}

void poison_changes(uint8_t *before, const uint8_t *now, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += CHUNK_BYTES) {
        size_t length = MIN(bytes - at, CHUNK_BYTES);
        if (memcmp(before + at, now + at, length) != 0)
            memset(before + at, POISON, length);
    }
}

void *emu_shared_load(struct emu_port *port, int64_t offset, int64_t bytes)
{
    return shared_read(port_thread(port), offset, (int)bytes);
}

void *emu_shared_store(struct emu_port *port, int64_t offset, int64_t bytes, int64_t active)
{
    return active ? shared_write(port_thread(port), offset, (int)bytes) : (void *)port->words;
}

/* Lane 8m + r gives the address of row r of matrix m. Lane 4g + t holds elements 2t and 2t + 1 of row g, or of
 * column g if transposed. */
static void move_matrix_row(struct thread *lanes, int matrix, int row, bool transpose, bool store)
{
    struct thread *owner = &lanes[MATRIX_ROWS * matrix + row];
    int64_t offset = owner->now.operands[0];
    uint8_t *memory = store ? shared_write(owner, offset, CHUNK_BYTES) : shared_read(owner, offset, CHUNK_BYTES);
    for (int column = 0; column < MATRIX_ROWS; column++) {
        int major = transpose ? column : row, minor = transpose ? row : column;
        uint8_t *held = (uint8_t *)&lanes[4 * major + minor / 2].port.words[matrix] + 2 * (minor % 2);
        memcpy(store ? memory + 2 * column : held, store ? held : memory + 2 * column, 2);
    }
}

static inline void move_matrices(struct thread *thread, int64_t offset, int64_t matrices, bool transpose, bool store)
{
    thread->now.operands[0] = offset;
    if (!warp_gather(thread, store ? "stmatrix" : "ldmatrix", 2 * matrices + transpose))
        return;
    for (int matrix = 0; matrix < matrices; matrix++)
        for (int row = 0; row < MATRIX_ROWS; row++)
            move_matrix_row(thread->warp->lanes, matrix, row, transpose, store);
    warp_release(thread);
}

void emu_matrix_load(struct emu_port *port, int64_t offset, int64_t matrices, int64_t transpose)
{
    move_matrices(port_thread(port), offset, matrices, transpose, false);
}

void emu_matrix_store(struct emu_port *port, int64_t offset, int64_t matrices, int64_t transpose)
{
    move_matrices(port_thread(port), offset, matrices, transpose, true);
}
