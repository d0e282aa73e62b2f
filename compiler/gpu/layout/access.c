#include "compiler/gpu/layout/access.h"

enum {
    /* In shorter rows, the ends cost more than realigning saves. */
    MIN_REALIGNED_LOAD_BYTES = 64,
    MIN_REALIGNED_STORE_BYTES = 256,
    MIN_PADDED_ROW_BYTES = 8192,
    MIN_LIVE_ROW_BYTES = 1024,
    MIN_RUN_LANE_BITS = 3,
    MAX_OFFSET_DEPTH = 4,
};

static int view_rank(const struct ir_op *access)
{
    return ir_access_view(access)->as.view.rank;
}

static int64_t divisor_of(const struct survey *s, const struct ir_value *value)
{
    return lesser(s->facts[value->id].divisor, 1 << 24);
}

uint32_t access_along(const struct ir_op *access, int view_axis)
{
    int axis = access->as.access.along[view_axis];
    return axis < 0 ? 0 : ir_axis_bits(&access->as.access.shape, axis);
}

int access_length(const struct ir_op *access, int view_axis)
{
    int axis = access->as.access.along[view_axis];
    return axis < 0 ? 1 : ir_access_live(access)->dims[axis];
}

bool access_is_padded(const struct ir_op *access, int view_axis)
{
    return access_length(access, view_axis) < 1 << __builtin_popcount(access_along(access, view_axis));
}

int access_axis_of(const struct ir_op *access, uint32_t bits)
{
    int found = -1;
    for (int axis = 0; axis < view_rank(access); axis++) {
        uint32_t covered = access_along(access, axis) & bits;
        if (covered && (found >= 0 || covered != bits))
            return -1;
        found = covered ? axis : found;
    }
    return found;
}

/* Zero if it is not a known constant. */
static int64_t bytes_moved_by(const struct survey *s, const struct ir_op *access, uint32_t index_bit)
{
    int64_t bytes = 0;
    for (int axis = 0; axis < view_rank(access); axis++) {
        uint32_t along = access_along(access, axis);
        int64_t stride;
        if (s->varying[access_index(access, axis)->id] & index_bit)
            return 0;
        if (!(along & index_bit))
            continue;
        if (!ir_const_int(ir_view_stride(ir_access_view(access), axis), &stride) || stride < 0 || stride > INT32_MAX)
            return 0;
        bytes += stride * (index_bit / lowest_bit(along));
    }
    return bytes;
}

uint32_t access_bit_at(const struct survey *s, const struct ir_op *access, int64_t bytes)
{
    for (int i = 0; i < index_bit_count(&access->as.access.shape); i++)
        if (bytes_moved_by(s, access, bit(i)) == bytes)
            return bit(i);
    return 0;
}

uint32_t access_inner_axis(const struct survey *s, const struct ir_op *access)
{
    const struct ir_shape *shape = &access->as.access.shape;
    uint32_t first = access_bit_at(s, access, dtype_size(access_dtype(access)));
    return index_bit_count(shape) ? ir_axis_bits(shape, axis_of_bit(shape, first ? first : 1)) : 0;
}

static bool is_multiple(const struct ir_value *index, int length)
{
    const struct ir_op *product = ir_defined_by(index, IR_MUL);
    int64_t factor;
    return product && product->as.arith.no_wrap && ir_const_int(product->operands[1], &factor) && factor % length == 0;
}

static bool is_on_grid(const struct survey *s, const struct ir_op *access, bool of_live_extents)
{
    uint32_t covered = 0;
    for (int axis = 0; axis < view_rank(access); axis++) {
        const struct ir_value *index = access_index(access, axis);
        uint32_t along = access_along(access, axis);
        bool is_whole = divisor_of(s, index) >= bit(__builtin_popcount(along)) ||
                        (of_live_extents && is_multiple(index, access_length(access, axis)));
        if (!is_uniform(index) || (covered & along) || !is_whole)
            return false;
        covered |= along;
    }
    return covered == low_bits(index_bit_count(&access->as.access.shape));
}

bool access_is_on_grid(const struct survey *s, const struct ir_op *access)
{
    return is_on_grid(s, access, false);
}

bool access_is_tiled(const struct survey *s, const struct ir_op *access)
{
    return is_on_grid(s, access, true);
}

static bool is_fixed_in_loops(const struct ir_value *value, int *steps_left)
{
    const struct ir_op *op = value->op;
    if (!ir_enclosing_loop(ir_defining_block(value)))
        return true;
    bool is_fixed = op && --*steps_left > 0 &&
                    (ir_op_class(op) == IR_LEAF || ir_op_class(op) == IR_ELEMENTWISE || op->code == IR_VIEW);
    for (int i = 0; is_fixed && i < op->noperands; i++)
        is_fixed = is_fixed_in_loops(op->operands[i], steps_left);
    return is_fixed;
}

bool access_has_fixed_view(const struct ir_op *access)
{
    int steps_left = OPT_SEARCH_BUDGET;
    return is_fixed_in_loops(access->operands[ACCESS_VIEW], &steps_left);
}

/* An axis's coordinates, as `base` (NULL for zero) plus a range. */
struct span {
    const struct ir_value *base;
    int64_t first, end;
};

static struct span span_of(const struct ir_op *access, int view_axis)
{
    struct span span = { .base = access_index(access, view_axis) };
    const struct ir_op *sum = ir_defined_by(span.base, IR_ADD);
    int64_t offset;
    if (ir_const_int(sum ? sum->operands[1] : span.base, &offset) && offset == (int32_t)offset)
        span = (struct span){ .base = sum ? sum->operands[0] : NULL, .first = offset };
    span.end = span.first + access_length(access, view_axis);
    return span;
}

bool accesses_are_disjoint(const struct ir_op *a, const struct ir_op *b)
{
    if (ir_access_view(a) != ir_access_view(b) || ir_access_view(a)->as.view.self_overlap ||
        ir_enclosing_loop(ir_access_view(a)->block))
        return !(ir_access_view(a)->as.view.aliases & ir_access_view(b)->as.view.aliases);
    for (int axis = 0; axis < view_rank(a); axis++) {
        struct span x = span_of(a, axis), y = span_of(b, axis);
        bool is_fixed = !x.base || (is_uniform(x.base) && !ir_enclosing_loop(ir_defining_block(x.base)));
        /* Without bounds checks, a coordinate may run on into the next row. */
        bool is_bounded = (a->as.access.checked & b->as.access.checked) == low_bits(view_rank(a));
        if (x.base == y.base && is_fixed && is_bounded && (x.end <= y.first || y.end <= x.first))
            return true;
    }
    return false;
}

bool access_pads_with_zero(const struct ir_op *access)
{
    const struct ir_op *padding = ir_defined_by(access->operands[ACCESS_VALUE], IR_CONST);
    return padding && padding->as.bits == 0;
}

static int64_t alignment(const struct survey *s, const struct ir_op *access, uint32_t vector_bits, bool trust_starts)
{
    const struct ir_op *view = ir_access_view(access);
    int64_t bytes = divisor_of(s, view->operands[0]);
    for (int axis = 0; axis < view_rank(access); axis++) {
        uint32_t along = access_along(access, axis), outer = along & ~vector_bits;
        int64_t stride = divisor_of(s, ir_view_stride(view, axis));
        if (!(trust_starts && (along & vector_bits)))
            bytes = lesser(bytes, stride * divisor_of(s, access_index(access, axis)));
        if (outer)
            bytes = lesser(bytes, stride * (lowest_bit(outer) / lowest_bit(along)));
    }
    return bytes;
}

int64_t access_alignment(const struct survey *s, const struct ir_op *access, uint32_t vector_bits)
{
    return alignment(s, access, vector_bits, false);
}

/* How many coordinates of `view_axis` a vector spans. */
static int64_t vector_span(const struct ir_op *access, int view_axis, uint32_t vector_bits)
{
    return bit(__builtin_popcount(access_along(access, view_axis) & vector_bits));
}

bool access_is_ragged(const struct survey *s, const struct ir_op *access, int view_axis, uint32_t vector_bits)
{
    int64_t known = lesser(divisor_of(s, access_index(access, view_axis)),
                           divisor_of(s, ir_view_extent(ir_access_view(access), view_axis)));
    int64_t span = vector_span(access, view_axis, vector_bits);
    return ((access->as.access.checked & bit(view_axis)) && known < span) || access_length(access, view_axis) % span;
}

/* An integer modulo a small power of two, which wrapping does not change; negative if it is not known. */
static int remainder_of(const struct survey *s, const struct ir_value *value, int modulus, int depth)
{
    const struct ir_op *op = value->op;
    int64_t constant;
    if (ir_const_int(value, &constant))
        return (int)(constant & (modulus - 1));
    if (divisor_of(s, value) >= modulus)
        return 0;
    if (!op || !depth || !(op->code == IR_CAST || op->code == IR_ADD || op->code == IR_SUB) ||
        !dtype_is_integer(op->operands[0]->dtype))
        return -1;
    int x = remainder_of(s, op->operands[0], modulus, depth - 1);
    int y = op->code == IR_CAST ? 0 : remainder_of(s, op->operands[1], modulus, depth - 1);
    return x < 0 || y < 0 ? -1 : (op->code == IR_SUB ? x - y : x + y) & (modulus - 1);
}

bool access_is_offset(const struct survey *s, const struct ir_op *access, const struct vector *vector)
{
    int axis = access_axis_of(access, vector->bits);
    return axis >= 0 && remainder_of(s, access_index(access, axis), vector->count, MAX_OFFSET_DEPTH) > 0;
}

/* A load of whole words is fast enough an element at a time. */
static bool can_realign(const struct survey *s, const struct ir_op *access, uint32_t bits)
{
    int size = dtype_size(access_dtype(access)), axis = access_axis_of(access, bits);
    if (axis < 0 || (s->varying[access->operands[ACCESS_MASK]->id] & bits))
        return false;
    int64_t row_bytes = (int64_t)size << __builtin_popcount(access_along(access, axis));
    if (access->code == IR_STORE)
        return size <= 4 && row_bytes >= MIN_REALIGNED_STORE_BYTES;
    return access->code != IR_ATOMIC && size < 4 && row_bytes >= MIN_REALIGNED_LOAD_BYTES;
}

static bool is_proven(const struct survey *s, const struct ir_op *access, const struct vector *vector,
                      enum vector_proof proof)
{
    int bytes = vector->count * dtype_size(access_dtype(access));
    if (proof == VECTOR_REALIGNED)
        return can_realign(s, access, vector->bits);
    if (alignment(s, access, vector->bits, proof == VECTOR_PLAUSIBLE) < bytes)
        return false;
    if (proof == VECTOR_PLAUSIBLE)
        return true;
    for (int axis = 0; axis < view_rank(access); axis++) {
        bool cut_at_end = (access_along(access, axis) & vector->bits) == vector->bits &&
                          divisor_of(s, access_index(access, axis)) >= vector->count;
        if (access_is_ragged(s, access, axis, vector->bits) && !(proof == VECTOR_PREFIX && cut_at_end))
            return false;
    }
    return !(s->varying[access->operands[ACCESS_MASK]->id] & vector->bits);
}

int access_max_count(const struct survey *s, const struct ir_op *access)
{
    enum dtype dtype = access_dtype(access);
    if (access->code != IR_ATOMIC)
        return access->as.access.order == ORDER_WEAK ? VECTOR_BYTES / dtype_size(dtype) : 1;
    if (access->as.access.atomic != ATOMIC_ADD || access_gives_tile(s, access) || !dtype_is_float(dtype) ||
        dtype == DT_F64 || ir_uses_scratch(access))
        return 1;
    return target_has(s->target, HAS_VECTOR_ATOMICS) ? VECTOR_BYTES / dtype_size(dtype) : dtype == DT_F16 ? 2 : 1;
}

struct vector access_vector(const struct survey *s, const struct ir_op *access, uint32_t register_bits,
                            enum vector_proof proof)
{
    struct vector vector = { .count = 1 };
    int size = dtype_size(access_dtype(access));
    while (vector.count < access_max_count(s, access)) {
        uint32_t step = access_bit_at(s, access, (int64_t)vector.count * size);
        struct vector wider = vector;
        wider.steps[log2_of(vector.count)] = step;
        wider.bits |= step;
        wider.count *= 2;
        if (!(step & register_bits) || !is_proven(s, access, &wider, proof))
            break;
        vector = wider;
    }
    return vector;
}

void access_set_vector(struct ir_kernel *kernel, struct ir_op *access, const struct vector *vector, int proven)
{
    struct ir_gpu *gpu = ir_edit_gpu(kernel, access);
    gpu->vector = (struct linear_map){ .bits = log2_of(vector->count) };
    for (int i = 0; i < gpu->vector.bits; i++)
        gpu->vector.image[i] = vector->steps[i];
    gpu->unproven = gpu->vector.bits - log2_of(proven);
}

struct vector access_vector_of(const struct ir_op *access, bool only_proven)
{
    struct vector vector = { .count = 1 };
    for (int i = 0; i < access->gpu->vector.bits - (only_proven ? access->gpu->unproven : 0); i++, vector.count *= 2)
        vector.bits |= vector.steps[i] = access->gpu->vector.image[i];
    return vector;
}

uint32_t vector_index(const struct vector *vector, int element)
{
    uint32_t index = 0;
    for (int i = 0; element >> i; i++)
        if (element >> i & 1)
            index |= vector->steps[i];
    return index;
}

/* The bit that follows `bits` in memory, if a run can go on along it; else zero. */
static uint32_t next_in_run(const struct survey *s, const struct ir_op *access, uint32_t bits)
{
    uint32_t step = access_bit_at(s, access, (int64_t)dtype_size(access_dtype(access)) << __builtin_popcount(bits));
    return can_realign(s, access, bits | step) ? step : 0;
}

uint32_t access_run(const struct survey *s, const struct ir_op *access, const struct layout *layout,
                    const struct vector *vector)
{
    uint32_t bits = vector->bits, step = next_in_run(s, access, bits);
    for (int i = 0; i < LANE_BITS && step && step == layout->threads.image[i]; i++)
        step = next_in_run(s, access, bits |= step);
    if (__builtin_popcount(bits & ~vector->bits) < MIN_RUN_LANE_BITS)
        return 0;
    while (step & layout_register_bits(layout))
        step = next_in_run(s, access, bits |= step);
    return bits & ~vector->bits;
}

bool access_wants_realigning(const struct survey *s, const struct ir_op *access)
{
    struct vector vector = access_vector(s, access, UINT32_MAX, VECTOR_REALIGNED);
    if (vector.count == 1 || vector.count < access_max_count(s, access))
        return false;
    if (is_proven(s, access, &vector, VECTOR_PLAUSIBLE))
        return access_is_offset(s, access, &vector);
    /* A tile that always starts at one place is meant to take a whole row, and much of it may be padding. */
    int size = dtype_size(access_dtype(access)), axis = access_axis_of(access, vector.bits);
    bool takes_row = ir_defined_by(access_index(access, axis), IR_CONST) && (access->as.access.checked & bit(axis));
    int least = access_is_padded(access, axis) ? MIN_LIVE_ROW_BYTES : MIN_PADDED_ROW_BYTES;
    return size < 4 && (!takes_row || size * access_length(access, axis) >= least);
}

/* The index bits that walk through contiguous memory, as far as `max_bytes`. */
static int contiguous_bits(const struct survey *s, const struct ir_op *access, int64_t max_bytes, uint32_t *steps)
{
    int count = 0;
    for (int64_t bytes = dtype_size(access_dtype(access)); bytes < max_bytes; bytes *= 2) {
        steps[count] = access_bit_at(s, access, bytes);
        if (!steps[count])
            break;
        count++;
    }
    return count;
}

/* Gives the lowest bits of `wanted` that are still `*unused` to the thread bits below `end` that have none yet. */
static void give_threads(struct layout *layout, uint32_t *unused, uint32_t wanted, int end)
{
    for (int i = 0; i < lesser(end, layout->threads.bits) && (wanted & *unused); i++) {
        if (!layout->threads.image[i]) {
            layout->threads.image[i] = lowest_bit(wanted & *unused);
            *unused &= ~layout->threads.image[i];
        }
    }
}

/* A run of a realigned store has two ends to write narrowly, so it is to take all of a thread's registers if it can,
 * and then more lanes. */
static uint32_t registers_of_long_runs(const struct survey *s, const struct ir_op *store, const struct layout *layout,
                                       uint32_t unused)
{
    uint32_t steps[MAP_MAX_BITS], registers = 0;
    int end = contiguous_bits(s, store, INT32_MAX, steps), first = 0, spare = __builtin_popcount(unused), last;
    for (int i = 0; i < layout->threads.bits; i++)
        spare -= !layout->threads.image[i];
    while (first < end && !(steps[first] & unused))
        first++;
    for (last = first; last < end && (steps[last] & unused);)
        last++;
    first += (int)greater(lesser(last - first - spare, LANE_BITS), MIN_RUN_LANE_BITS);
    for (int i = first; i < lesser(last, first + spare); i++)
        registers |= steps[i];
    return registers;
}

/* The top bits of a row with much padding, as far as they can be spared from the threads. All warps then skip it. */
static uint32_t registers_of_padding(const struct survey *s, const struct ir_op *store, const struct layout *layout,
                                     uint32_t unused, int count)
{
    uint32_t row = access_inner_axis(s, store), top = highest_bit(row);
    int axis = axis_of_bit(&store->as.access.shape, top), spare = __builtin_popcount(unused) - layout->threads.bits;
    int half = store->as.access.shape.dims[axis] / 2, rest = ir_access_live(store)->dims[axis] - half;
    if (spare < 1 || 2 * rest > half)
        return 0;
    return spare > 2 && (4 * rest > half || rest > 2 * WARP_SIZE * count) ? top | top / 2 : top;
}

struct layout coalesced_layout(const struct survey *s, const struct ir_op *access, int thread_bits, int max_count,
                               const struct layout *near)
{
    struct layout layout = { index_bit_count(&access->as.access.shape), { .bits = thread_bits } };
    uint32_t unused = low_bits(layout.bits), steps[MAP_MAX_BITS], line = 0;
    bool realigns = !near && access_wants_realigning(s, access);
    struct vector vector = access_vector(s, access, unused, realigns ? VECTOR_REALIGNED : VECTOR_PLAUSIBLE);
    int count = (int)lesser(lesser(vector.count, max_count), bit(greater(layout.bits - thread_bits, 0)));
    unused &= ~vector_index(&vector, count - 1);

    int step_count = contiguous_bits(s, access, near ? BANK_ROW_BYTES : INT32_MAX, steps);
    for (int i = 0; i < step_count; i++)
        line |= steps[i];
    if (near && !(layout_warp_bits(near) & line)) {
        for (int i = LANE_BITS; i < thread_bits; i++)
            layout.threads.image[i] = near->threads.image[i];
        unused &= ~layout_warp_bits(near);
    }
    if (realigns && access->code == IR_STORE && count > 1) {
        unused &= ~registers_of_padding(s, access, &layout, unused, count);
        unused &= ~registers_of_long_runs(s, access, &layout, unused);
    }
    for (int i = 0; i < step_count; i++)
        give_threads(&layout, &unused, steps[i], LANE_BITS);
    if (near)
        give_threads(&layout, &unused, map_reach(&near->threads), LANE_BITS);
    give_threads(&layout, &unused, UINT32_MAX, LANE_BITS);
    /* A row that stays within a warp is reduced without shared memory. */
    give_threads(&layout, &unused, ~access_inner_axis(s, access), thread_bits);
    give_threads(&layout, &unused, UINT32_MAX, thread_bits);
    return layout;
}

int access_run_bytes(const struct survey *s, const struct ir_op *access, const struct layout *layout)
{
    uint32_t steps[MAP_MAX_BITS];
    int count = contiguous_bits(s, access, BANK_ROW_BYTES, steps), held = 0, in_registers = 0;
    int size = dtype_size(access_dtype(access));
    /* Lanes far apart touch a line each, however much of it they go on to use. No cache joins atomics up. */
    int per_thread = access->code == IR_ATOMIC ? access_max_count(s, access) : 2 * VECTOR_BYTES / size;
    for (; held < count && !(steps[held] & layout_warp_bits(layout)); held++) {
        in_registers += (steps[held] & layout_register_bits(layout)) != 0;
        if (1 << in_registers > per_thread ||
            (in_registers && in_registers <= held && (steps[held] & layout_register_bits(layout))))
            break;
    }
    return size << held;
}
