#include "tools/array.h"

#include "tools/words.h"

#include <inttypes.h>

/* As tile_alloc aligns, so that an array selects the same instance in either memory. */
enum { ALIGNMENT = 256 };

/* Counts an empty axis as 1, so that no product of extents overflows later. */
static bool too_large(size_t element_size, int rank, const int64_t *shape)
{
    int64_t bytes = element_size ? (int64_t)element_size : 1;
    for (int axis = 0; axis < rank; axis++)
        if (shape[axis] && __builtin_mul_overflow(bytes, shape[axis], &bytes))
            return true;
    return bytes > INT64_MAX / 2;
}

size_t array_bytes(struct tool *tool, tile_dtype dtype, int rank, const int64_t *shape)
{
    size_t bytes = tile_dtype_size(dtype);
    if (too_large(bytes, rank, shape))
        tool_fail(tool, "the array is too large: its size in bytes overflows");
    for (int axis = 0; axis < rank; axis++)
        bytes *= (size_t)shape[axis];
    return bytes;
}

struct array array_new(struct tool *tool, tile_dtype dtype, int rank, const int64_t *shape)
{
    struct array array = { .storage = TOOL_NEW(tool, struct storage), .dtype = dtype, .rank = rank };
    array.storage->size = array_bytes(tool, dtype, rank, shape);
    char *memory = tool_alloc(tool, array.storage->size + ALIGNMENT, 1);
    array.storage->host = memory + -(uintptr_t)memory % ALIGNMENT;
    int64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        array.shape[axis] = shape[axis];
        array.strides[axis] = stride;
        stride *= shape[axis] ? shape[axis] : 1;
    }
    return array;
}

int64_t array_count(const struct array *array)
{
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++)
        count *= array->shape[axis];
    return count;
}

char *array_at(const struct array *array, const int64_t *index)
{
    int64_t offset = array->offset;
    for (int axis = 0; axis < array->rank; axis++)
        offset += index[axis] * array->strides[axis];
    return array->storage->host + (size_t)offset * tile_dtype_size(array->dtype);
}

char *array_nth(const struct array *array, int64_t position)
{
    int64_t index[TILE_MAX_RANK] = { 0 };
    for (int axis = array->rank - 1; position; axis--) {
        index[axis] = position % array->shape[axis];
        position /= array->shape[axis];
    }
    return array_at(array, index);
}

tile_arg array_arg(const struct array *array, void *memory)
{
    char *data = array_count(array) ? (char *)memory + (size_t)array->offset * tile_dtype_size(array->dtype) : memory;
    return tile_array(data, array->dtype, array->rank, array->shape, array->strides);
}

struct array array_transposed(const struct array *array)
{
    struct array view = *array;
    for (int axis = 0; axis < array->rank; axis++) {
        view.shape[axis] = array->shape[array->rank - 1 - axis];
        view.strides[axis] = array->strides[array->rank - 1 - axis];
    }
    return view;
}

static void add_axis(struct tool *tool, struct array *view, int64_t extent, int64_t stride)
{
    if (view->rank == TILE_MAX_RANK)
        tool_fail(tool, "an array has at most %d axes", TILE_MAX_RANK);
    view->shape[view->rank] = extent;
    view->strides[view->rank++] = stride;
}

static int64_t integer_in_subscript(struct tool *tool, const char *text)
{
    int64_t value;
    if (!read_integer(text, &value))
        tool_fail(tool, "expected an integer in the subscript, not '%s'", text);
    return value;
}

/* One end of a slice, clamped as Python clamps it. */
static int64_t slice_bound(struct tool *tool, const char *text, int64_t fallback, int64_t extent, bool backwards)
{
    if (!*text)
        return fallback;
    int64_t bound = integer_in_subscript(tool, text);
    if (bound < 0)
        return bound + extent < 0 ? -backwards : bound + extent;
    return bound >= extent ? extent - backwards : bound;
}

static void add_slice(struct tool *tool, struct array *view, int64_t extent, int64_t stride, const char *text)
{
    const char *parts[] = { "", "", "" };
    struct words given = split(tool, tool_format(tool, "%s:", text), ":");
    if (given.count > LENGTH(parts))
        tool_fail(tool, "the slice '%s' has more than three parts", text);
    for (size_t i = 0; i < given.count; i++)
        parts[i] = given.items[i];
    int64_t step = *parts[2] ? integer_in_subscript(tool, parts[2]) : 1;
    if (step == 0)
        tool_fail(tool, "a slice's step cannot be zero");
    int64_t start = slice_bound(tool, parts[0], step < 0 ? extent - 1 : 0, extent, step < 0);
    int64_t stop = slice_bound(tool, parts[1], step < 0 ? -1 : extent, extent, step < 0);
    int64_t count = 0;
    if (step < 0 ? stop < start : start < stop) {
        count = (stop - start + (step < 0 ? 1 : -1)) / step + 1;
        view->offset += start * stride;
    }
    add_axis(tool, view, count, count > 1 ? stride * step : stride);
}

static void select_index(struct tool *tool, struct array *view, int64_t extent, int64_t stride, const char *text)
{
    int64_t index = integer_in_subscript(tool, text);
    if (index < -extent || index >= extent)
        tool_fail(tool, "the index %s is outside an axis of extent %" PRId64, text, extent);
    view->offset += (index < 0 ? index + extent : index) * stride;
}

static bool takes_an_axis(const char *item)
{
    return *item != '*' && strcmp(item, "None") != 0 && strcmp(item, "...") != 0;
}

struct array array_subscript(struct tool *tool, const struct array *array, const char *subscript)
{
    struct words items = split(tool, subscript, ",");
    int spare = array->rank, axis = 0;
    for (size_t i = 0; i < items.count; i++)
        if (takes_an_axis(items.items[i]) && --spare < 0)
            tool_fail(tool, "too many indices for %s", array_describe(tool, array));

    struct array view = { .storage = array->storage, .dtype = array->dtype, .offset = array->offset };
    for (size_t i = 0; i <= items.count; i++) {
        const char *item = i < items.count ? items.items[i] : "...";
        if (takes_an_axis(item)) {
            (strchr(item, ':') ? add_slice : select_index)(tool, &view, array->shape[axis], array->strides[axis], item);
            axis++;
        } else if (*item == '.') {
            for (; spare > 0; spare--, axis++)
                add_axis(tool, &view, array->shape[axis], array->strides[axis]);
        } else {
            int64_t extent = *item == '*' ? integer_in_subscript(tool, item + 1) : 1;
            if (extent < 0)
                tool_fail(tool, "an extent cannot be negative, as in '%s'", item);
            add_axis(tool, &view, extent, 0);
        }
    }
    array_bytes(tool, view.dtype, view.rank, view.shape);
    return view;
}

struct array array_converted(struct tool *tool, const struct array *array, tile_dtype dtype)
{
    if (tile_dtype_struct(dtype) || tile_dtype_struct(array->dtype))
        tool_fail(tool, "cannot convert %s to %s", tile_dtype_name(array->dtype), tile_dtype_name(dtype));
    int64_t count = (int64_t)(array->storage->size / tile_dtype_size(array->dtype));
    struct array copy = *array;
    copy.dtype = dtype;
    copy.storage = array_new(tool, dtype, 1, &count).storage;
    convert_numbers(tool, dtype, copy.storage->host, array->dtype, array->storage->host, count);
    return copy;
}

static bool in_c_order(const struct array *array)
{
    int64_t stride = 1;
    for (int axis = array->rank - 1; axis >= 0; stride *= array->shape[axis--])
        if (array->shape[axis] != 1 && array->strides[axis] != stride)
            return false;
    return true;
}

struct array array_packed(struct tool *tool, const struct array *array)
{
    int64_t count = array_count(array);
    if (count && in_c_order(array))
        return *array;
    struct array copy = array_new(tool, array->dtype, array->rank, array->shape);
    size_t size = tile_dtype_size(array->dtype);
    for (int64_t i = 0; i < count; i++)
        memcpy(copy.storage->host + (size_t)i * size, array_nth(array, i), size);
    return copy;
}

const char *array_describe(struct tool *tool, const struct array *array)
{
    const char *extents = "";
    for (int axis = 0; axis < array->rank; axis++)
        extents = tool_format(tool, "%s%s%" PRId64, extents, axis ? "," : "", array->shape[axis]);
    return tool_format(tool, "%s[%s]", tile_dtype_name(array->dtype), extents);
}

tile_dtype dtype_part(tile_dtype dtype)
{
    switch (dtype) {
    case TILE_COMPLEX32:
        return TILE_FLOAT16;
    case TILE_BCOMPLEX32:
        return TILE_BFLOAT16;
    case TILE_COMPLEX64:
        return TILE_FLOAT32;
    case TILE_COMPLEX128:
        return TILE_FLOAT64;
    default:
        return 0;
    }
}

bool dtype_is_real(tile_dtype dtype)
{
    return (dtype >= TILE_FLOAT16 && dtype <= TILE_FLOAT8_E5M2) ||
           (dtype >= TILE_FLOAT8_E8M0FNU && dtype <= TILE_FLOAT4_E2M1FN);
}

void convert_numbers(struct tool *tool, tile_dtype to_dtype, void *to, tile_dtype from_dtype, const void *from,
                     int64_t count)
{
    tile_arg target = tile_vector(to, to_dtype, count), source = tile_vector((void *)from, from_dtype, count);
    tool_check(tool, tile_convert(&target, &source, &tool->err));
}
