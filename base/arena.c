#include "base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* AddressSanitizer sees only chunks, unless it is told where each allocation ends. */
#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined __SANITIZE_ADDRESS__ || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
enum { GUARD_BYTES = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(memory, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(memory, bytes) ((void)0)
enum { GUARD_BYTES = 0 };
#endif

enum { CHUNK_BYTES = 64 * 1024, FIRST_CAPACITY = 4, LARGE_ITEM_BYTES = 32 };

struct arena_chunk {
    struct arena_chunk *previous;
    size_t poisoned; /* bytes, which must be handed back usable in case malloc is not the sanitizer's */
    max_align_t data[];
};

static char *add_chunk(struct arena *arena, struct arena_chunk *chunk)
{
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
    /* A chunk of its own, so that the current one is not abandoned. With calloc, pages cost nothing until used. */
    if (bytes > CHUNK_BYTES / 4)
        return add_chunk(arena, calloc(1, sizeof(struct arena_chunk) + bytes));
    size_t align = alignof(max_align_t);
    size_t step = (bytes ? (bytes + align - 1) / align * align : align) + GUARD_BYTES;
    if (!arena->next || step > (size_t)(arena->end - arena->next)) {
        arena->next = add_chunk(arena, malloc(sizeof(struct arena_chunk) + CHUNK_BYTES));
        arena->end = arena->next + CHUNK_BYTES;
        arena->chunks->poisoned = CHUNK_BYTES;
        ASAN_POISON_MEMORY_REGION(arena->next, CHUNK_BYTES);
    }
    char *memory = arena->next;
    arena->next += step;
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    return memset(memory, 0, bytes);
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
    size_t first_capacity = size < LARGE_ITEM_BYTES ? FIRST_CAPACITY : 1; /* most chains have one link */
    if (!items)
        return arena_alloc(arena, first_capacity, size);
    if (count < first_capacity || (count & (count - 1))) /* the capacity is the next power of two */
        return items;
    return memcpy(arena_alloc(arena, 2 * count, size), items, count * size);
}

void arena_unwind(struct arena *arena, enum unwind_cause cause)
{
    longjmp(*arena->unwind, (int)cause);
}

void arena_absorb(struct arena *arena, struct arena *from)
{
    while (from->chunks) {
        struct arena_chunk *chunk = from->chunks;
        from->chunks = chunk->previous;
        add_chunk(arena, chunk);
    }
    from->next = from->end = NULL;
}

void arena_free(struct arena *arena)
{
    while (arena->chunks) {
        struct arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->previous;
        ASAN_UNPOISON_MEMORY_REGION(chunk->data, chunk->poisoned);
        free(chunk);
    }
    arena->next = arena->end = NULL;
}
