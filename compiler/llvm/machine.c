#include "compiler/llvm/machine.h"

#include "compiler/llvm/host.h"

#include <llvm-c/Target.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>

#define PTX_TRIPLE "nvptx64-nvidia-cuda"

static void initialize_nvptx(void)
{
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
}

/* A GPU that LLVM does not know runs the code of the one before it. LLVM ends the process on too low a PTX version. */
static const char *gpu_name(struct unit *unit)
{
    const struct target *target = &unit->job->target;
    const struct architecture *found = NULL;
    for (int i = 0; architectures[i].sm && architectures[i].sm <= target->sm; i++)
        found = architectures[i].first_llvm <= LLVM_VERSION_MAJOR ? &architectures[i] : found;
    const char *suffix = target->arch_specific ? "a" : "";
    if (!found || (target->arch_specific && (found->sm != target->sm || !found->specific_ptx_version)))
        job_fail(unit->job, NULL, "there is no code generator for sm_%d%s", target->sm, suffix);
    unit_need_ptx(unit, target->arch_specific ? found->specific_ptx_version : found->ptx_version);
    return arena_printf(unit->arena, "sm_%d%s", found->sm, suffix);
}

static void create(struct unit *unit, const char *triple, const char *cpu, const char *features)
{
    LLVMTargetRef target = NULL;
    if (LLVMGetTargetFromTriple(triple, &target, NULL))
        job_fail(unit->job, NULL, "this build of LLVM cannot generate code for %s", triple);
    if (unit->machine)
        LLVMDisposeTargetMachine(unit->machine);
    LLVMCodeGenOptLevel level =
        unit->job->target.kind == TARGET_EMULATOR || unit->is_huge ? LLVMCodeGenLevelNone : LLVMCodeGenLevelDefault;
    unit->machine = LLVMCreateTargetMachine(target, triple, cpu, features, level, LLVMRelocPIC, LLVMCodeModelDefault);
    LLVMSetTarget(unit->module, triple);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(unit->machine);
    LLVMSetModuleDataLayout(unit->module, layout);
    LLVMDisposeTargetData(layout);
}

void machine_select(struct unit *unit)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    /* Even for a GPU: LLVM's list of targets must not grow while another thread reads it. */
    const struct host *host = unit->host = host_get(unit->job->target.cpu_level);
    pthread_once(&once, initialize_nvptx);
    if (unit->job->target.kind != TARGET_PTX) {
        create(unit, host->triple, host->cpu, host->features);
        return;
    }
    const char *name = gpu_name(unit);
    create(unit, PTX_TRIPLE, name, arena_printf(unit->arena, "+ptx%d", unit->ptx_version));
}
