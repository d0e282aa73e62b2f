#include "compiler/llvm/machine.h"

#include "compiler/llvm/host.h"

#include <llvm-c/Target.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>

#define PTX_TRIPLE "nvptx64-nvidia-cuda"

/* The lowest PTX version for each architecture, plain and with an "a". LLVM ends the process on a lower one. */
static const struct architecture {
    int sm, ptx_version, specific_ptx_version, first_llvm;
} architectures[] = {
    { 80, 70, 0, 0 },    { 86, 71, 0, 0 },    { 87, 74, 0, 0 },    { 89, 78, 0, 0 },    { 90, 78, 80, 0 },
    { 100, 86, 86, 20 }, { 103, 88, 88, 21 }, { 110, 90, 90, 22 }, { 120, 87, 87, 20 }, { 121, 88, 88, 21 },
};

static void initialize_nvptx(void)
{
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
}

/* A GPU that LLVM does not know runs the code of the one before it. */
static const char *gpu_name(struct unit *unit)
{
    const struct target *target = &unit->job->target;
    const struct architecture *found = NULL;
    for (size_t i = 0; i < COUNT_OF(architectures) && architectures[i].sm <= target->sm; i++)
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
    const struct host *host = host_get();
    pthread_once(&once, initialize_nvptx);
    if (unit->job->target.kind != TARGET_PTX) {
        create(unit, host->triple, host->cpu, host->features);
        return;
    }
    const char *name = gpu_name(unit);
    create(unit, PTX_TRIPLE, name, arena_printf(unit->arena, "+ptx%d", unit->ptx_version));
}
