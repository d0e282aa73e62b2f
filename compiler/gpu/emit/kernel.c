/* The kernel's frame. */
#include "compiler/gpu/emit/emit.h"
#include "compiler/gpu/layout/tma.h"
#include "compiler/gpu/resources.h"

static void describe_launch(const struct ir_kernel *kernel, struct launch_plan *launch)
{
    const struct ir_gpu_kernel *gpu = &kernel->gpu;
    *launch = (struct launch_plan){
        .threads = block_threads(kernel),
        .shared_bytes = gpu->shared_bytes,
        .schedule = gpu->queued       ? SCHEDULE_QUEUE
                    : gpu->shared     ? SCHEDULE_SHARED
                    : gpu->uneven     ? SCHEDULE_UNEVEN
                    : gpu->persistent ? SCHEDULE_PERSISTENT
                                      : SCHEDULE_GRID,
        .blocks_per_sm = gpu->blocks_per_sm,
        .cluster = (int)greater(gpu->cluster, 1),
        .workspace_bytes = kernel->workspace_bytes,
    };
    tma_collect_maps(kernel, launch);
}

static bool has_mma(const struct ir_kernel *kernel)
{
    IR_WALK(op, kernel->body)
        if (op->gpu->unit)
            return true;
    return false;
}

/* The warps share them out. The barrier that follows the mbarriers' setup serves for these too. */
static void acquire_item_maps(struct emitter *e, int tensor_map)
{
    size_t length_slot = e->launch->tensor_maps[tensor_map].address.slot + 1;
    LLVMValueRef length =
        HW(e, parameter, (int)(sizeof(struct launch_header) + sizeof(uint64_t) * length_slot), e->unit->i32);
    LLVMValueRef item = e->warp, is_first_lane = compare_int(e->unit, LLVMIntEQ,
                                                             compute_const(e, LLVMAnd, e->thread, WARP_SIZE - 1), 0);
    LLVMBasicBlockRef after = begin_when(e, both(e, is_first_lane, compare(e->unit, LLVMIntULT, item, length)));
    struct cycle cycle = begin_cycle(e, &item, 1);
    HW(e, tma_acquire_map, tensor_map, cycle.values[0]);
    item = compute_const(e, LLVMAdd, cycle.values[0], e->launch->threads / WARP_SIZE);
    end_cycle(e, &cycle, &item, compare(e->unit, LLVMIntULT, item, length));
    end_when(e, after);
}

void emit_kernel(struct unit *unit)
{
    struct job *job = unit->job;
    struct ir_kernel *kernel = job->kernel;
    struct emitter emitter = {
        .unit = unit,
        .arena = kernel->arena,
        .builder = unit->builder,
        .hw = { unit, job->target.kind == TARGET_PTX ? &hw_ptx : &hw_emulated },
        .s = survey_kernel(job, SURVEY_FACTS),
        .launch = &job->code.plan,
        .values = ARENA_ARRAY(kernel->arena, LLVMValueRef *, kernel->value_count),
    }, *e = &emitter;
    describe_launch(kernel, e->launch);
    int parameter_bytes = (int)(sizeof(struct launch_header) + sizeof(uint64_t) * kernel->slot_count);
    HW(e, begin_kernel, e->launch, parameter_bytes, kernel->gpu.min_blocks);
    e->thread = HW(e, read_register, HW_THREAD);
    e->warp = compute_const(e, LLVMLShr, e->thread, LANE_BITS);
    if (target_has(&job->target, HAS_TMA) && has_mma(kernel))
        e->warp = HW(e, shuffle, HW_SHUFFLE_INDEX, e->warp, int32(e, 0)); /* tells ptxas that it is uniform */
    LLVMBasicBlockRef after =
        begin_when(e, e->launch->tensor_map_count ? compare_int(e->unit, LLVMIntEQ, e->thread, 0) : NULL);
    for (int i = 0; i < e->launch->tensor_map_count; i++)
        if (!e->launch->tensor_maps[i].item_words)
            HW(e, tma_prefetch_map, i);
    end_when(e, after);
    for (int i = 0; i < e->launch->tensor_map_count; i++)
        if (e->launch->tensor_maps[i].item_words)
            acquire_item_maps(e, i);
    emit_block(e, kernel->body);
    LLVMBuildRetVoid(e->builder);
}
