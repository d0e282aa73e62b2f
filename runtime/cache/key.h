/* A signature in the compact form that a launch builds and looks up. The specializer is given nothing but what is
 * decoded from it, so two launches with one key cannot need different code.
 *
 * Each argument is a head word, then: a struct's layout; a number's bits; text; or a tuple's items.
 * A whole key ends with a word of hints and, only if some arrays overlap, each array's alias class. */
#ifndef TILE_RUNTIME_CACHE_KEY_H
#define TILE_RUNTIME_CACHE_KEY_H

#include "runtime/launch/array_layout.h"

/* Starts in storage of the caller's, and moves to the arena if that fills. */
struct words {
    uint64_t *items;
    size_t count, capacity;
    struct arena *arena;
};

__attribute__((cold)) void words_grow(struct words *words, size_t extra);

/* Room for more words, which are not zeroed, and not counted yet. */
static inline uint64_t *words_reserve(struct words *words, size_t extra)
{
    if (words->count + extra > words->capacity)
        words_grow(words, extra);
    return words->items + words->count;
}

static inline uint64_t *words_extend(struct words *words, size_t extra)
{
    uint64_t *added = words_reserve(words, extra);
    words->count += extra;
    return added;
}

static inline void words_add(struct words *words, uint64_t word)
{
    *words_extend(words, 1) = word;
}

void key_add_struct(struct words *key, const tile_struct *layout);
void key_add_text(struct words *key, enum argument_kind kind, const char *chars, size_t length);

static inline uint64_t key_head(enum argument_kind kind, uint64_t dtype, uint64_t detail)
{
    return kind | dtype << 8 | detail << 16;
}

/* `dtype` may be 0. `detail` is a tuple's length, whether an int is unsigned or a scalar untyped, or a key_layout. */
static inline void key_add_head(struct words *key, enum argument_kind kind, tile_dtype dtype, uint64_t detail)
{
    bool is_struct = dtype > LAST_BUILTIN_DTYPE;
    words_add(key, key_head(kind, is_struct ? UINT8_MAX : dtype, detail));
    if (is_struct)
        key_add_struct(key, tile_dtype_struct(dtype));
}

static inline uint64_t key_layout(struct array_layout layout)
{
    return (uint64_t)layout.rank | (uint64_t)(layout.contiguous_axis + 1) << 4 | (uint64_t)layout.flags << 8;
}

enum { HINT_COUNT = 4, HINT_BITS = 16, MAX_HINT = (1 << HINT_BITS) - 1, IGNORED_HINT = HINT_COUNT };

/* cuTile's: another name for num_warps, and one that changes nothing. */
#define WORKER_WARPS_HINT "num_worker_warps"
#define OPT_LEVEL_HINT "opt_level"

/* The index of the hint that has this name, or this offset in struct ir_hints; IGNORED_HINT; or -1. */
int hint_named(const char *name);
int hint_at(size_t offset);
const char *hint_name(int hint);
struct ir_hints hints_decode(uint64_t hints);

static inline int hint_get(uint64_t hints, int hint)
{
    return (int)(hints >> hint * HINT_BITS & MAX_HINT);
}

/* The first `count` arguments, from a key that is whole or that stops just after them. */
struct signature key_decode(struct arena *arena, const struct words *key, int count);

#endif
