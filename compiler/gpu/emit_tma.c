/* Loads and stores by the tensor memory accelerator. */
#include "compiler/gpu/addressing.h"
#include "compiler/gpu/emit.h"

enum { OUTSIDE = -(1 << 30), BEFORE_ANY_TILE = -(1 << 24) };

/* A tile that waits in registers, to go out a round at a time under the next tile's product. */
struct waiting_store {
    const struct ir_op *store;
    LLVMValueRef *words, starts[TENSOR_MAP_MAX_RANK], next_round; /* stack slots */
    struct waiting_store *next;
};

/* The tile's start on each axis of the map. One that 32 bits cannot hold is outside the array anyway. */
static void find_starts(struct emitter *e, const struct ir_op *access, LLVMValueRef *starts)
{
    const struct tma_plan *tma = plan_of(access)->tma;
    for (int i = 0; i < tma->rank; i++) {
        const struct ir_value *index = access_index(access, tma->view_axes[i]);
        struct ir_facts facts = e->plan->facts[index->id];
        LLVMValueRef start = scalar_of(e, index), fits = NULL;
        if (facts.min < BEFORE_ANY_TILE || facts.max > INT32_MAX)
            fits = compare_int(e->unit, LLVMIntULE, compute_const(e, LLVMSub, start, BEFORE_ANY_TILE),
                               (int64_t)INT32_MAX - BEFORE_ANY_TILE);
        starts[i] = LLVMBuildTrunc(e->builder, start, e->unit->i32, "");
        if (fits)
            starts[i] = choose(e->unit, fits, starts[i], int32(e, OUTSIDE));
    }
}

static struct hw_tma box_at(const struct emitter *e, const struct ir_op *access, const LLVMValueRef *starts,
                            uint32_t index)
{
    const struct tma_plan *tma = plan_of(access)->tma;
    struct hw_tma box = { .tensor_map = tma->tensor_map, .rank = tma->rank };
    for (int i = 0; i < tma->rank; i++)
        box.coordinates[i] =
            compute_const(e, LLVMAdd, starts[i], coordinate_of(index, access_along(access, tma->view_axes[i])));
    return box;
}

void emit_tma_load(struct emitter *e, const struct ir_op *load, LLVMValueRef offset, LLVMValueRef mbarrier)
{
    const struct tma_plan *tma = plan_of(load)->tma;
    LLVMValueRef starts[TENSOR_MAP_MAX_RANK];
    uint32_t boxes = low_bits(tma->panels.plain.bits) & ~tma->box, index = 0;
    uint32_t half = plan_of(load)->staged->is_multicast ? highest_bit(boxes) : 0;
    find_starts(e, load, starts);
    if (half) {
        LLVMValueRef rank = HW(e, read_register, HW_CLUSTER_RANK);
        offset = compute(e, LLVMAdd, offset, compute_const(e, LLVMMul, rank, map_apply(&tma->panels.plain, half)));
        for (int i = 0; i < tma->rank; i++) {
            uint32_t steps = coordinate_of(half, access_along(load, tma->view_axes[i]));
            starts[i] = compute(e, LLVMAdd, starts[i], compute_const(e, LLVMMul, rank, steps));
        }
    }
    do {
        struct hw_tma box = box_at(e, load, starts, index);
        box.offset = compute_const(e, LLVMAdd, offset, map_apply(&tma->panels.plain, index));
        box.mbarrier = mbarrier;
        box.multicast = half ? (int)low_bits(CLUSTER_BLOCKS) : 0;
        HW(e, tma_load, &box);
    } while ((index = next_subset(index, boxes & ~half)));
}

static uint32_t round_bits(const struct ir_op *store)
{
    return layout_register_bits(&plan_of(store)->layout) & ~plan_of(store)->tma->box;
}

static int round_count(const struct ir_op *store)
{
    return 1 << __builtin_popcount(round_bits(store));
}

static int tma_store_count(const struct plan *plan)
{
    int count = 0;
    for (int i = 0; i < plan->op_count; i++)
        count += plan->ops[i]->code == IR_STORE && plan_of(plan->ops[i])->tma;
    return count;
}

/* Moves the starts on to this warp's part of the tile. */
static void add_warp_starts(struct emitter *e, const struct ir_op *store, LLVMValueRef *starts)
{
    const struct tma_plan *tma = plan_of(store)->tma;
    const struct layout *layout = &plan_of(store)->layout;
    for (int i = 0; i < tma->rank; i++) {
        struct linear_map by_warp = { .bits = layout->threads.bits - LANE_BITS };
        for (int j = 0; j < by_warp.bits; j++)
            by_warp.image[j] =
                coordinate_of(layout->threads.image[LANE_BITS + j], access_along(store, tma->view_axes[i]));
        starts[i] = compute(e, LLVMAdd, starts[i], emit_map(e, &by_warp, e->warp));
    }
}

/* Each warp sends one box by itself, through the two halves of its staging memory in turn. */
static void emit_round(struct emitter *e, const struct ir_op *store, LLVMValueRef *registers,
                       const LLVMValueRef *starts, int round)
{
    const struct tma_plan *tma = plan_of(store)->tma;
    struct linear_map numbering = map_keeping(tma->panels.plain.bits, round_bits(store));
    struct linear_map to_index = map_inverse(&numbering, tma->panels.plain.bits);
    struct selection selection = { .mask = round_bits(store), .value = map_apply(&to_index, round) };
    struct shared_tile tile = { compute_const(e, LLVMMul, e->warp, WARP_STAGING_BYTES), panels_offsets(&tma->panels),
                                access_dtype(store) };
    tile.base = compute_const(e, LLVMAdd, tile.base, warp_staging(e) + round % 2 * WARP_STAGING_BYTES / 2);
    for (int i = 0; i < tile.offsets.bits; i++)
        tile.offsets.image[i] *= tma->box >> i & 1;

    if (!round && enclosing_loop(store->block)) /* the last iteration may have written the same tile */
        HW(e, counted, HW_TMA_WAIT, 0);
    else
        HW(e, counted, HW_TMA_WAIT_READ, round && tma_store_count(e->plan) == 1);
    HW(e, signal, HW_WARP_SYNC);
    shared_write(e, &tile, &plan_of(store)->layout, &selection, registers);
    HW(e, signal, HW_FENCE_ASYNC_PROXY);
    HW(e, signal, HW_WARP_SYNC);

    struct hw_tma box = box_at(e, store, starts, selection.value);
    LLVMValueRef signs = int32(e, 0);
    for (int i = 0; i < tma->rank; i++)
        signs = compute(e, LLVMOr, signs, starts[i]);
    box.offset = tile.base;
    LLVMBasicBlockRef after = begin_when(e, e->hw.call->elect(&e->hw));
    LLVMBasicBlockRef stored = begin_when(e, compare_int(e->unit, LLVMIntSGE, signs, 0));
    HW(e, tma_store, &box);
    end_when(e, stored);
    HW(e, signal, HW_TMA_COMMIT);
    end_when(e, after);
}

static int stored_words(const struct ir_op *store)
{
    return word_count(access_dtype(store), layout_register_count(&plan_of(store)->layout));
}

void prepare_tma_stores(struct emitter *e)
{
    for (int i = 0; i < e->plan->op_count; i++) {
        const struct ir_op *store = e->plan->ops[i];
        if (!plan_of(store)->deferred_into)
            continue;
        struct waiting_store *waiting = ARENA_NEW(e->arena, struct waiting_store);
        *waiting = (struct waiting_store){ .store = store,
                                           .words = new_values(e, stored_words(store)),
                                           .next_round = new_variable(e, int32(e, round_count(store))),
                                           .next = e->waiting_stores };
        for (int j = 0; j < stored_words(store); j++)
            waiting->words[j] = unit_alloca(e->unit, e->unit->i32);
        for (int j = 0; j < TENSOR_MAP_MAX_RANK; j++)
            waiting->starts[j] = unit_alloca(e->unit, e->unit->i32);
        e->waiting_stores = waiting;
    }
}

static const struct waiting_store *find_waiting(const struct emitter *e, const struct ir_op *store)
{
    const struct waiting_store *waiting = e->waiting_stores;
    while (waiting->store != store)
        waiting = waiting->next;
    return waiting;
}

/* Sends the next round, or all that are left. */
static void send_waiting(struct emitter *e, const struct waiting_store *waiting, bool all)
{
    const struct ir_op *store = waiting->store;
    int count = layout_register_count(&plan_of(store)->layout), rounds = round_count(store);
    LLVMValueRef next = read_variable(e, waiting->next_round), starts[TENSOR_MAP_MAX_RANK];
    LLVMValueRef *words = new_values(e, stored_words(store)), *registers = new_values(e, count);
    LLVMBasicBlockRef after = begin_when(e, compare_int(e->unit, LLVMIntULT, next, rounds));
    for (int i = 0; i < stored_words(store); i++)
        words[i] = read_variable(e, waiting->words[i]);
    for (int i = 0; i < plan_of(store)->tma->rank; i++)
        starts[i] = read_variable(e, waiting->starts[i]);
    unpack_words(e, access_dtype(store), words, count, registers);
    for (int round = 0; round < rounds; round++) {
        LLVMBasicBlockRef sent = begin_when(e, compare_int(e->unit, all ? LLVMIntULE : LLVMIntEQ, next, round));
        emit_round(e, store, registers, starts, round);
        end_when(e, sent);
    }
    LLVMBuildStore(e->builder, all ? int32(e, rounds) : compute_const(e, LLVMAdd, next, 1), waiting->next_round);
    end_when(e, after);
}

void advance_waiting_store(struct emitter *e, const struct ir_op *store)
{
    send_waiting(e, find_waiting(e, store), false);
}

void emit_tma_store(struct emitter *e, const struct ir_op *store)
{
    const struct layout *layout = &plan_of(store)->layout;
    const struct waiting_store *waiting = plan_of(store)->deferred_into ? find_waiting(e, store) : NULL;
    LLVMValueRef starts[TENSOR_MAP_MAX_RANK], *registers = tile_in(e, store->operands[ACCESS_VALUE], layout);
    find_starts(e, store, starts);
    add_warp_starts(e, store, starts);
    if (!waiting) {
        for (int round = 0; round < round_count(store); round++)
            emit_round(e, store, registers, starts, round);
        return;
    }
    LLVMValueRef *words = new_values(e, stored_words(store));
    pack_words(e, access_dtype(store), registers, layout_register_count(layout), words);
    for (int i = 0; i < stored_words(store); i++)
        LLVMBuildStore(e->builder, words[i], waiting->words[i]);
    for (int i = 0; i < plan_of(store)->tma->rank; i++)
        LLVMBuildStore(e->builder, starts[i], waiting->starts[i]);
    LLVMBuildStore(e->builder, int32(e, 0), waiting->next_round);
}

void flush_waiting_store(struct emitter *e, const struct ir_op *store)
{
    send_waiting(e, find_waiting(e, store), true);
    const struct waiting_store *waiting = find_waiting(e, store);
    for (int i = 0; i < stored_words(store); i++) /* so that the registers are free for the epilogue */
        LLVMBuildStore(e->builder, LLVMGetUndef(e->unit->i32), waiting->words[i]);
}

void finish_tma_stores(struct emitter *e)
{
    for (const struct waiting_store *waiting = e->waiting_stores; waiting; waiting = waiting->next)
        send_waiting(e, waiting, true);
    if (tma_store_count(e->plan))
        HW(e, counted, HW_TMA_WAIT_READ, 0);
}
