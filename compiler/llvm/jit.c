#include "compiler/llvm/jit.h"

#include "compiler/llvm/guard.h"
#include "compiler/llvm/host.h"
#include "compiler/llvm/pages.h"

#include <errno.h>
#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/OrcEE.h>
#include <stdio.h>
#include <string.h>

struct binder {
    const struct host_symbol *symbols;
    size_t count;
};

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

/* An object's sections, one after another. */
struct image {
    const struct pages *pages;
    size_t used;
};

static uint8_t *place_code(void *context, uintptr_t size, unsigned alignment, unsigned id, const char *name)
{
    struct image *image = context;
    (void)id, (void)name;
    size_t offset = alignment ? (image->used + alignment - 1) / alignment * alignment : image->used;
    if (offset > image->pages->size || size > image->pages->size - offset)
        return NULL;
    image->used = offset + size;
    return image->pages->start + offset;
}

/* Generated code has no variables, so only the linker writes to its data. */
static uint8_t *place_data(void *context, uintptr_t size, unsigned alignment, unsigned id, const char *name,
                           LLVMBool is_constant)
{
    (void)is_constant;
    return place_code(context, size, alignment, id, name);
}

static void *same_image(void *image)
{
    return image;
}

static LLVMBool leave_unsealed(void *image, char **error)
{
    (void)image, (void)error;
    return false;
}

static void keep_image(void *image)
{
    (void)image;
}

static LLVMOrcObjectLayerRef create_layer(void *image, LLVMOrcExecutionSessionRef session, const char *triple)
{
    (void)triple;
    return LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks(
        session, image, same_image, keep_image, place_code, place_data, leave_unsealed, keep_image);
}

static LLVMErrorRef link_object(LLVMOrcLLJITRef linker, struct host_code *loaded, const struct code *code,
                                struct binder *binder)
{
    LLVMOrcJITDylibRef library = LLVMOrcLLJITGetMainJITDylib(linker);
    LLVMOrcJITDylibAddGenerator(library, LLVMOrcCreateCustomCAPIDefinitionGenerator(bind_symbols, binder, NULL));
    LLVMMemoryBufferRef object = LLVMCreateMemoryBufferWithMemoryRangeCopy(code->bytes, code->size, "kernel");
    LLVMErrorRef error = LLVMOrcLLJITAddObjectFile(linker, library, object);
    if (error)
        return error;
    LLVMOrcExecutorAddress entry = 0;
    error = LLVMOrcLLJITLookup(linker, &entry, code->entry); /* which links the whole object */
    loaded->entry = (host_function *)(uintptr_t)entry;       /* NOLINT(performance-no-int-to-ptr) */
    return error;
}

/* Each object has a linker to itself, so threads share nothing; and only for a moment, since one takes over 100 KB. */
static bool link_into(struct image *image, struct host_code *loaded, const struct code *code, struct binder *binder)
{
    LLVMOrcLLJITRef linker = NULL;
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, create_layer, image);
    LLVMErrorRef error = LLVMOrcCreateLLJIT(&linker, builder);
    if (!error) {
        LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(linker), keep_first_error, loaded);
        error = link_object(linker, loaded, code, binder);
        LLVMConsumeError(LLVMOrcDisposeLLJIT(linker));
    }
    if (error)
        keep_first_error(loaded, error);
    return !error;
}

static bool fail_in_system(struct host_code *loaded, int error)
{
    loaded->out_of_memory = error == ENOMEM;
    (void)snprintf(loaded->error, sizeof loaded->error, "%s", error == ENOMEM ? "out of memory" : strerror(error));
    return false;
}

bool jit_load(struct host_code *loaded, const struct code *code, const struct host_symbol *symbols, size_t count)
{
    host_get();
    /* A section's header is as long as its padding can be, and a relocation nearly as long as its stub. */
    *loaded = (struct host_code){ .pages = llvm_has_room() ? pages_take(2 * code->size) : NULL };
    if (!loaded->pages)
        return fail_in_system(loaded, ENOMEM);
    if (link_into(&(struct image){ loaded->pages, 0 }, loaded, code, &(struct binder){ symbols, count }) &&
        (pages_seal(loaded->pages) || fail_in_system(loaded, errno)))
        return true;
    jit_unload(loaded);
    return false;
}

void jit_unload(struct host_code *loaded)
{
    pages_give_back(loaded->pages);
    loaded->pages = NULL;
    loaded->entry = NULL;
}
