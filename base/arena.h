/* Memory that is freed all at once, and the way out of a compile that cannot go on. */
#ifndef TILE_BASE_ARENA_H
#define TILE_BASE_ARENA_H

#include <setjmp.h>
#include <stddef.h>

/* What setjmp returns at an entry point once the work below it has been abandoned. */
enum unwind_cause { UNWIND_NO_MEMORY = 1, UNWIND_ERROR };

/* Zero it, then point `unwind` at the entry point's jump buffer before allocating. */
struct arena {
    struct arena_chunk *chunks;
    char *next, *end;
    jmp_buf *unwind;
};

/* Zeroed, aligned for any type and never NULL: exhaustion unwinds with UNWIND_NO_MEMORY. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
void *arena_copy(struct arena *arena, const void *items, size_t count, size_t size);
char *arena_string(struct arena *arena, const char *text, size_t length);
/* Makes room for one more item after `count`, in an array that only this function has allocated. */
void *arena_grow(struct arena *arena, void *items, size_t count, size_t size);
_Noreturn void arena_unwind(struct arena *arena, enum unwind_cause cause);
/* Leaves `from` empty: what was allocated there lasts as long as `arena`. */
void arena_absorb(struct arena *arena, struct arena *from);
void arena_free(struct arena *arena);

#define ARENA_NEW(arena, type) ((type *)arena_alloc(arena, 1, sizeof(type)))
#define ARENA_ARRAY(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))
/* Appends `item` to `items`, which starts as NULL with a count of zero. */
#define ARENA_PUSH(arena, items, count, item)                                                                          \
    ((items) = arena_grow(arena, (void *)(items), count, sizeof *(items)), (items)[count] = (item), (count)++)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#endif
