#include "runtime/host/sample.h"

#include "compiler/ir/fold.h"
#include "runtime/launch/pack.h"

enum { MAX_DEPTH = 200, MAX_ITEMS = 1 << 20, SPACING_BITS = 45, FEWEST_SMS = 16, MOST_MULTIPROCESSORS = 192 };

struct stand_in {
    tile_arg *arg;
    tile_arg abstract;
    struct array_layout layout;
    uint64_t address;
    int first_number;
    bool is_open[TILE_MAX_RANK];
    int64_t shape[TILE_MAX_RANK], strides[TILE_MAX_RANK];
};

uint64_t sample_below(uint64_t *seed, uint64_t limit)
{
    *seed = hash_words(*seed, &(uint64_t){ 1 }, 1);
    return (*seed >> 16) % limit;
}

int sample_multiprocessors(const tile_device *device, uint64_t *seed)
{
    uint64_t least = device->target.kind == TARGET_PTX ? FEWEST_SMS : 1;
    uint64_t most = device->target.kind == TARGET_CPU ? UINT64_C(1) << sample_below(seed, 9) : MOST_MULTIPROCESSORS;
    bool is_own = device->target.kind == TARGET_EMULATOR || sample_below(seed, 2);
    return is_own ? device->multiprocessors : (int)(least + sample_below(seed, most - least + 1));
}

/* One that is not valid stays, for packing to refuse. */
static void add_stand_in(struct task *task, struct sample *sample, tile_arg *arg, bool *overlaps_all)
{
    struct stand_in one = { .arg = arg, .abstract = *arg, .first_number = sample->number_count };
    int64_t rank = arg->as.abstract.rank;
    int group = OVERLAPS_NONE;
    if (rank > TILE_MAX_RANK || dtype_problem(arg->as.abstract.dtype))
        return;
    const char *unknown =
        rank < 0 ? NULL
                 : array_layout_parse(arg->as.abstract.layout, arg->as.abstract.dtype, (int)rank, &one.layout, &group);
    if (unknown)
        task_fail(task, TILE_EARG, "an array has '%.*s' in its layout; the words are %s", (int)strcspn(unknown, ":,"),
                  unknown, array_layout_words(&task->arena));
    *overlaps_all |= group == OVERLAPS_ALL;
    one.address = (uint64_t)(group >= 0 ? 2 * group + 2 : 2 * sample->stand_in_count + 3) << SPACING_BITS;
    sample->number_count += rank < 0;
    for (int axis = 0; axis < rank; axis++) {
        one.shape[axis] = array_layout_extent(arg->as.abstract.layout, axis);
        one.is_open[axis] = one.shape[axis] < 0;
        sample->number_count += one.is_open[axis];
        if (!one.is_open[axis])
            ARENA_PUSH(&task->arena, sample->known, sample->known_count, one.shape[axis]);
    }
    ARENA_PUSH(&task->arena, sample->stand_ins, sample->stand_in_count, one);
}

static tile_arg *copy_args(struct task *task, struct sample *sample, const tile_arg *args, size_t count, int depth,
                           bool *overlaps_all)
{
    if (!args || count > MAX_ITEMS || depth > MAX_DEPTH)
        return (tile_arg *)args;
    tile_arg *copies = arena_copy(&task->arena, args, count, sizeof *args);
    for (tile_arg *arg = copies; arg < copies + count; arg++) {
        struct array array;
        if (arg->kind == TILE_KIND_TUPLE || arg->kind == TILE_KIND_LIST)
            arg->as.sequence.items =
                copy_args(task, sample, arg->as.sequence.items, arg->as.sequence.count, depth + 1, overlaps_all);
        else if (arg->kind == TILE_KIND_ABSTRACT)
            add_stand_in(task, sample, arg, overlaps_all);
        else if (arg_is_array(arg) && !array_resolve(arg, &array))
            for (int axis = 0; axis < array.rank; axis++)
                ARENA_PUSH(&task->arena, sample->known, sample->known_count, array.shape[axis]);
    }
    return copies;
}

struct sample sample_new(struct task *task, const tile_instance *request, int64_t number)
{
    struct sample sample = { .nargs = request->nargs };
    bool overlaps_all = false;
    sample.args = copy_args(task, &sample, request->args, request->nargs, 0, &overlaps_all);
    for (int i = 0; overlaps_all && i < sample.stand_in_count; i++)
        sample.stand_ins[i].address = UINT64_C(1) << SPACING_BITS;
    sample.numbers = ARENA_ARRAY(&task->arena, int64_t, sample.number_count);
    for (int i = 0; i < sample.number_count; i++)
        sample.numbers[i] = number;
    sample_apply(&sample, NULL);
    return sample;
}

static tile_arg sample_scalar(const tile_arg *abstract, int64_t number, uint64_t *seed)
{
    tile_dtype dtype = abstract->as.abstract.dtype;
    unsigned char bytes[sizeof abstract->as.scalar.bytes] = { 0 };
    if (abstract->as.abstract.layout && strcmp(abstract->as.abstract.layout, "untyped") == 0)
        return dtype == TILE_COMPLEX64 ? tile_complex((double)number, 0) : tile_float((double)number);
    if (dtype_is_builtin(dtype)) {
        enum dtype part = dtype_element(dtype)->dtype;
        uint64_t bits = part == DT_BOOL ? !seed || sample_below(seed, 2) : fold_from_int(part, number);
        memcpy(bytes, &bits, dtype_size(part));
    }
    return tile_scalar(dtype, bytes);
}

static bool takes_liberty(const struct stand_in *one, unsigned flag, uint64_t *seed)
{
    return one->layout.flags & flag && (!seed || sample_below(seed, 2));
}

static tile_arg sample_array(struct stand_in *one, const int64_t *numbers, uint64_t *seed)
{
    tile_dtype dtype = one->abstract.as.abstract.dtype;
    int rank = one->layout.rank, inner = one->layout.contiguous_axis;
    uint64_t size = tile_dtype_size(dtype), stride = 1, address = one->address;
    uint64_t vector = VECTOR_BYTES / ((size | VECTOR_BYTES) & -(size | VECTOR_BYTES));
    for (int axis = 0; axis < rank; axis++)
        one->shape[axis] = one->is_open[axis] ? *numbers++ : one->shape[axis];
    if (inner == NO_AXIS && rank) {
        stride = seed && sample_below(seed, 2) ? 1 : 2 * vector;
        inner = seed && sample_below(seed, 2) ? (int)sample_below(seed, rank) : rank - 1;
    }
    for (int turn = 0, next = rank - 1; turn < rank; turn++) {
        next -= next == inner;
        int axis = turn ? next-- : inner;
        if (turn && seed && !sample_below(seed, 8)) /* a slice of a wider array */
            stride += vector;
        if (turn)
            stride = takes_liberty(one, LAYOUT_UNALIGNED_STRIDES, seed) ? stride | 1 : roundup(stride, vector);
        one->strides[axis] = (int64_t)stride;
        stride = MIN(stride * MAX(one->shape[axis], 1), UINT64_C(1) << SPACING_BITS);
    }
    int odd = seed && rank ? (int)sample_below(seed, rank) : 0;
    if (rank && odd != one->layout.contiguous_axis && takes_liberty(one, LAYOUT_ANY_SIGN | LAYOUT_SELF_OVERLAP, seed))
        one->strides[odd] = one->layout.flags & LAYOUT_SELF_OVERLAP
                                ? one->layout.flags & LAYOUT_ANY_SIGN ? 0 : (int64_t)vector
                                : -one->strides[odd];
    address += takes_liberty(one, LAYOUT_PACKED, seed)           ? 1
               : takes_liberty(one, LAYOUT_UNALIGNED_BASE, seed) ? (uint64_t)dtype_alignment(dtype)
                                                                 : 0;
    tile_arg arg = tile_array((void *)(uintptr_t)address, dtype, rank, one->shape, one->strides);
    arg.flags = one->abstract.flags | (one->layout.flags & LAYOUT_READ_ONLY ? TILE_ARG_READ_ONLY : 0);
    return arg;
}

void sample_apply(struct sample *sample, uint64_t *seed)
{
    for (int i = 0; i < sample->stand_in_count; i++) {
        struct stand_in *one = &sample->stand_ins[i];
        const int64_t *numbers = sample->numbers + one->first_number;
        *one->arg = one->abstract.as.abstract.rank < 0 ? sample_scalar(&one->abstract, *numbers, seed)
                                                       : sample_array(one, numbers, seed);
        one->arg->name = one->abstract.name;
    }
}
