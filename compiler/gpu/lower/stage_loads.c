/* Chooses the loads that a producer warpgroup runs ahead of the rest of the kernel, and the rings that they fill.
 *
 * The producer will follow the kernel's own control flow. Both sides therefore meet the same loads in the same order,
 * whatever loops and branches lie around them. */
#include "compiler/gpu/layout/mma.h"
#include "compiler/gpu/layout/tma.h"
#include "compiler/gpu/lower/edit.h"
#include "compiler/opt/live.h"

enum {
    MIN_INDIRECT_BYTES = 64,
    MAX_SEARCH_STEPS = 144,
    MIN_COPY_BYTES = 4,
    LEAST_DEPTH = 3,
    OTHER_BYTES = 64 * 1024 /* for what is loaded once, and for stores */
};

enum feeding { FEEDS_NOTHING, FEEDS_INDIRECTLY, FEEDS_DIRECTLY };

struct staged_load {
    struct ir_op *load;
    struct panels panels;
    bool rounds_to_tf32;
    int bytes; /* of its panels that are filled */
};

/* Loads that share a stage, since they are first and last used together. */
struct group {
    struct staged_load *loads;
    int count, bytes;
    struct ir_op *first_user, *last_user; /* in the loads' block */
    struct ir_op *ring;
    bool is_decoded; /* by threads, whose release of a stage takes a fence that the MMAs' own stages need not share */
    bool holds_ring; /* across a loop, so that it cannot share it */
};

struct stager {
    struct survey *s;
    struct launch_plan maps;
    struct group *groups;
    int group_count;
};

/* Whether the elements of `value` reach an MMA's operand, as they are or through arithmetic. */
static enum feeding feeds_mma(const struct survey *s, const struct ir_value *value, int *steps_left)
{
    enum feeding best = FEEDS_NOTHING;
    for (int i = 0; i < use_count(s, value) && --*steps_left > 0; i++) {
        const struct ir_op *user = s->users[value->id].ops[i];
        if (user->code == IR_MMA && (user->operands[MMA_A] == value || user->operands[MMA_B] == value))
            return FEEDS_DIRECTLY;
        if (opt_is_shape_op(user))
            best = greater(best, feeds_mma(s, user->results[0], steps_left));
        else if (ir_op_class(user) == IR_ELEMENTWISE && !(s->sources[user->results[0]->id] & FROM_MMA))
            best = greater(best, lesser(FEEDS_INDIRECTLY, feeds_mma(s, user->results[0], steps_left)));
    }
    return best;
}

static bool is_worth_staging(const struct survey *s, const struct ir_op *load)
{
    const struct ir_value *tile = load->results[0];
    int steps_left = MAX_SEARCH_STEPS;
    enum feeding feeding = is_uniform(tile) ? FEEDS_NOTHING : feeds_mma(s, tile, &steps_left);
    return feeding == FEEDS_DIRECTLY || (feeding == FEEDS_INDIRECTLY && tile_bytes(tile) >= MIN_INDIRECT_BYTES);
}

static const char *why_producer_cannot_run(const struct survey *s, const struct ir_op *load, uint64_t written)
{
    if (s->thread_bits < WARPGROUP_BITS || s->thread_bits > WARPGROUP_BITS + 2)
        return "a pipeline needs 4 to 16 warps";
    if (ir_uses_scratch(load))
        return "scratch is in shared memory already";
    if (load->as.access.order != ORDER_WEAK || (ir_own_effects(load).read & written))
        return "its array may change while the kernel runs; keep inputs apart from outputs";
    for (int i = 0; i < load->noperands; i++)
        if (s->sources[load->operands[i]->id] & FROM_CONSUMERS)
            return "its indices depend on tile arithmetic; compute them from scalars and read-only arrays";
    return NULL;
}

static bool is_small(const struct ir_op *load)
{
    return tile_bytes(load->results[0]) <= PANEL_ALIGNMENT;
}

/* A pipelined loop would otherwise wait at each step for its other loads, such as of a bias or of a row's scale.
 * They are staged while there is room, unless that would take the producer more registers than it has now. */
static void choose_side_loads(const struct survey *s, bool *is_staged, const bool *is_index)
{
    uint64_t written = ir_block_effects(s->kernel->body).written;
    int room = target_shared_bytes(s->target) - OTHER_BYTES;
    struct launch_plan no_maps = { 0 };
    bool only_tma = true;
    IR_WALK(op, s->kernel->body) {
        if (!is_staged[op->mark])
            continue;
        if (ir_enclosing_loop(op->block))
            room -= LEAST_DEPTH * tile_bytes(op->results[0]);
        only_tma &= access_pads_with_zero(op) && !why_not_tma(s, op, &no_maps);
        if (ir_enclosing_loop(op->block))
            ir_enclosing_loop(op->block)->note = op;
    }
    IR_WALK(op, s->kernel->body) {
        const struct ir_op *loop = op->code == IR_LOAD ? ir_enclosing_loop(op->block) : NULL;
        if (!loop || !loop->note || is_staged[op->mark] || is_index[op->results[0]->id] ||
            tile_bytes(op->results[0]) < MIN_INDIRECT_BYTES || !access_pads_with_zero(op) ||
            why_producer_cannot_run(s, op, written) || (only_tma && why_not_tma(s, op, &no_maps) && !is_light_copy(op)))
            continue;
        bool has_scalar_indices = true;
        for (int i = 0; i < op->noperands; i++)
            has_scalar_indices &= is_uniform(op->operands[i]);
        int bytes = is_small(op) ? 0 : LEAST_DEPTH * tile_bytes(op->results[0]);
        is_staged[op->mark] = has_scalar_indices && (!bytes || bytes <= room);
        room -= is_staged[op->mark] ? bytes : 0;
    }
}

/* By position. Backwards, since a tile from which the producer works out a later load must stay a load. */
static bool *choose_loads(const struct survey *s)
{
    bool *is_staged = ARENA_ARRAY(s->arena, bool, s->op_count);
    bool *is_index = ARENA_ARRAY(s->arena, bool, s->kernel->value_count);
    uint64_t written = ir_block_effects(s->kernel->body).written;
    for (int i = s->op_count - 1; i >= 0; i--) {
        struct ir_op *op = s->ops[i];
        bool gives_index = op->nresults && is_index[op->results[0]->id];
        if (op->code == IR_LOAD && is_worth_staging(s, op)) {
            const char *why =
                gives_index ? "another load's indices depend on it" : why_producer_cannot_run(s, op, written);
            ir_edit_gpu(s->kernel, op)->remark = why;
            is_staged[i] = !why;
        }
        for (int j = 0; j < op->noperands && (is_staged[i] || gives_index); j++)
            is_index[op->operands[j]->id] = !is_uniform(op->operands[j]);
    }
    choose_side_loads(s, is_staged, is_index);
    return is_staged;
}

static bool is_cast_to_tf32(const struct ir_op *op)
{
    return op->code == IR_CAST && op->results[0]->dtype == DT_TF32 && op->as.arith.rounding == ROUND_NEAREST;
}

static bool only_becomes_tf32(const struct survey *s, const struct ir_value *value)
{
    for (int i = 0; i < use_count(s, value); i++) {
        const struct ir_op *user = s->users[value->id].ops[i];
        if (!is_cast_to_tf32(user) && !(opt_is_shape_op(user) && s->residences[user->results[0]->id] == RENAMED &&
                                        only_becomes_tf32(s, user->results[0])))
            return false;
    }
    return value->dtype == DT_F32;
}

/* TMA rounds on the way in, which leaves the casts nothing to do. */
static void retype_as_tf32(const struct survey *s, struct ir_value *value)
{
    value->dtype = DT_TF32;
    for (int i = 0; i < use_count(s, value); i++) {
        struct ir_op *user = s->users[value->id].ops[i];
        if (opt_is_shape_op(user)) {
            retype_as_tf32(s, user->results[0]);
        } else {
            ir_replace(user->results[0], value);
            ir_op_erase(user);
        }
    }
}

static void find_user_range(const struct survey *s, const struct ir_value *value, const struct staged_load *staged,
                            struct group *group)
{
    for (int i = 0; i < use_count(s, value); i++) {
        struct ir_op *user = s->users[value->id].ops[i];
        if (user->nresults == 1 &&
            (s->residences[user->results[0]->id] == RENAMED || (staged->rounds_to_tf32 && is_cast_to_tf32(user)))) {
            find_user_range(s, user->results[0], staged, group);
            continue;
        }
        user = ir_ancestor_in(staged->load->block, user);
        if (!group->first_user || user->mark < group->first_user->mark)
            group->first_user = user;
        if (!group->last_user || user->mark > group->last_user->mark)
            group->last_user = user;
    }
}

static bool reads_data(const struct survey *s, const struct ir_op *load)
{
    for (int i = 0; i < load->noperands; i++)
        if (s->sources[load->operands[i]->id] & FROM_MEMORY)
            return true;
    return false;
}

static void join_group(struct stager *t, struct staged_load staged)
{
    struct ir_op *load = staged.load;
    struct group own = { 0 }, *group = t->group_count ? &t->groups[t->group_count - 1] : NULL;
    find_user_range(t->s, load->results[0], &staged, &own);
    const struct ir_op *leader = group ? group->loads[0].load : NULL;
    int steps_left = MAX_SEARCH_STEPS;
    enum feeding feeding = feeds_mma(t->s, load->results[0], &steps_left);
    bool is_decoded = !staged.rounds_to_tf32 && feeding != FEEDS_DIRECTLY;
    bool joins = leader && leader->block == load->block && leader->gpu->fill == load->gpu->fill;
    /* Small tiles cost less to hold a little longer than to wait for and release one by one. */
    if (joins && is_small(leader) && is_small(load))
        joins = load->mark < group->first_user->mark;
    else if (joins && is_small(load) && group->is_decoded && feeding == FEEDS_INDIRECTLY && !reads_data(t->s, load))
        joins = true; /* as the scales of packed weights */
    else if (joins)
        joins = group->first_user == own.first_user && group->last_user == own.last_user;
    /* The stage will be waited for before an acquire or a release, which the later load may not pass. */
    for (int i = joins ? group->loads[group->count - 1].load->mark : load->mark; i < load->mark; i++)
        joins &= !is_ordering_point(t->s->ops[i]);
    if (!joins) {
        ARENA_PUSH(t->s->arena, t->groups, t->group_count, own);
        group = &t->groups[t->group_count - 1];
    }
    group->first_user = own.first_user->mark < group->first_user->mark ? own.first_user : group->first_user;
    group->last_user = own.last_user->mark > group->last_user->mark ? own.last_user : group->last_user;
    group->is_decoded |= is_decoded;
    ARENA_PUSH(t->s->arena, group->loads, group->count, staged);
    group->bytes += (int)round_up(staged.bytes, PANEL_ALIGNMENT);
}

static enum fill fill_without_tma(const struct survey *s, const struct ir_op *load, uint32_t inner)
{
    int size = dtype_size(access_dtype(load));
    if (!access_pads_with_zero(load))
        return FILL_REGISTERS;
    if (access_vector(s, load, inner, VECTOR_PREFIX).count * size >= MIN_COPY_BYTES)
        return FILL_CP_ASYNC;
    /* Narrower vectors may be written by stmatrix, which no lane can skip. */
    bool is_wide = access_vector(s, load, inner, VECTOR_PLAUSIBLE).count * size > MIN_COPY_BYTES;
    return is_wide ? FILL_TESTED : FILL_REGISTERS;
}

/* Widens `read`, of the loaded tile, by what a wgmma reads of an operand. `map` leads from that to the tile. */
static void add_reach(struct ir_shape *read, const struct ir_shape *tile, const struct ir_op *mma, int role,
                      const struct linear_map *map)
{
    struct ir_shape reach = wgmma_reach(mma, role);
    uint32_t last = 0;
    for (int axis = 0; axis < reach.rank; axis++) {
        uint32_t bits = ir_axis_bits(&mma->operands[role]->shape, axis), step = map_apply(map, lowest_bit(bits));
        bool keeps_order = bits && map_apply(map, bits) == ir_axis_bits(tile, axis_of_bit(tile, step));
        for (uint32_t rest = bits; rest; rest &= rest - 1)
            keeps_order &= map_apply(map, lowest_bit(rest)) == step * coordinate_of(lowest_bit(rest), bits);
        last |= keeps_order ? step * (reach.dims[axis] - 1) : map_apply(map, bits);
    }
    for (int axis = 0; axis < tile->rank; axis++)
        read->dims[axis] = (int32_t)greater(read->dims[axis], coordinate_of(last, ir_axis_bits(tile, axis)) + 1);
}

/* Returns false unless all the readers of `value` are wgmmas that take it as it lies. Threads may read any of it. */
static bool find_read_part(const struct survey *s, const struct staged_load *staged, const struct ir_value *value,
                           const struct linear_map *map, struct ir_shape *read)
{
    struct panels panels = { map_compose(&staged->panels.plain, map), staged->panels.width };
    for (int i = 0; i < use_count(s, value); i++) {
        const struct ir_op *user = s->users[value->id].ops[i];
        if (user->nresults == 1 &&
            (s->residences[user->results[0]->id] == RENAMED || (staged->rounds_to_tf32 && is_cast_to_tf32(user)))) {
            struct linear_map step = map_to_operand(user), further = map_compose(map, &step);
            if (!find_read_part(s, staged, user->results[0], &further, read))
                return false;
            continue;
        }
        if (user->gpu->unit != MMA_WGMMA || user->operands[MMA_ACC] == value)
            return false;
        for (int role = MMA_A; role <= MMA_B; role++) {
            if (user->operands[role] != value)
                continue;
            if (!mma_descriptor_form(user, role, &panels, &(struct descriptor_form){ 0 }))
                return false;
            add_reach(read, &staged->load->as.access.shape, user, role, map);
        }
    }
    return true;
}

/* TMA stays within the array, so it may bring padding too. What is live of the copy becomes what will be read. */
static void choose_boxes(const struct survey *s, struct staged_load *staged)
{
    struct ir_op *load = staged->load;
    const struct ir_shape *shape = &load->as.access.shape;
    struct ir_gpu *gpu = ir_edit_gpu(s->kernel, load);
    struct linear_map same = map_identity(index_bit_count(shape));
    struct ir_shape read = { .rank = shape->rank };
    set_access_live(load, opt_needed_shape(s->needed, load->results[0]));
    gpu->box = tma_largest_box(load, gpu->inner);
    staged->panels = tma_form_of(load).panels;
    bool is_trimmed = load->as.access.live.rank && find_read_part(s, staged, load->results[0], &same, &read);
    set_access_live(load, is_trimmed ? &read : shape);
    if (!is_trimmed) {
        gpu->box = tma_largest_box(load, gpu->inner);
        staged->panels = tma_form_of(load).panels;
    }
    if (s->thread_bits <= WARPGROUP_BITS + 1) /* the offsets of more warpgroups would be combined by XOR */
        panels_close_up(&staged->panels, all_index_bits(shape) & ~gpu->box, tma_box_bytes(load),
                        dtype_size(access_dtype(load)) << __builtin_popcount(gpu->box));
    staged->bytes = tma_spanned_bytes(load, &staged->panels);
}

static struct staged_load choose_fill(struct stager *t, struct ir_op *load)
{
    const struct survey *s = t->s;
    const struct ir_value *tile = load->results[0];
    struct ir_gpu *gpu = ir_edit_gpu(s->kernel, load);
    gpu->remark = access_pads_with_zero(load) ? why_not_tma(s, load, &t->maps) : "its padding is not zero";
    if (gpu->remark) {
        uint32_t inner = access_inner_axis(s, load);
        int bits = index_bit_count(&tile->shape);
        gpu->fill = fill_without_tma(s, load, inner);
        return (struct staged_load){ .load = load,
                                     .panels =
                                         panels_new(bits, dtype_size(tile->dtype), inner, ~inner & low_bits(bits)),
                                     .bytes = tile_bytes(tile) };
    }
    gpu->fill = FILL_TMA;
    gpu->inner = contiguous_view_axis(s, load);
    struct staged_load staged = { .load = load, .rounds_to_tf32 = only_becomes_tf32(s, tile) };
    choose_boxes(s, &staged);
    struct tma_form form = tma_form_of(load);
    tma_map_index(&t->maps, load, &form, staged.rounds_to_tf32);
    return staged;
}

static bool is_held_across_loop(const struct survey *s, const struct group *group)
{
    for (int i = group->loads[0].load->mark; i < end_of(s, group->last_user); i++)
        if (ir_is_loop(s->ops[i]))
            return true;
    return false;
}

/* Groups of one size share a ring, unless one is held while a loop goes round it. */
static void choose_ring(const struct stager *t, struct group *group, struct ir_builder *top)
{
    const struct ir_op *load = group->loads[0].load;
    group->holds_ring = is_held_across_loop(t->s, group);
    for (const struct group *other = t->groups; other < group && !group->ring && !group->holds_ring; other++)
        if (!other->holds_ring && other->ring->gpu->fill == load->gpu->fill && other->bytes == group->bytes &&
            other->is_decoded == group->is_decoded)
            group->ring = other->ring;
    if (!group->ring)
        group->ring = build_handle(top, IR_RING, NO_OPERANDS, WITH(.fill = load->gpu->fill, .bytes = group->bytes))->op;
    ir_edit_gpu(t->s->kernel, group->ring)->cycled |= !group->holds_ring && ir_enclosing_loop(load->block);
}

/* A stage is held until its last user, and if that is an MMA, perhaps while the block's next stage is read. */
static void count_slots(const struct stager *t, const struct group *group)
{
    int slots = 0;
    for (const struct group *later = group; later < t->groups + t->group_count; later++) {
        const struct ir_op *load = later->loads[0].load;
        bool is_past = load->mark >= end_of(t->s, group->last_user);
        slots += later->ring == group->ring && (!is_past || load->block == group->last_user->block);
        if (is_past)
            break;
    }
    if (slots > group->ring->gpu->slots)
        ir_edit_gpu(t->s->kernel, group->ring)->slots = slots;
}

static void build_copies(const struct survey *s, const struct group *group)
{
    struct ir_builder b = ir_builder_before(s->kernel, group->loads[0].load);
    int bytes = 0, offset = 0;
    for (int i = 0; i < group->count && group->ring->gpu->fill == FILL_TMA; i++)
        bytes += tma_moved_bytes(group->loads[i].load);
    struct ir_value *stage = build_handle(&b, IR_STAGE_TAKE, OPERANDS(group->ring->results[0]), NULL);
    build_op(&b, IR_STAGE_ACQUIRE, OPERANDS(stage), WITH(.bytes = bytes));
    for (const struct staged_load *staged = group->loads; staged < group->loads + group->count; staged++) {
        struct ir_op *copy = staged->load;
        struct ir_value *loaded = copy->results[0];
        if (staged->rounds_to_tf32)
            retype_as_tf32(s, loaded);
        b = ir_builder_before(s->kernel, copy);
        copy->operands[ACCESS_EXPECTED] = build_shared_tile(&b, stage, offset, loaded, &staged->panels);
        copy->operands[ACCESS_EXPECTED]->name = loaded->name;
        if (staged->bytes < tile_bytes(loaded))
            ir_edit_gpu(s->kernel, copy->operands[ACCESS_EXPECTED]->op)->bytes = staged->bytes;
        ir_replace(loaded, copy->operands[ACCESS_EXPECTED]);
        copy->code = IR_ASYNC_COPY;
        copy->nresults = 0;
        offset += (int)round_up(staged->bytes, PANEL_ALIGNMENT);
        b = builder_after(s->kernel, copy);
    }
    build_op(&b, IR_STAGE_COMMIT, OPERANDS(stage), NULL);
}

bool gpu_stage_loads(struct job *job)
{
    struct stager t = { .s = survey_kernel(job, SURVEY_FACTS | SURVEY_SOURCES) };
    const bool *is_staged = choose_loads(t.s);
    for (int i = 0; i < t.s->op_count; i++)
        if (is_staged[i])
            join_group(&t, choose_fill(&t, t.s->ops[i]));
    struct ir_builder top = ir_builder_before(job->kernel, job->kernel->body->first);
    for (int i = 0; i < t.group_count; i++)
        choose_ring(&t, &t.groups[i], &top);
    for (int i = 0; i < t.group_count; i++)
        count_slots(&t, &t.groups[i]);
    for (int i = 0; i < t.group_count; i++)
        build_copies(t.s, &t.groups[i]);
    ir_apply_replacements(job->kernel->body);
    return t.group_count;
}
