#include "runtime/device/cpu/copy.h"

#include <string.h>
#include <sys/param.h>

enum { CHUNK_BYTES = 32, SHORT_ROW_BYTES = 1024 };

struct range {
    int64_t first, end;
};

/* The positions along an axis that lie in the array. */
static struct range inside(const struct cpu_copy_axis *axis)
{
    if (axis->extent == CPU_UNCHECKED)
        return (struct range){ 0, axis->count };
    if (axis->start >= axis->extent || axis->start <= -axis->count || axis->extent <= 0)
        return (struct range){ 0, 0 };
    bool reaches_end = axis->start <= axis->extent - axis->count;
    return (struct range){ axis->start < 0 ? -axis->start : 0, reaches_end ? axis->count : axis->extent - axis->start };
}

static inline void move_sized(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t count,
                              size_t size)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, size);
}

static void move(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t count, int64_t size)
{
    if (to_stride == size && from_stride == size)
        memcpy(to, from, (size_t)(count * size));
    else if (size == 1)
        move_sized(to, to_stride, from, from_stride, count, 1);
    else if (size == 2)
        move_sized(to, to_stride, from, from_stride, count, 2);
    else if (size == 4)
        move_sized(to, to_stride, from, from_stride, count, 4);
    else
        move_sized(to, to_stride, from, from_stride, count, 8);
}

static void pad(const struct cpu_copy *copy, char *buffer, int64_t bytes)
{
    if (bytes == 0)
        return;
    if (copy->padding == 0) {
        memset(buffer, 0, (size_t)bytes);
        return;
    }
    memcpy(buffer, &copy->padding, (size_t)copy->element_size);
    for (int64_t done = copy->element_size; done < bytes; done *= 2)
        memcpy(buffer + done, buffer, (size_t)MIN(done, bytes - done));
}

/* With no call. The last chunk overlaps the one before it. */
static inline void move_chunks(char *to, const char *from, int64_t bytes)
{
    for (int64_t at = 0; at < bytes - CHUNK_BYTES; at += CHUNK_BYTES)
        memcpy(to + at, from + at, CHUNK_BYTES);
    memcpy(to + bytes - CHUNK_BYTES, from + bytes - CHUNK_BYTES, CHUNK_BYTES);
}

/* Copies `count` rows if they are short and contiguous, when calls for each would cost more than its bytes. */
static bool copy_short_rows(const struct cpu_copy *copy, int64_t count, char *buffer, char *array, bool inward)
{
    const struct cpu_copy_axis *row = &copy->axes[copy->rank - 1], *outer = row - 1;
    struct range range = inside(row);
    int64_t size = copy->element_size, bytes = (range.end - range.first) * size;
    if (row->stride != size || row->buffer_stride != size || bytes < CHUNK_BYTES ||
        outer->buffer_stride > SHORT_ROW_BYTES)
        return false;
    if (inward && range.end - range.first < row->count)
        pad(copy, buffer, count * outer->buffer_stride);
    buffer += range.first * size;
    array += (row->start + range.first) * size;
    for (int64_t i = 0; i < count; i++) {
        char *buffered = buffer + i * outer->buffer_stride, *stored = array + i * outer->stride;
        move_chunks(inward ? buffered : stored, inward ? stored : buffered, bytes);
    }
    return true;
}

static void copy_axis(const struct cpu_copy *copy, int index, char *buffer, char *array, bool inward)
{
    const struct cpu_copy_axis *axis = &copy->axes[index];
    struct range range = inside(axis);
    if (inward) {
        pad(copy, buffer, range.first * axis->buffer_stride);
        pad(copy, buffer + range.end * axis->buffer_stride, (axis->count - range.end) * axis->buffer_stride);
    }
    int64_t count = range.end - range.first;
    if (count == 0)
        return;
    buffer += range.first * axis->buffer_stride;
    array += (axis->start + range.first) * axis->stride;
    if (index == copy->rank - 2 && copy_short_rows(copy, count, buffer, array, inward))
        return;
    if (index < copy->rank - 1) {
        for (int64_t i = 0; i < count; i++)
            copy_axis(copy, index + 1, buffer + i * axis->buffer_stride, array + i * axis->stride, inward);
    } else if (inward) {
        move(buffer, axis->buffer_stride, array, axis->stride, count, copy->element_size);
    } else {
        move(array, axis->stride, buffer, axis->buffer_stride, count, copy->element_size);
    }
}

void cpu_copy_in(const struct cpu_copy *copy)
{
    copy_axis(copy, 0, copy->buffer, copy->array, true);
}

void cpu_copy_out(const struct cpu_copy *copy)
{
    copy_axis(copy, 0, copy->buffer, copy->array, false);
}
