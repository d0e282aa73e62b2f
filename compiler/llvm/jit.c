#include "compiler/llvm/jit.h"

#include "compiler/llvm/host.h"

#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <stdio.h>
#include <string.h>

struct binder {
    const struct host_symbol *symbols;
    size_t count;
};

static void drop_error(void *context, LLVMErrorRef error)
{
    (void)context;
    LLVMConsumeError(error);
}

static void keep_first_error(void *context, LLVMErrorRef error)
{
    struct host_code *loaded = context;
    char *message = LLVMGetErrorMessage(error);
    if (!loaded->error[0])
        (void)snprintf(loaded->error, sizeof loaded->error, "%s", message);
    LLVMDisposeErrorMessage(message);
}

static uintptr_t find_symbol(const struct binder *binder, const char *name)
{
    for (size_t i = 0; i < binder->count; i++)
        if (strcmp(binder->symbols[i].name, name) == 0)
            return (uintptr_t)binder->symbols[i].address;
    return (uintptr_t)host_find_function(name);
}

/* LLJIT's own search would see only the libraries that the host program happens to have made global. */
static LLVMErrorRef bind_symbols(LLVMOrcDefinitionGeneratorRef generator, void *context, LLVMOrcLookupStateRef *state,
                                 LLVMOrcLookupKind kind, LLVMOrcJITDylibRef library, LLVMOrcJITDylibLookupFlags flags,
                                 LLVMOrcCLookupSet wanted, size_t count)
{
    (void)generator, (void)state, (void)kind, (void)flags;
    for (size_t i = 0; i < count; i++) {
        uintptr_t address = find_symbol(context, LLVMOrcSymbolStringPoolEntryStr(wanted[i].Name));
        if (!address)
            continue;
        LLVMOrcRetainSymbolStringPoolEntry(wanted[i].Name);
        LLVMOrcCSymbolMapPair symbol = { wanted[i].Name, { address, { LLVMJITSymbolGenericFlagsCallable, 0 } } };
        LLVMOrcMaterializationUnitRef definition = LLVMOrcAbsoluteSymbols(&symbol, 1);
        LLVMErrorRef error = LLVMOrcJITDylibDefine(library, definition);
        if (error) {
            LLVMOrcDisposeMaterializationUnit(definition);
            return error;
        }
    }
    return NULL;
}

static LLVMErrorRef link_object(struct host_code *loaded, const struct code *code, struct binder *binder)
{
    LLVMOrcJITDylibRef library = LLVMOrcLLJITGetMainJITDylib(loaded->linker);
    LLVMOrcJITDylibAddGenerator(library, LLVMOrcCreateCustomCAPIDefinitionGenerator(bind_symbols, binder, NULL));
    LLVMMemoryBufferRef object = LLVMCreateMemoryBufferWithMemoryRangeCopy(code->bytes, code->size, "kernel");
    LLVMErrorRef error = LLVMOrcLLJITAddObjectFile(loaded->linker, library, object);
    if (error)
        return error;
    /* This links the whole object, so nothing consults `binder` afterwards. */
    LLVMOrcExecutorAddress entry = 0;
    error = LLVMOrcLLJITLookup(loaded->linker, &entry, code->entry);
    loaded->entry = (host_function *)(uintptr_t)entry; /* NOLINT(performance-no-int-to-ptr) */
    return error;
}

/* Each object has a linker to itself: nothing is shared between threads, and unloading frees everything. */
bool jit_load(struct host_code *loaded, const struct code *code, const struct host_symbol *symbols, size_t count)
{
    host_get();
    *loaded = (struct host_code){ 0 };
    struct binder binder = { symbols, count };
    LLVMErrorRef error = LLVMOrcCreateLLJIT(&loaded->linker, NULL);
    if (!error) {
        LLVMOrcExecutionSessionRef session = LLVMOrcLLJITGetExecutionSession(loaded->linker);
        LLVMOrcExecutionSessionSetErrorReporter(session, keep_first_error, loaded);
        error = link_object(loaded, code, &binder);
        LLVMOrcExecutionSessionSetErrorReporter(session, drop_error, NULL);
    }
    if (!error)
        return true;
    keep_first_error(loaded, error);
    jit_unload(loaded);
    return false;
}

void jit_unload(struct host_code *loaded)
{
    if (loaded->linker)
        LLVMConsumeError(LLVMOrcDisposeLLJIT(loaded->linker));
    loaded->linker = NULL;
    loaded->entry = NULL;
}
