#include "compiler/gpu/gpu.h"

#include "compiler/gpu/emit/emit.h"
#include "compiler/gpu/explain.h"
#include "compiler/gpu/passes.h"
#include "compiler/opt/opt.h"

/* ptxas does the real optimization; LLVM only has to tidy up, and must not hoist tiles out of loops. */
static const char llvm_passes[] = "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,early-cse,adce)";

void gpu_generate(struct unit *unit)
{
    opt_run(unit->job, "reroll runs", opt_reroll_runs);
    enum economy economy = gpu_lower(unit->job);
    if (unit->job->explanation)
        gpu_explain(unit->job, economy);
    emit_kernel(unit);
    unit_finish(unit, llvm_passes);
}
