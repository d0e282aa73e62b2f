/* Lets launches read instance tables with no lock, and tells when a table that was taken away can be freed:
 * once every counter has been seen at zero since. The same counters tally hits. */
#ifndef TILE_RUNTIME_CACHE_RCU_H
#define TILE_RUNTIME_CACHE_RCU_H

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { CACHE_LINE = 64, READER_SHARD_BITS = 5, READER_SHARDS = 1 << READER_SHARD_BITS, ACTIVE_BITS = 16 };

/* Hits, above ACTIVE_BITS that count the threads inside. */
typedef _Atomic uint64_t reader_count;

struct readers {
    atomic_uint phase; /* new readers take the counter of one phase, so that the other drains however busy they are */
    struct {
        alignas(CACHE_LINE) reader_count counts[2];
    } shards[READER_SHARDS];
};

static inline reader_count *readers_enter(struct readers *readers)
{
    uint64_t shard = (uint64_t)pthread_self() * 0x9E3779B97F4A7C15 >> (64 - READER_SHARD_BITS);
    reader_count *count = &readers->shards[shard].counts[atomic_load_explicit(&readers->phase, memory_order_relaxed)];
    atomic_fetch_add(count, 1);
    return count;
}

static inline void readers_leave(reader_count *count, bool hit)
{
    atomic_fetch_add(count, ((uint64_t)hit << ACTIVE_BITS) - 1);
}

/* A bit for each counter that has a thread inside. Starts the other phase if that has drained: a caller that is inside
 * itself must not turn its own phase back on. */
static inline uint64_t readers_busy(struct readers *readers)
{
    uint64_t busy = 0;
    for (int i = 0; i < 2 * READER_SHARDS; i++)
        busy |= (uint64_t)(atomic_load(&readers->shards[i / 2].counts[i % 2]) % (1 << ACTIVE_BITS) != 0) << i;
    unsigned other = !atomic_load(&readers->phase);
    if (!(busy & UINT64_C(0x5555555555555555) << other))
        atomic_store(&readers->phase, other);
    return busy;
}

static inline uint64_t readers_hits(struct readers *readers)
{
    uint64_t hits = 0;
    for (int i = 0; i < 2 * READER_SHARDS; i++)
        hits += atomic_load(&readers->shards[i / 2].counts[i % 2]) >> ACTIVE_BITS;
    return hits;
}

#endif
