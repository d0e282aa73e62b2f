#include "runtime/tune/snapshot.h"

#include "compiler/ir/fold.h"
#include "runtime/dtype.h"
#include "runtime/launch/array.h"

#include <math.h>

enum { SAMPLES = 1024, NAN_BYTE = 0xFF, UNLIKELY_BYTE = 0xA5 };

struct saved_array {
    struct array array;
    size_t bytes;
    bool may_blank;
    char *original, *expected, *actual; /* each is all that the array spans */
};

static void read_span(const struct snapshot *snapshot, const struct saved_array *saved, char *copy)
{
    task_check(snapshot->task, tile_copy(snapshot->device, copy, saved->array.data + saved->array.low, saved->bytes,
                                         snapshot->stream, snapshot->task->err));
}

static void each_array(struct snapshot *snapshot, const tile_arg *arg,
                       void (*visit)(struct snapshot *snapshot, const struct array *array))
{
    bool is_sequence = arg->kind == TILE_KIND_TUPLE || arg->kind == TILE_KIND_LIST;
    for (size_t i = 0; is_sequence && i < arg->as.sequence.count; i++)
        each_array(snapshot, &arg->as.sequence.items[i], visit);
    struct array array;
    if (!array_resolve(arg, &array) && !array.empty)
        visit(snapshot, &array);
}

static void save(struct snapshot *snapshot, const struct array *array)
{
    struct arena *arena = &snapshot->task->arena;
    if (array->read_only)
        return;
    struct saved_array saved = { .array = *array, .bytes = array->high - array->low, .may_blank = true };
    saved.original = arena_alloc(arena, saved.bytes, 1);
    saved.expected = arena_alloc(arena, saved.bytes, 1);
    saved.actual = arena_alloc(arena, saved.bytes, 1);
    read_span(snapshot, &saved, saved.original);
    ARENA_PUSH(arena, snapshot->arrays, snapshot->count, saved);
}

/* snapshot_blank must leave alone what the kernel reads. */
static void protect(struct snapshot *snapshot, const struct array *read)
{
    for (int i = 0; i < snapshot->count; i++) {
        const struct array *array = &snapshot->arrays[i].array;
        if ((uintptr_t)(array->data + array->low) < (uintptr_t)(read->data + read->high) &&
            (uintptr_t)(read->data + read->low) < (uintptr_t)(array->data + array->high))
            snapshot->arrays[i].may_blank = false;
    }
}

void snapshot_take(struct snapshot *snapshot, const tile_arg *args, size_t nargs, const unsigned char *access)
{
    for (size_t i = 0; i < nargs; i++)
        if (access[i] & TILE_WRITES)
            each_array(snapshot, &args[i], save);
    for (size_t i = 0; i < nargs; i++)
        if (access[i] & TILE_READS)
            each_array(snapshot, &args[i], protect);
}

/* The gaps between an array's elements keep what they had. */
static void blank_elements(const struct array *array, char *first, int axis, int byte)
{
    if (axis == array->rank)
        memset(first, byte, array->item_size);
    for (int64_t i = 0; axis < array->rank && i < (array->strides[axis] ? array->shape[axis] : 1); i++)
        blank_elements(array, first + i * array->strides[axis], axis + 1, byte);
}

void snapshot_blank(const struct snapshot *snapshot)
{
    for (int i = 0; i < snapshot->count; i++) {
        const struct saved_array *saved = &snapshot->arrays[i];
        const struct array *array = &saved->array;
        if (!saved->may_blank)
            continue;
        bool is_float = dtype_is_builtin(array->dtype) && dtype_is_float(dtype_element(array->dtype)->dtype);
        int byte = is_float ? NAN_BYTE : UNLIKELY_BYTE;
        if (array->dense)
            memset(saved->actual, byte, saved->bytes);
        else
            blank_elements(array, (char *)memcpy(saved->actual, saved->original, saved->bytes) - array->low, 0, byte);
        task_check(snapshot->task, tile_copy(snapshot->device, array->data + array->low, saved->actual, saved->bytes,
                                             snapshot->stream, snapshot->task->err));
    }
}

static tile_status restore(const struct snapshot *snapshot, bool only_inputs, tile_error *err)
{
    for (int i = 0; i < snapshot->count; i++) {
        const struct saved_array *saved = &snapshot->arrays[i];
        if (!only_inputs || !saved->may_blank)
            TRY(tile_copy_async(snapshot->device, saved->array.data + saved->array.low, saved->original, saved->bytes,
                                snapshot->stream, err));
    }
    return TILE_OK;
}

tile_status snapshot_restore(const struct snapshot *snapshot, tile_error *err)
{
    TRY(restore(snapshot, false, err));
    return tile_synchronize(snapshot->device, snapshot->stream, err);
}

static void restore_quietly(void *snapshot)
{
    snapshot_restore(snapshot, NULL);
}

void snapshot_defer_restoring(struct snapshot *snapshot)
{
    task_defer(snapshot->task, restore_quietly, snapshot);
}

tile_status snapshot_restore_inputs(const struct snapshot *snapshot, tile_error *err)
{
    return restore(snapshot, true, err);
}

void snapshot_expect(const struct snapshot *snapshot)
{
    for (int i = 0; i < snapshot->count; i++)
        read_span(snapshot, &snapshot->arrays[i], snapshot->arrays[i].expected);
}

/* The mean magnitude of some elements: where terms cancel, rounding error is in proportion to that. */
static double typical_magnitude(const struct saved_array *saved, enum dtype part)
{
    const struct array *array = &saved->array;
    uint64_t random = 0;
    double mean = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        const char *element = saved->expected - array->low;
        for (int axis = 0; axis < array->rank; axis++) {
            random = random * 6364136223846793005 + 1442695040888963407;
            element += (int64_t)(random >> 16) % array->shape[axis] * array->strides[axis];
        }
        uint64_t bits = 0;
        memcpy(&bits, element, dtype_size(part));
        double value = fold_to_double(part, bits);
        mean += isfinite(value) ? fabs(value) / SAMPLES : 0;
    }
    return mean;
}

static tile_compare_opts tolerance(const struct saved_array *saved)
{
    static const double relative[DTYPE_COUNT] = {
        [DT_F64] = 1e-9,  [DT_F32] = 1e-3,  [DT_TF32] = 1e-2, [DT_F16] = 1e-2,
        [DT_BF16] = 3e-2, [DT_E4M3] = 0.13, [DT_E5M2] = 0.26, [DT_E5M3] = 0.13
    };
    tile_compare_opts options = { .size = sizeof options, .rtol = relative[DT_F32] };
    if (dtype_is_builtin(saved->array.dtype)) {
        enum dtype part = dtype_element(saved->array.dtype)->dtype;
        options.rtol = relative[part];
        options.atol = options.rtol * typical_magnitude(saved, part);
    }
    return options;
}

static bool is_close(const struct snapshot *snapshot, const struct saved_array *saved)
{
    const struct array *array = &saved->array;
    int64_t strides[TILE_MAX_RANK];
    for (int axis = 0; axis < array->rank; axis++)
        strides[axis] = array->strides[axis] / array->item_size;
    tile_arg actual = tile_array(saved->actual - array->low, array->dtype, array->rank, array->shape, strides);
    tile_arg expected = tile_array(saved->expected - array->low, array->dtype, array->rank, array->shape, strides);
    tile_compare_opts options = tolerance(saved);
    tile_comparison comparison = { .size = sizeof comparison };
    task_check(snapshot->task, tile_compare(NULL, &actual, &expected, &options, &comparison, snapshot->task->err));
    return comparison.equal;
}

bool snapshot_agrees(const struct snapshot *snapshot)
{
    for (int i = 0; i < snapshot->count; i++) {
        const struct saved_array *saved = &snapshot->arrays[i];
        read_span(snapshot, saved, saved->actual);
        if (memcmp(saved->actual, saved->expected, saved->bytes) != 0 && !is_close(snapshot, saved))
            return false;
    }
    return true;
}
