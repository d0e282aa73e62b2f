#include "compiler/gpu/layout/access.h"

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

bool access_is_on_grid(const struct survey *s, const struct ir_op *access)
{
    uint32_t covered = 0;
    for (int axis = 0; axis < view_rank(access); axis++) {
        const struct ir_value *index = access_index(access, axis);
        uint32_t along = access_along(access, axis);
        if (!is_uniform(index) || (covered & along) || divisor_of(s, index) < bit(__builtin_popcount(along)))
            return false;
        covered |= along;
    }
    return covered == low_bits(index_bit_count(&access->as.access.shape));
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
    span.end = span.first + bit(__builtin_popcount(access_along(access, view_axis)));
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
    return (access->as.access.checked & bit(view_axis)) && known < vector_span(access, view_axis, vector_bits);
}

static bool is_proven(const struct survey *s, const struct ir_op *access, const struct vector *vector,
                      enum vector_proof proof)
{
    int bytes = vector->count * dtype_size(access_dtype(access));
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
        dtype == DT_F64)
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

struct layout coalesced_layout(const struct survey *s, const struct ir_op *access, int thread_bits, int max_count,
                               const struct layout *near)
{
    struct layout layout = { index_bit_count(&access->as.access.shape), { .bits = thread_bits } };
    uint32_t unused = low_bits(layout.bits), steps[MAP_MAX_BITS], line = 0;
    struct vector vector = access_vector(s, access, unused, VECTOR_PLAUSIBLE);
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
