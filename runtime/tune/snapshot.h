/* Copies of the arrays that a kernel writes, so that the tuner can undo a launch and judge its results. */
#ifndef TILE_RUNTIME_TUNE_SNAPSHOT_H
#define TILE_RUNTIME_TUNE_SNAPSHOT_H

#include "runtime/task.h"

struct snapshot {
    struct task *task;
    tile_device *device;
    void *stream;
    struct saved_array *arrays;
    int count;
};

/* Saves the arrays in each argument that is written, by `access` as tile_compile gives it. */
void snapshot_take(struct snapshot *snapshot, const tile_arg *args, size_t nargs, const unsigned char *access);
/* Restores them at the next task_release, or when the task's work ends. */
void snapshot_defer_restoring(struct snapshot *snapshot);
tile_status snapshot_restore(const struct snapshot *snapshot, tile_error *err);
/* Only the arrays that the kernel also reads, and in the order of the stream, without waiting. */
tile_status snapshot_restore_inputs(const struct snapshot *snapshot, tile_error *err);
/* Overwrites the arrays that are only written: what they hold may be right already, and hide work left undone. */
void snapshot_blank(const struct snapshot *snapshot);
/* Takes the arrays as they now are to be the right results. */
void snapshot_expect(const struct snapshot *snapshot);
/* Whether they now are those, but for rounding. */
bool snapshot_agrees(const struct snapshot *snapshot);

#endif
