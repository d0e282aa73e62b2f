/* Vectors that are not aligned, moved as the aligned granules that they straddle.
 *
 * A load, where all of a warp's elements are active, reads each of those granules and shifts its own bytes out; the
 * cache merges what neighbours read twice. A store takes the end of the vector before it from the next lower lane, and
 * writes one whole granule. Only the ends of a run of such vectors are written in narrower pieces. */
#include "compiler/gpu/emit/accessor.h"

enum { WORD_BYTES = 4, VECTOR_WORDS = VECTOR_BYTES / WORD_BYTES };

struct realigner {
    struct accessor *a;
    struct emitter *e;
    struct vector vector;
    struct axis_state *axis; /* that the vectors lie along */
    int size, bytes, words;  /* of an element; of a vector, twice */
};

/* Bytes from `first` up to `end`. NULL is no limit. */
struct window {
    LLVMValueRef first, end;
};

static struct realigner open_realigner(struct accessor *a)
{
    struct realigner r = { a, a->e, access_vector_of(a->op, false), .size = dtype_size(access_dtype(a->op)) };
    r.axis = &a->axes[access_axis_of(a->op, r.vector.bits)];
    r.bytes = r.vector.count * r.size;
    r.words = r.bytes / WORD_BYTES;
    reset_accessor(a);
    return r;
}

static LLVMValueRef has_bit(const struct emitter *e, LLVMValueRef x, int which)
{
    return compare_int(e->unit, LLVMIntNE, compute_const(e, LLVMAnd, x, which), 0);
}

static LLVMValueRef negation(const struct emitter *e, LLVMValueRef condition)
{
    return LLVMBuildNot(e->builder, or_true(e, condition), "");
}

/* Moves `words` down by `shift` bytes, which is less than `limit`. That many bytes beyond the first `count` are read.
 */
static void shift_down(const struct emitter *e, LLVMValueRef *words, int count, LLVMValueRef shift, int limit)
{
    for (int step = limit / WORD_BYTES / 2; step; step /= 2)
        for (int i = 0; i < count + step; i++)
            words[i] = choose(e->unit, has_bit(e, shift, step * WORD_BYTES), words[i + step], words[i]);
    for (int i = 0; i < count; i++)
        words[i] =
            lanes_intrinsic(e->unit, "llvm.fshr", VALUES(words[i + 1], words[i], compute_const(e, LLVMShl, shift, 3)));
}

static void load_vector(const struct realigner *r, uint32_t index, LLVMValueRef *words)
{
    struct emitter *e = r->e;
    int granule = r->a->op->gpu->granule;
    LLVMValueRef shift = misalignment(r->a, index, &r->vector, granule);
    struct hw_access access = describe_access(r->a, index, granule / r->size);
    LLVMValueRef start = compute(e, LLVMSub, access.address, LLVMBuildZExt(e->builder, shift, e->unit->i64, ""));
    /* An aligned vector has no part in the next granule, which may lie outside the array. */
    LLVMValueRef back =
        choose(e->unit, LLVMBuildIsNull(e->builder, shift, ""), int_like(start, granule), int_like(start, 0));
    access.predicate = NULL;
    for (int at = 0; at <= r->bytes; at += granule) {
        access.address = compute_const(e, LLVMAdd, at < r->bytes ? start : compute(e, LLVMSub, start, back), at);
        HW(e, global_load, &access, words + at / WORD_BYTES);
    }
    shift_down(e, words, r->words, shift, granule);
}

LLVMValueRef *load_realigned(struct accessor *a)
{
    struct realigner r = open_realigner(a);
    enum dtype dtype = access_dtype(a->op);
    int count = layout_register_count(a->layout);
    LLVMValueRef *registers = arena_copy(r.e->arena, a->values, count, sizeof(LLVMValueRef)),
                 *packed = new_values(r.e, word_count(dtype, count));
    LLVMValueRef words[2 * VECTOR_WORDS], elements[VECTOR_BYTES];
    uint32_t index = 0;
    do {
        if (!takes_vector(a, index))
            continue;
        load_vector(&r, index, words);
        unpack_words(r.e, dtype, words, r.vector.count, elements);
        for (int i = 0; i < r.vector.count; i++)
            registers[layout_register_of(a->layout, index | vector_index(&r.vector, i))] = elements[i];
    } while ((index = next_subset(index, layout_register_bits(a->layout) & ~r.vector.bits)));
    pack_words(r.e, dtype, registers, count, packed);
    return packed;
}

/* Moves twice `count` words up by `shift` bytes. Only the upper half comes out right. */
static void shift_up(const struct emitter *e, LLVMValueRef *words, int count, LLVMValueRef shift)
{
    for (int step = count / 2; step; step /= 2)
        for (int i = 2 * count - 1; i >= count - step; i--)
            words[i] = choose(e->unit, has_bit(e, shift, step * WORD_BYTES), words[i - step], words[i]);
    for (int i = 2 * count - 1; i >= count; i--)
        words[i] =
            lanes_intrinsic(e->unit, "llvm.fshl", VALUES(words[i], words[i - 1], compute_const(e, LLVMShl, shift, 3)));
}

/* Whether all but the bounds of the vectors' own axis let the one at `index` be accessed. */
static LLVMValueRef row_is_active(const struct realigner *r, uint32_t index)
{
    return both(r->e, in_other_bounds(r->a, index, r->axis), mask_of(r->a, index));
}

static LLVMValueRef in_bytes(const struct realigner *r, LLVMValueRef steps, LLVMValueRef shift)
{
    const struct emitter *e = r->e;
    return steps ? compute(e, LLVMAdd, compute_const(e, LLVMMul, smaller(e, steps, int32(e, FAR)), r->size), shift)
                 : NULL;
}

/* What is in bounds, counted from `shift` bytes before the thread's first element in the row last visited. */
static struct window bounds_from(const struct realigner *r, LLVMValueRef shift)
{
    return (struct window){ in_bytes(r, r->axis->first, shift), in_bytes(r, r->axis->end, shift) };
}

/* An inactive row is given no room, which spares each of its vectors a test. Returns the test that is left. */
static LLVMValueRef close_inactive(const struct emitter *e, struct window *window, LLVMValueRef is_active)
{
    if (!window->end || !is_active)
        return is_active;
    window->end = choose(e->unit, is_active, window->end, int32(e, -VECTOR_BYTES));
    return NULL;
}

static int offset_in_row(const struct realigner *r, uint32_t index)
{
    return (int)coordinate_of(index, r->axis->along) * r->size;
}

static LLVMValueRef starts_by(const struct emitter *e, const struct window *window, int offset)
{
    return window->first ? compare_int(e->unit, LLVMIntSLE, window->first, offset) : NULL;
}

static LLVMValueRef reaches(const struct emitter *e, const struct window *window, int offset)
{
    return window->end ? compare_int(e->unit, LLVMIntSGE, window->end, offset) : NULL;
}

static LLVMValueRef meets(const struct emitter *e, const struct window *window, int offset, int bytes)
{
    LLVMValueRef has_any = window->first ? compare(e->unit, LLVMIntSLT, window->first, window->end) : NULL;
    return both(e, both(e, has_any, starts_by(e, window, offset + bytes - 1)), reaches(e, window, offset + 1));
}

static void store_piece(const struct realigner *r, struct hw_access access, LLVMValueRef offset, int bytes,
                        LLVMValueRef predicate, const LLVMValueRef *words)
{
    struct emitter *e = r->e;
    access.address = compute(e, LLVMAdd, access.address, LLVMBuildZExt(e->builder, offset, e->unit->i64, ""));
    access.bytes = bytes;
    access.predicate = predicate;
    HW(e, global_store, &access, words);
}

/* The first `length` bytes of a granule, or its last, fewer than all: a piece for each bit of that number. */
static void store_end(const struct realigner *r, const struct hw_access *access, const LLVMValueRef *granule,
                      LLVMValueRef length, bool last)
{
    const struct emitter *e = r->e;
    LLVMValueRef words[VECTOR_WORDS];
    for (int i = 0; i < r->words; i++)
        words[i] = granule[i];
    for (int bytes = r->bytes / 2; bytes >= r->size; bytes /= 2) {
        int count = (int)greater(bytes / WORD_BYTES, 1);
        if (bytes < WORD_BYTES)
            words[1] = compute_const(e, LLVMLShr, words[0], 8 * bytes);
        const LLVMValueRef *outer = words + (last ? count : 0), *inner = words + (last ? 0 : count);
        LLVMValueRef done = compute_const(e, LLVMAnd, length, r->bytes - 2 * bytes), is_due = has_bit(e, length, bytes);
        store_piece(r, *access, last ? compute(e, LLVMSub, int32(e, r->bytes - bytes), done) : done, bytes, is_due,
                    outer);
        for (int i = 0; i < count; i++)
            words[i] = choose(e->unit, is_due, inner[i], outer[i]);
    }
}

static void store_elements(const struct realigner *r, const struct hw_access *access, const LLVMValueRef *granule,
                           const struct window *window, int offset)
{
    const struct emitter *e = r->e;
    for (int at = 0; at < r->bytes; at += r->size) {
        LLVMValueRef word = compute_const(e, LLVMLShr, granule[at / WORD_BYTES], at % WORD_BYTES * 8);
        store_piece(r, *access, int32(e, at), r->size,
                    both(e, starts_by(e, window, offset + at), reaches(e, window, offset + at + 1)), &word);
    }
}

/* What the window, if it cuts it, leaves of the granule at `offset`. */
static void store_part(const struct realigner *r, const struct hw_access *access, const LLVMValueRef *granule,
                       const struct window *window, int offset)
{
    const struct emitter *e = r->e;
    if (!window->first) {
        store_end(r, access, granule, window->end, false);
        return;
    }
    struct branch branch = begin_branch(e, or_true(e, reaches(e, window, offset + r->bytes)));
    store_end(r, access, granule, LLVMBuildNeg(e->builder, window->first, ""), true);
    begin_otherwise(e, &branch, NULL);
    if (window->end) {
        struct branch inner = begin_branch(e, starts_by(e, window, offset));
        store_end(r, access, granule, window->end, false);
        begin_otherwise(e, &inner, NULL);
        store_elements(r, access, granule, window, offset);
        end_branch(e, &inner, NULL, 0);
    }
    end_branch(e, &branch, NULL, 0);
}

/* `row` is the access of the granule at offset zero. */
static void store_granule(const struct realigner *r, const struct hw_access *row, const LLVMValueRef *granule,
                          const struct window *window, int offset, bool may_be_whole)
{
    struct emitter *e = r->e;
    struct hw_access access = *row;
    access.address = compute_const(e, LLVMAdd, row->address, offset);
    LLVMValueRef is_whole = both(e, starts_by(e, window, offset), reaches(e, window, offset + r->bytes));
    LLVMValueRef is_due = window->end ? meets(e, window, offset, r->bytes) : NULL;
    access.predicate = both(e, row->predicate, is_whole);
    if (may_be_whole)
        HW(e, global_store, &access, granule);
    if (!is_whole)
        return;
    LLVMBasicBlockRef after = begin_when(e, both(e, both(e, row->predicate, is_due), negation(e, is_whole)));
    store_part(r, &access, granule, window, offset);
    end_when(e, after);
}

static void pack_vector(const struct realigner *r, uint32_t index, LLVMValueRef *words)
{
    LLVMValueRef elements[VECTOR_BYTES];
    for (int i = 0; i < r->vector.count; i++)
        elements[i] = r->a->values[layout_register_of(r->a->layout, index | vector_index(&r->vector, i))];
    pack_words(r->e, access_dtype(r->a->op), elements, r->vector.count, words);
}

/* The run's vectors go round its lanes, and then on to the next register. Its first lane gets the end of its last
 * vector, and so writes both of the run's ends. */
static void store_run(const struct realigner *r, uint32_t first)
{
    struct emitter *e = r->e;
    uint32_t run = r->a->op->gpu->run, registers = run & layout_register_bits(r->a->layout);
    int last_lane = (int)low_bits(__builtin_popcount(run & ~registers));
    int length = 0, start = offset_in_row(r, first);
    LLVMValueRef lane = compute_const(e, LLVMAnd, e->thread, last_lane);
    LLVMValueRef is_first = compare_int(e->unit, LLVMIntEQ, lane, 0);
    LLVMValueRef is_last = compare_int(e->unit, LLVMIntEQ, lane, last_lane);
    LLVMValueRef lower = compute(e, LLVMAdd, compute_const(e, LLVMAnd, e->thread, WARP_SIZE - 1),
                                 choose(e->unit, is_first, int32(e, last_lane), int32(e, -1)));
    LLVMValueRef shift = misalignment(r->a, first, &r->vector, r->bytes);
    struct hw_access row = describe_access(r->a, first, r->vector.count);
    row.address = compute(e, LLVMSub, compute_const(e, LLVMSub, row.address, start),
                          LLVMBuildZExt(e->builder, shift, e->unit->i64, ""));
    struct window bounds = bounds_from(r, shift);
    row.predicate = close_inactive(e, &bounds, row_is_active(r, first));
    LLVMBasicBlockRef after = begin_when(e, bounds.end ? HW(e, any, reaches(e, &bounds, start + 1)) : NULL);
    uint32_t step = 0;
    do {
        LLVMValueRef words[2 * VECTOR_WORDS], *granule = words + r->words;
        uint32_t before = step;
        step = next_subset(step, registers);
        step = access_is_live(r->a->op, first | step) ? step : 0;
        length += r->bytes * (last_lane + 1);
        pack_vector(r, first | before, words);
        pack_vector(r, first | step, granule);
        for (int i = 0; i < r->words; i++)
            words[i] = HW(e, shuffle, HW_SHUFFLE_INDEX, choose(e->unit, is_last, words[i], granule[i]), lower);
        shift_up(e, words, r->words, shift);
        if (step) {
            store_granule(r, &row, granule, &bounds, offset_in_row(r, first | step), true);
            continue;
        }
        LLVMValueRef edge = compute_const(e, LLVMAdd, choose(e->unit, is_first, shift, int32(e, 0)), start);
        struct window head = { bounds.first ? larger(e, bounds.first, edge) : edge, bounds.end };
        store_granule(r, &row, granule, &head, start, true);
        edge = compute_const(e, LLVMAdd, edge, length);
        struct window tail = { bounds.first, bounds.end ? smaller(e, bounds.end, edge) : edge };
        store_granule(r, &row, granule, &tail, start + length, false);
    } while (step);
    end_when(e, after);
}

void store_realigned(struct accessor *a)
{
    struct realigner r = open_realigner(a);
    uint32_t first = 0;
    do {
        if (access_is_live(a->op, first))
            store_run(&r, first);
    } while ((first = next_subset(first, layout_register_bits(a->layout) & ~r.vector.bits & ~a->op->gpu->run)));
}
