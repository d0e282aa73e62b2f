/* A launch's arguments, with each array replaced by a copy in scratch memory that validation is free to change. */
#ifndef TILE_RUNTIME_TUNE_SCRATCH_ARGS_H
#define TILE_RUNTIME_TUNE_SCRATCH_ARGS_H

#include "runtime/launch/array.h"
#include "runtime/task.h"
#include "runtime/tune/influence.h"

struct scratch_args {
    struct task *task;
    tile_device *device;
    void *stream;
    tile_arg *args;
    struct scratch_array {
        tile_arg *arg;
        const tile_arg *owner; /* itself, or its list */
        size_t position;       /* of the argument that it is, or is in */
        struct array array;
        enum influence influence; /* it holds for all that overlaps the array, too */
    } * arrays;                   /* those with elements */
    int count;
};

/* Copies the arguments, which have passed pack_arguments, but not yet their arrays' contents. */
void scratch_args_describe(struct scratch_args *scratch, const tile_arg *args, size_t nargs);
/* Moves the arrays to copies that are aligned, and overlap, as they do. Those last until the task's work ends. */
void scratch_args_copy(struct scratch_args *scratch);
/* Fills the arrays that `access` says are read, and whose influence is at most `most`, with random numbers: positive
 * ones, or of both signs. */
void scratch_args_randomize(const struct scratch_args *scratch, const unsigned char *access, enum influence most,
                            bool positive);
/* Changes a few integers of each array that counts trips: to one less, or to the longest extent of any array. */
void scratch_args_vary_trip_counts(const struct scratch_args *scratch, bool longest);
bool scratch_args_is_zero(const struct scratch_args *scratch, const struct array *array);

#endif
