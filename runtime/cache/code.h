/* The code cache: a device's loaded code, by hash. Instances of any module share it, and some outlives its last user.
 */
#ifndef TILE_RUNTIME_CACHE_CODE_H
#define TILE_RUNTIME_CACHE_CODE_H

#include "compiler/ir/hash.h"
#include "compiler/spec/report.h"
#include "runtime/device/cpu/object.h"
#include "runtime/task.h"

#include <stdatomic.h>
#include <sys/queue.h>

/* The device's lock guards the links and the count; the rest is fixed once `ready`. */
struct cached_code {
    struct ir_hash hash;
    tile_device *device;
    int references;
    bool ready;
    atomic_bool pinned;        /* a graph may launch it at any time, so it stays until the device closes */
    atomic_bool watched;       /* see reports_watch */
    bool is_def;               /* set before publishing: it is no kernel for the device to load */
    struct host_code function; /* of a def on the CPU */
    void *program;
    struct report_table reports;
    struct report_header *report_buffer; /* only where launches are queued */
    TAILQ_ENTRY(cached_code) idle_link;
    struct cached_code *next_reporting;
    void *storage; /* of the strings and bytes */
    struct code code;
};

struct code_cache {
    void *tree;
    pthread_cond_t changed;
    TAILQ_HEAD(, cached_code) idle; /* those with no references, the oldest first */
    int idle_count;
    struct cached_code *reporting; /* those with a report buffer */
};

void code_cache_open(struct code_cache *code_cache);
void code_cache_close(tile_device *device);

/* The code with this hash, held until the task's work ends. If it is not `ready`, the caller is the one thread that
 * must make it; others wait here until that one has published or failed. */
struct cached_code *code_cache_claim(struct task *task, tile_device *device, struct ir_hash hash);

enum code_origin { CODE_COMPILED, CODE_STORED };
/* Copies and loads the code. `started` is when the work on it began. */
void code_cache_publish(struct task *task, struct cached_code *cached, const struct code *code,
                        const struct report_table *reports, enum code_origin origin, double started);

void code_cache_retain(struct cached_code *cached);
void code_cache_release(struct cached_code *cached);
/* Frees the code that has no references. */
void code_cache_drop_idle(tile_device *device);

#endif
