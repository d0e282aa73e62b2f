/* The GPU generator's steps, in order. */
#include "compiler/gpu/gpu.h"

#include "compiler/gpu/emit.h"
#include "compiler/gpu/rewrite.h"
#include "compiler/opt/opt.h"

enum { WORDS_PER_THREAD = 128, MAX_TILE_ELEMENTS = 32768, MIN_TILE_ELEMENTS = 1024 };

/* ptxas does the real optimization; LLVM only has to tidy up, and must not hoist tiles out of loops. */
static const char passes[] = "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,early-cse,adce)";

/* Computed integers do not count, since they are mostly indices, which are never held whole. */
static bool holds_wide_tile(const struct ir_kernel *kernel, int64_t elements)
{
    IR_WALK(op, kernel->body) {
        for (int i = 0; i < op->nresults; i++) {
            const struct ir_value *tile = op->results[i];
            bool is_held = tile->dtype == DT_F64 || !opt_is_simple(op);
            if (is_held && dtype_size(tile->dtype) == 8 && ir_shape_size(&tile->shape) >= elements)
                return true;
        }
    }
    return false;
}

static int64_t most_elements_in_registers(const struct job *job)
{
    int64_t words = (int64_t)WORDS_PER_THREAD << choose_thread_bits(job);
    return lesser(MAX_TILE_ELEMENTS, holds_wide_tile(job->kernel, words) ? words / 2 : words);
}

static void split_large_tiles(struct job *job, int64_t max_elements)
{
    struct opt_tile_limits limits = { max_elements, max_elements / 2,
                                      lesser(shared_memory_limit(&job->target) * 3 / 5, max_elements * 4) };
    opt_note(job, "split_large_tiles", opt_split_large_tiles(job->kernel, &limits));
}

static struct plan *make_plan(struct job *job, int thread_bits, struct budget budget)
{
    struct plan *plan = ARENA_NEW(job->kernel->arena, struct plan);
    *plan = (struct plan){
        .job = job, .kernel = job->kernel, .arena = job->kernel->arena, .budget = budget, .thread_bits = thread_bits
    };
    plan_survey(plan);
    plan_residences(plan);
    plan_products(plan);
    plan_staging(plan);
    plan_layouts(plan);
    plan_tally(plan);
    plan_schedule(plan);
    plan_resources(plan);
    plan_overlap(plan);
    plan_tma_stores(plan);
    return plan;
}

static bool fits(const struct plan *plan)
{
    return plan->launch.shared_bytes <= plan->shared_limit;
}

static _Noreturn void fail_to_fit(const struct plan *plan)
{
    const struct ir_value *tile = plan->surplus_operand;
    struct text blame = { .arena = plan->arena };
    if (tile) {
        text_printf(&blame, ": products read %d or more tiles there at once, among them this ", plan->tiles_held);
        explain_type(tile->dtype, &tile->shape, &blame);
    }
    job_fail(plan->job, tile ? tile->op : NULL, "the kernel needs %d KiB of shared memory, and a block has %d%s",
             (plan->launch.shared_bytes + 1023) / 1024, plan->shared_limit / 1024, text_string(&blame));
}

/* How much shared memory the code needs is known only once it is emitted. If that is too much, the rings make room;
 * if they cannot, the kernel does without them, and then without its tally. The plan that comes back may still not fit.
 */
static struct plan *plan_and_emit(struct unit *unit, int thread_bits)
{
    opt_run(unit->job, "queue_blocks", gpu_queue_blocks);
    struct budget budget = { WARP_STAGING_BYTES << (thread_bits - LANE_BITS), .pipeline = true, .tally = true };
    for (;; unit_restart(unit)) {
        struct plan *plan = make_plan(unit->job, thread_bits, budget);
        plan->launch.shared_bytes = emit_kernel(unit, plan);
        if (fits(plan) || (!plan->batch_count && !plan->tallied))
            return plan;
        budget.tally = plan->batch_count && budget.tally;
        int scratch_bytes = plan->launch.shared_bytes - plan->ring_bytes;
        budget.pipeline = plan->batch_count && scratch_bytes > budget.scratch_bytes;
        budget.scratch_bytes = scratch_bytes;
    }
}

void gpu_generate(struct unit *unit)
{
    struct job *job = unit->job;
    int64_t max_elements = most_elements_in_registers(job);
    split_large_tiles(job, max_elements);
    int thread_bits = choose_thread_bits(job);
    bool changed = opt_note(job, "legalize_products", gpu_legalize_products(job, thread_bits));
    changed |= opt_run(job, "byte_casts", gpu_rewrite_byte_casts);
    changed |= opt_run(job, "guard_masks", opt_guard_masks);
    changed |= opt_note(job, "rotate_products", gpu_rotate_products(job, thread_bits));
    changed |= opt_note(job, "unroll_loads", gpu_unroll_loads(job, thread_bits));
    if (changed)
        opt_run(job, "simplify", opt_simplify);

    struct plan *plan;
    while (!fits(plan = plan_and_emit(unit, thread_bits))) {
        max_elements /= 2;
        if (max_elements < MIN_TILE_ELEMENTS)
            fail_to_fit(plan);
        split_large_tiles(job, max_elements);
        opt_note(job, "legalize_products", gpu_legalize_products(job, thread_bits));
        unit_restart(unit);
    }
    if (job->explanation)
        plan_explain(plan, job->explanation);
    job->code.plan = plan->launch;
    unit_finish(unit, passes);
}
