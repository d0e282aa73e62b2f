/* Read-copy-update: lets launches read instance tables with no lock, and tells when a retired table can be freed:
 * once every counter has been seen at zero since. The same counters tally hits. */
#ifndef TILE_RUNTIME_CACHE_RCU_H
#define TILE_RUNTIME_CACHE_RCU_H

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { CACHE_LINE = 64, RCU_SHARD_BITS = 5, RCU_SHARDS = 1 << RCU_SHARD_BITS, ACTIVE_BITS = 16 };

/* Hits, above ACTIVE_BITS that count the threads inside. */
typedef _Atomic uint64_t rcu_counter;

struct rcu {
    atomic_uint phase; /* new readers take the counter of one phase, so that the other drains however busy they are */
    struct {
        alignas(CACHE_LINE) rcu_counter counts[2];
    } shards[RCU_SHARDS];
};

static inline rcu_counter *rcu_read_lock(struct rcu *rcu)
{
    uint64_t shard = (uint64_t)pthread_self() * 0x9E3779B97F4A7C15 >> (64 - RCU_SHARD_BITS);
    rcu_counter *count = &rcu->shards[shard].counts[atomic_load_explicit(&rcu->phase, memory_order_relaxed)];
    atomic_fetch_add(count, 1);
    return count;
}

static inline void rcu_read_unlock(rcu_counter *count, bool hit)
{
    atomic_fetch_add(count, ((uint64_t)hit << ACTIVE_BITS) - 1);
}

/* A bit for each counter that has a thread inside. Starts the other phase if that has drained: a caller that is inside
 * itself must not turn its own phase back on. */
static inline uint64_t rcu_busy(struct rcu *rcu)
{
    uint64_t busy = 0;
    for (int i = 0; i < 2 * RCU_SHARDS; i++)
        busy |= (uint64_t)(atomic_load(&rcu->shards[i / 2].counts[i % 2]) % (1 << ACTIVE_BITS) != 0) << i;
    unsigned other = !atomic_load(&rcu->phase);
    if (!(busy & UINT64_C(0x5555555555555555) << other))
        atomic_store(&rcu->phase, other);
    return busy;
}

static inline uint64_t rcu_hits(struct rcu *rcu)
{
    uint64_t hits = 0;
    for (int i = 0; i < 2 * RCU_SHARDS; i++)
        hits += atomic_load(&rcu->shards[i / 2].counts[i % 2]) >> ACTIVE_BITS;
    return hits;
}

#endif
