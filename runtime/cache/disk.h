/* The disk cache: a folder with one checksummed file for each key. Nothing that goes wrong in it fails a launch.
 * Tuning results lie among the code, but are the user's data: nothing here removes them. */
#ifndef TILE_RUNTIME_CACHE_DISK_H
#define TILE_RUNTIME_CACHE_DISK_H

#include "runtime/bundle/wire.h"

struct disk {
    char *folder; /* NULL when the cache is off */
    uint64_t capacity;
    pthread_mutex_t lock;
    uint64_t bytes; /* as of the last scan, plus what this process has stored since */
    uint64_t stores_until_scan;
};

/* `folder` may be NULL, for the environment's choice. Touches no file. */
tile_status disk_open(struct disk *disk, const char *folder, tile_error *err);
void disk_close(struct disk *disk);

/* Reads the entry's contents with `work`, which is given `wire`. False if the entry is absent or not acceptable. */
bool disk_load(struct task *task, const struct disk *disk, struct ir_hash key, struct wire *wire, task_work *work,
               void *context);
/* `label` says what the entry is, in a listing. */
void disk_store(struct task *task, struct disk *disk, struct ir_hash key, const char *label,
                const struct text *contents);
/* These two return NULL, or why tuning results cannot be saved. If the first succeeds, no other process changes them
 * until task_release. */
const char *disk_reserve(struct task *task, const struct disk *disk, struct ir_hash key);
const char *disk_keep(struct task *task, const struct disk *disk, struct ir_hash key, const char *label,
                      const struct text *contents);
const char *disk_list(struct task *task, const struct disk *disk);
void disk_clear(struct task *task, const struct disk *disk);

/* The bytes of a regular file of at most 1 GiB, in the task's arena; or NULL. Closes `file`. */
const char *read_and_close(struct task *task, int file, size_t *size);

#endif
