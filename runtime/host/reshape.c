#include "runtime/host/reshape.h"

bool reshape_extents(struct axes from, struct axes to)
{
    int64_t count = 1, known = 1;
    int open = -1;
    for (int axis = 0; axis < from.rank; axis++)
        if (from.extents[axis] < 0 || __builtin_mul_overflow(count, from.extents[axis], &count))
            return false;
    for (int axis = 0; axis < to.rank; axis++) {
        if (to.extents[axis] == -1 && open < 0)
            open = axis;
        else if (to.extents[axis] < 0 || __builtin_mul_overflow(known, to.extents[axis], &known))
            return false;
    }
    if (open < 0 || !known || count % known)
        return open < 0 && known == count;
    to.extents[open] = count / known;
    return true;
}

static int64_t times(int64_t stride, int64_t extent)
{
    return (int64_t)((uint64_t)stride * (uint64_t)extent);
}

/* From the innermost axis out. `left` counts what remains of a run of old axes that step as one, `stride` apart. */
bool reshape_strides(struct axes from, struct axes to, int64_t size)
{
    bool is_empty = false;
    for (int axis = 0; axis < to.rank; axis++)
        is_empty |= !to.extents[axis];
    int64_t left = 1, stride = size;
    for (int axis = to.rank - 1, old = from.rank - 1; axis >= 0; axis--) {
        int64_t extent = to.extents[axis] ? to.extents[axis] : 1;
        for (; !is_empty && left != extent && left % extent; old--) {
            if (from.extents[old] == 1)
                continue;
            if (left == 1)
                stride = from.strides[old];
            else if (from.strides[old] != times(stride, left))
                return false;
            left *= from.extents[old];
        }
        to.strides[axis] = stride;
        stride = times(stride, extent);
        left = left == extent || is_empty ? 1 : left / extent;
    }
    return true;
}
