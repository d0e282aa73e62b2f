#include "runtime/device/cpu/object.h"

#include "compiler/ir/fold.h"
#include "compiler/stored.h"
#include "runtime/device/cpu/debuggers.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <stdlib.h>

enum { MAX_ALIGNMENT = 4096 };

#define FAIL_LOAD(err, ...) FAIL(err, TILE_EDEVICE, "cannot load the kernel's code: " __VA_ARGS__)

static uint64_t fold_rounded(int op, int function, int dtype, int rounding, uint64_t x, uint64_t y, uint64_t z)
{
    struct ir_arith arith = { .function = stored_functions.values[function],
                              .rounding = stored_roundings.values[rounding] };
    enum dtype type = stored_dtypes.values[dtype];
    return fold_elementwise(stored_ops.values[op], type, type, (const uint64_t[]){ x, y, z }, &arith);
}

/* Not among the program's global symbols, which are whatever it happens to link. A search of libm takes in libc. */
static void *find_in_library(const char *name)
{
    static void *_Atomic libraries[2];
    bool is_vector = strncmp(name, VECTOR_MATH_PREFIX, strlen(VECTOR_MATH_PREFIX)) == 0;
    if (!libraries[is_vector])
        libraries[is_vector] = dlopen(is_vector ? VECTOR_MATH_LIBRARY : LIBM_SO, RTLD_LAZY | RTLD_LOCAL);
    return libraries[is_vector] ? dlsym(libraries[is_vector], name) : NULL;
}

static uintptr_t find_function(const char *name, const struct host_symbol *symbols, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(symbols[i].name, name) == 0)
            return (uintptr_t)symbols[i].address;
    return strcmp(name, HOST_FOLD_HELPER) == 0 ? (uintptr_t)fold_rounded : (uintptr_t)find_in_library(name);
}

/* Puts the sections one after another, behind the stubs: generated code has no variables, so all can share pages.
 * Returns their size, or 0 if one cannot be placed. */
static size_t lay_out(const struct elf *elf)
{
    size_t size = (elf->symbol_count - elf->first_global) * sizeof(struct elf_stub);
    for (Elf64_Shdr *section = elf->sections; section < elf->sections + elf->section_count; section++) {
        size_t alignment = section->sh_addralign ? section->sh_addralign : 1;
        section->sh_addr = 0;
        if (!(section->sh_flags & SHF_ALLOC))
            continue;
        if (alignment > MAX_ALIGNMENT || section->sh_type == SHT_NOBITS)
            return 0;
        section->sh_addr = (size + alignment - 1) / alignment * alignment;
        size = section->sh_addr + section->sh_size;
    }
    return size;
}

static void copy_sections(struct elf *elf, uint8_t *image)
{
    elf->stubs = (struct elf_stub *)image;
    for (Elf64_Shdr *section = elf->sections; section < elf->sections + elf->section_count; section++)
        if (section->sh_flags & SHF_ALLOC)
            section->sh_addr =
                (uintptr_t)memcpy(image + section->sh_addr, elf->bytes + section->sh_offset, section->sh_size);
}

static tile_status link_object(struct host_code *loaded, const struct code *code, const struct host_symbol *symbols,
                               size_t count, tile_error *err)
{
    struct elf elf;
    size_t size = elf_open(&elf, loaded->symbol_file->bytes, code->size) ? lay_out(&elf) : 0;
    if (!size)
        return FAIL_LOAD(err, "it is not an object for this processor");
    if (!(loaded->pages = pages_take(size)))
        return FAIL_NO_MEMORY(err);
    copy_sections(&elf, loaded->pages->start);
    for (size_t i = elf.first_global; i < elf.symbol_count; i++) {
        const char *name = elf.names + elf.symbols[i].st_name;
        bool is_own = elf.symbols[i].st_shndx != SHN_UNDEF;
        uintptr_t address = is_own ? elf_address(&elf, &elf.symbols[i]) : find_function(name, symbols, count);
        if (!address)
            return FAIL_LOAD(err, "it calls %s, which this machine's C library lacks", name);
        elf.stubs[i - elf.first_global] = elf_stub_to(address);
        if (is_own && strcmp(name, code->entry) == 0)
            loaded->entry = (host_function *)address; /* NOLINT(performance-no-int-to-ptr) */
    }
    if (!loaded->entry)
        return FAIL_LOAD(err, "it does not define %s", code->entry);
    if (!elf_relocate(&elf, true))
        return FAIL_LOAD(err, "it has a relocation that this libtile cannot apply");
    if (!pages_seal(loaded->pages))
        return errno == ENOMEM ? FAIL_NO_MEMORY(err) : FAIL_LOAD(err, "%m");
    return show_to_perf(&elf, code->entry, loaded->pages, err);
}

tile_status object_load(struct host_code *loaded, const struct code *code, const struct host_symbol *symbols,
                        size_t count, tile_error *err)
{
    *loaded = (struct host_code){ .symbol_file = symbol_file_new(code->bytes, code->size) };
    tile_status status = loaded->symbol_file ? link_object(loaded, code, symbols, count, err) : FAIL_NO_MEMORY(err);
    if (status == TILE_OK)
        show_to_gdb(loaded->symbol_file);
    else
        object_unload(loaded);
    return status;
}

void object_unload(struct host_code *loaded)
{
    symbol_file_free(loaded->symbol_file);
    pages_give_back(loaded->pages);
    *loaded = (struct host_code){ 0 };
}
