/* From a finished module to the job's output. */
#include "compiler/identity.h"
#include "compiler/llvm/blocks.h"
#include "compiler/llvm/bulk.h"
#include "compiler/llvm/guard.h"
#include "compiler/llvm/machine.h"
#include "compiler/llvm/ptx_text.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/DebugInfo.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>
#include <stdio.h>
#include <string.h>

#define EMULATOR_PASSES "function(sroa,early-cse,simplifycfg,adce)"
#define VAST_PASSES "function(sroa,adce)"
/* Where the pass has no name, the code generator still runs it. */
#define REFLECT_PASS (LLVM_VERSION_MAJOR >= 22 ? "nvvm-reflect," : "")
#define INLINE_PASSES "always-inline,globaldce"

static void check(struct unit *unit, bool failed, const char *doing)
{
    if (failed || unit->diagnostic[0])
        job_fail(unit->job, NULL, "%s: %s", doing, unit->diagnostic);
}

static void require_room(struct unit *unit)
{
    if (!llvm_has_room())
        arena_unwind(unit->arena, UNWIND_NO_MEMORY);
}

static void keep_message(struct unit *unit, char *message)
{
    if (message && !unit->diagnostic[0])
        (void)snprintf(unit->diagnostic, sizeof unit->diagnostic, "%s", message);
    LLVMDisposeMessage(message);
}

static void verify(struct unit *unit)
{
    char *message = NULL;
    bool failed = LLVMVerifyModule(unit->module, LLVMReturnStatusAction, &message);
    keep_message(unit, message);
    check(unit, failed, "internal error: invalid LLVM IR");
}

static void set_linkage_of_definitions(LLVMModuleRef module, LLVMValueRef except, LLVMLinkage linkage)
{
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function; function = LLVMGetNextFunction(function))
        if (function != except && !LLVMIsDeclaration(function))
            LLVMSetLinkage(function, linkage);
}

static void link_libdevice(struct unit *unit)
{
    const char *path = find_libdevice(unit->arena);
    if (!path)
        job_fail(unit->job, unit->libdevice_user,
                 "on a GPU this math function needs libdevice.10.bc from the CUDA toolkit, which was not found; "
                 "set CUDA_HOME to the toolkit or TILE_LIBDEVICE to the file, or pip install 'tilec[cuda]'");
    const char *doing = arena_printf(unit->arena, "cannot use %s as libdevice", path);
    require_room(unit);
    LLVMMemoryBufferRef file = NULL;
    char *message = NULL;
    bool failed = LLVMCreateMemoryBufferWithContentsOfFile(path, &file, &message);
    keep_message(unit, message);
    check(unit, failed, doing);

    /* Function bodies are read on demand, and the linker asks only for the link-once functions that are called. */
    LLVMModuleRef library = NULL;
    failed = LLVMGetBitcodeModuleInContext2(unit->context, file, &library);
    if (failed)
        LLVMDisposeMemoryBuffer(file);
    check(unit, failed, doing);
    LLVMSetTarget(library, LLVMGetTarget(unit->module));
    LLVMSetDataLayout(library, LLVMGetDataLayoutStr(unit->module));
    set_linkage_of_definitions(library, NULL, LLVMLinkOnceODRLinkage);
    check(unit, LLVMLinkModules2(unit->module, library), doing);
    set_linkage_of_definitions(unit->module, unit->function, LLVMInternalLinkage);
}

static void run_passes(struct unit *unit, const char *passes)
{
    job_poll(unit->job);
    require_room(unit);
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(unit->module, passes, unit->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (error) {
        char *message = LLVMGetErrorMessage(error);
        keep_message(unit, LLVMCreateMessage(message));
        LLVMDisposeErrorMessage(message);
    }
    check(unit, false, "internal error: LLVM's optimizer failed");
}

static void leave_unoptimized(struct unit *unit, bool leave)
{
    static const char *const names[] = { "optnone", "noinline" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (leave)
            unit_attribute(unit, unit->function, LLVMAttributeFunctionIndex, names[i], 0);
        else
            LLVMRemoveEnumAttributeAtIndex(unit->function, LLVMAttributeFunctionIndex,
                                           LLVMGetEnumAttributeKindForName(names[i], strlen(names[i])));
    }
}

/* Each function is simplified once, before it is copied for every element. */
static void inline_libdevice(struct unit *unit, const char *passes)
{
    link_libdevice(unit);
    leave_unoptimized(unit, true);
    run_passes(unit, arena_printf(unit->arena, "%s%s", REFLECT_PASS, passes));
    leave_unoptimized(unit, false);
    run_passes(unit, INLINE_PASSES);
}

static void emit(struct unit *unit, LLVMCodeGenFileType type)
{
    require_room(unit);
    char *message = NULL;
    job_poll(unit->job);
    bool failed = LLVMTargetMachineEmitToMemoryBuffer(unit->machine, unit->module, type, &message, &unit->output);
    keep_message(unit, message);
    check(unit, failed, "internal error: LLVM's code generator failed");
}

static void print_module(struct unit *unit)
{
    char *text = LLVMPrintModuleToString(unit->module);
    unit->output = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "");
    LLVMDisposeMessage(text);
}

/* An MMA's accumulators must stay in place, or the assembler serializes it. Of a function that is marked as not to be
 * optimized, the copies are still joined. */
static void spare_code_generator(struct unit *unit)
{
    if (bulk_of(unit) == BULK_ORDINARY) {
        bulk_hide_alike_sums(unit);
    } else if (bulk_has_mma(unit->job->kernel)) {
        leave_unoptimized(unit, true);
    } else {
        unit->is_huge = true;
        machine_select(unit);
    }
}

void unit_finish(struct unit *unit, const char *passes)
{
    struct job *job = unit->job;
    bool ptx = job->target.kind == TARGET_PTX;
    if (unit->debug)
        LLVMDIBuilderFinalize(unit->debug);
    verify(unit);
    if (ptx) {
        machine_select(unit);
        job->code.plan.ptx_version = unit->ptx_version;
    }
    if (unit->libdevice_user)
        inline_libdevice(unit, passes);
    if (ptx && bulk_of(unit) == BULK_VAST)
        passes = VAST_PASSES;
    run_passes(unit, job->target.kind == TARGET_EMULATOR ? EMULATOR_PASSES : passes);
    if (ptx)
        spare_code_generator(unit);
    shorten_blocks(unit);
    if (job->target.kind == TARGET_EMULATOR)
        job->code.plan.frame_kib = bulk_frame_kib(unit);

    bool object = job->output == OUTPUT_CODE && !ptx;
    if (job->output == OUTPUT_LLVM)
        print_module(unit);
    else
        emit(unit, object ? LLVMObjectFile : LLVMAssemblyFile);
    size_t size = LLVMGetBufferSize(unit->output);
    char *bytes = arena_string(unit->arena, LLVMGetBufferStart(unit->output), size);
    job->code.bytes = ptx ? ptx_correct(unit, bytes) : bytes;
    job->code.size = ptx ? strlen(job->code.bytes) + (job->output == OUTPUT_CODE) : size;
}
