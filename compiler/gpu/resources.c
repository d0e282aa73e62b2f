/* How many threads a block has, and how an SM's registers and shared memory are shared out. */
#include "compiler/gpu/plan.h"

enum {
    SM_REGISTERS = 65536,
    SM_THREADS = 1536, /* the least of any target */
    MAX_SM_THREADS = 2048,
    MAX_THREAD_BITS = 10,
    MAX_CONSUMER_REGISTERS = 240,
    ENOUGH_REGISTERS = 232,
    TMA_PRODUCER_REGISTERS = 40,
    COPY_PRODUCER_REGISTERS = 72,
    RESERVED_SHARED_BYTES = 1024, /* the driver's, in each block */
    WORKING_REGISTERS = 64,       /* beside the accumulators */
    MAX_DEPTH = 8,
    DEPTH_FOR_TWO_BLOCKS = 4,
};

struct sizes {
    int tile_bits, accumulator_bits, accumulator_rows;
};

static void measure(const struct ir_block *block, struct sizes *sizes)
{
    IR_FOR_EACH_OP(op, block) {
        for (int i = 0; i < op->nregions; i++)
            measure(op->regions[i], sizes);
        if (op->code == IR_STORE)
            sizes->tile_bits = (int)greater(sizes->tile_bits, index_bit_count(&op->as.access.shape));
        if (!op->nresults || op->code == IR_TABLE)
            continue;
        const struct ir_shape *shape = &op->results[0]->shape;
        sizes->tile_bits = (int)greater(sizes->tile_bits, index_bit_count(shape));
        if (op->code == IR_MMA) {
            int bits = index_bit_count(shape) + (op->results[0]->dtype == DT_F64);
            sizes->accumulator_bits = (int)greater(sizes->accumulator_bits, bits);
            sizes->accumulator_rows = (int)greater(sizes->accumulator_rows, shape->dims[shape->rank - 2]);
        }
    }
}

int choose_thread_bits(const struct job *job)
{
    struct sizes sizes = { 0 };
    int hint = job->kernel->hints.num_warps;
    measure(job->kernel->body, &sizes);
    if (hint > 0)
        return (int)lesser(LANE_BITS + log2_of(highest_bit(hint)), MAX_THREAD_BITS);
    if (sizes.accumulator_rows) {
        bool two_groups =
            sizes.accumulator_bits >= 14 || (sizes.accumulator_rows >= 128 && sizes.accumulator_bits >= 13);
        return WARPGROUP_BITS + two_groups;
    }
    /* Four elements a thread up to four warps, sixteen up to eight, and thirty-two beyond. */
    int bits = sizes.tile_bits;
    return (int)greater(greater(lesser(bits - 2, 7), lesser(bits - 4, 8)),
                        greater(lesser(bits - 5, MAX_THREAD_BITS), LANE_BITS));
}

int shared_memory_limit(const struct target *target)
{
    int kib = target->sm == 80 || target->sm == 87 ? 163 : target->sm >= 90 && target->sm < 120 ? 227 : 99;
    return target->small_shared ? SMALL_SHARED_BYTES : kib * 1024;
}

/* Lays the rings out with room for `depth` steps of a loop, and `outer_depth` of what is loaded outside one. */
static int place_rings(struct plan *plan, int depth, int outer_depth)
{
    int offset = plan->has_mailbox ? MAILBOX_BYTES : 0;
    for (int i = 0; i < plan->ring_count; i++) {
        struct ring *ring = plan->rings[i];
        ring->stages = ring->live_slots * (ring->is_cycled ? depth : outer_depth);
        ring->barriers = offset;
        offset += 2 * MBARRIER_BYTES * ring->stages;
    }
    offset = (offset + PANEL_ALIGNMENT - 1) / PANEL_ALIGNMENT * PANEL_ALIGNMENT;
    for (int i = 0; i < plan->ring_count; i++) {
        plan->rings[i]->offset = offset;
        offset += plan->rings[i]->stages * plan->rings[i]->slot_bytes;
    }
    return plan->ring_bytes = offset;
}

/* The deepest pipeline that leaves room for `blocks` on an SM; 1 even if that does not fit. */
static int fit_rings(struct plan *plan, int blocks)
{
    int whole = shared_memory_limit(&plan->job->target) + RESERVED_SHARED_BYTES, hint = plan->kernel->hints.num_stages;
    int room = whole / blocks - RESERVED_SHARED_BYTES - plan->budget.scratch_bytes;
    int depth = hint > 0 ? (int)lesser(hint, 2 * MAX_DEPTH) : MAX_DEPTH;
    while (depth > 1 && place_rings(plan, depth, 1) > room)
        depth--;
    if (plan->launch.schedule != SCHEDULE_PERSISTENT || place_rings(plan, depth, 2) > room)
        place_rings(plan, depth, 1);
    return plan->ring_bytes > room ? 0 : depth;
}

/* Words that one consumer thread keeps for the products of one block of code, which may all be live at once. */
static int accumulator_registers(const struct plan *plan)
{
    const struct ir_block *block = NULL;
    int most = 0, sum = 0;
    for (int i = 0; i < plan->op_count; i++) {
        const struct ir_op *op = plan->ops[i];
        if (op->code != IR_MMA)
            continue;
        bool chained = plan_value(plan, op->operands[MMA_A])->sources & FROM_MMA;
        int bytes = tile_bytes(op->results[0]) + (chained ? tile_bytes(op->operands[MMA_A]) : 0);
        sum = (op->block == block ? sum : 0) + (bytes >> plan->thread_bits) / 4;
        most = (int)greater(most, sum);
        block = op->block;
    }
    return most;
}

static int registers_at_launch(const struct plan *plan, int blocks)
{
    return SM_REGISTERS / (blocks * plan->launch.threads) / 8 * 8;
}

static int producer_registers(const struct plan *plan)
{
    return plan->producer_uses_threads ? COPY_PRODUCER_REGISTERS : TMA_PRODUCER_REGISTERS;
}

/* What each consumer has once the producer has given up its spare registers, where it can. */
static int consumer_registers(const struct plan *plan, int blocks)
{
    int even = registers_at_launch(plan, blocks);
    if (!has_wgmma(&plan->job->target) || even >= ENOUGH_REGISTERS || even <= producer_registers(plan))
        return even;
    int pool = even * plan->launch.threads - producer_registers(plan) * WARPGROUP_SIZE;
    return (int)lesser(MAX_CONSUMER_REGISTERS, (pool >> plan->thread_bits) / 8 * 8);
}

static int choose_pipelined_blocks(struct plan *plan)
{
    int hint = plan->kernel->hints.occupancy;
    int wanted = hint > 0 ? (int)lesser(hint, 2) : plan->thread_bits == WARPGROUP_BITS ? 2 : 1;
    /* ptxas needs every wgmma to fit the registers that a thread has at launch. */
    if (wanted == 2 && consumer_registers(plan, 2) >= accumulator_registers(plan) + WORKING_REGISTERS &&
        registers_at_launch(plan, 2) >= accumulator_registers(plan) + WORKING_REGISTERS / 2 &&
        fit_rings(plan, 2) >= (hint > 0 ? 2 : DEPTH_FOR_TWO_BLOCKS))
        return 2;
    return 1;
}

/* Told nothing, ptxas gives such a kernel few registers in the hope of more blocks, and spills nearly everything. */
static bool fills_an_sm(const struct plan *plan)
{
    struct sizes sizes = { 0 };
    measure(plan->kernel->body, &sizes);
    return 1 << sizes.tile_bits >= SM_REGISTERS / 2;
}

void plan_resources(struct plan *plan)
{
    struct launch_plan *launch = &plan->launch;
    launch->threads = (1 << plan->thread_bits) + (plan->batch_count ? WARPGROUP_SIZE : 0);
    plan->shared_limit = shared_memory_limit(&plan->job->target);
    if (!plan->batch_count) {
        plan->min_blocks = (int)lesser(plan->kernel->hints.occupancy, SM_THREADS / launch->threads);
        while (plan->has_products && plan->min_blocks > 1 &&
               registers_at_launch(plan, plan->min_blocks) < accumulator_registers(plan) + WORKING_REGISTERS)
            plan->min_blocks--;
        plan->min_blocks = (int)greater(plan->min_blocks, fills_an_sm(plan));
        /* Blocks that wait for each other may need all the room there is. */
        launch->blocks_per_sm = launch->schedule == SCHEDULE_QUEUE ? MAX_SM_THREADS / launch->threads : 2;
        return;
    }
    int blocks = launch->blocks_per_sm = plan->min_blocks = choose_pipelined_blocks(plan);
    fit_rings(plan, blocks);
    plan->shared_limit = (plan->shared_limit + RESERVED_SHARED_BYTES) / blocks - RESERVED_SHARED_BYTES;
    if (consumer_registers(plan, blocks) > registers_at_launch(plan, blocks)) {
        plan->producer_registers = producer_registers(plan);
        plan->consumer_registers = consumer_registers(plan, blocks);
    }
}
