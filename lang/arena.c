#include "lang/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 64 * 1024, FIRST_CAPACITY = 4 };

struct arena_chunk {
    struct arena_chunk *previous;
    max_align_t data[];
};

static char *add_chunk(struct arena *arena, size_t bytes)
{
    struct arena_chunk *chunk = malloc(sizeof *chunk + bytes);
    if (!chunk)
        arena_unwind(arena, UNWIND_NO_MEMORY);
    chunk->previous = arena->chunks;
    arena->chunks = chunk;
    return (char *)chunk->data;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        arena_unwind(arena, UNWIND_NO_MEMORY);
    size_t align = alignof(max_align_t);
    bytes = bytes ? (bytes + align - 1) / align * align : align;
    if (bytes > CHUNK_BYTES / 4) /* a chunk of its own, so that the current one is not abandoned */
        return memset(add_chunk(arena, bytes), 0, bytes);
    if (!arena->next || bytes > (size_t)(arena->end - arena->next)) {
        arena->next = add_chunk(arena, CHUNK_BYTES);
        arena->end = arena->next + CHUNK_BYTES;
    }
    arena->next += bytes;
    return memset(arena->next - bytes, 0, bytes);
}

void *arena_copy(struct arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = arena_alloc(arena, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

char *arena_string(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1, 1);
    return length ? memcpy(copy, text, length) : copy;
}

void *arena_grow(struct arena *arena, void *items, size_t count, size_t size)
{
    if (!items)
        return arena_alloc(arena, FIRST_CAPACITY, size);
    if (count < FIRST_CAPACITY || (count & (count - 1))) /* the capacity is the next power of two */
        return items;
    return memcpy(arena_alloc(arena, 2 * count, size), items, count * size);
}

void arena_unwind(struct arena *arena, enum unwind_cause cause)
{
    longjmp(*arena->unwind, (int)cause);
}

void arena_free(struct arena *arena)
{
    while (arena->chunks) {
        struct arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->previous;
        free(chunk);
    }
    arena->next = arena->end = NULL;
}
