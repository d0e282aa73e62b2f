/* Linked code as an executable file: a page of headers, the pages as they are in memory, and then the object. */
#include "runtime/device/cpu/debuggers.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Makes the copy of the object at `bytes + object_at` describe the whole file. */
static bool finish_tables(const struct elf *linked, const struct pages *pages, unsigned char *bytes, size_t object_at)
{
    struct elf elf;
    if (!elf_open(&elf, bytes + object_at, linked->size))
        return false;
    elf.stubs = linked->stubs;
    if (!elf_relocate(&elf, false))
        return false;
    for (Elf64_Sym *symbol = elf.symbols; symbol < elf.symbols + elf.symbol_count; symbol++)
        symbol->st_value = elf_address(&elf, symbol);
    size_t image_at = object_at - pages->size;
    uintptr_t start = (uintptr_t)pages->start;
    for (Elf64_Shdr *section = elf.sections + 1; section < elf.sections + elf.section_count; section++) {
        section->sh_offset =
            section->sh_flags & SHF_ALLOC ? image_at + (section->sh_addr - start) : object_at + section->sh_offset;
        if (section->sh_type == SHT_RELA)
            *section = (Elf64_Shdr){ .sh_type = SHT_NULL };
    }
    Elf64_Ehdr *header = memcpy(bytes, elf.bytes, sizeof *header);
    header->e_type = ET_EXEC;
    header->e_shoff += object_at;
    header->e_phoff = sizeof *header;
    header->e_phentsize = sizeof(Elf64_Phdr);
    header->e_phnum = 1;
    *(Elf64_Phdr *)(header + 1) =
        (Elf64_Phdr){ PT_LOAD, PF_R | PF_X, image_at, start, start, pages->size, pages->size, image_at };
    return true;
}

/* False, with errno set, if it cannot. */
static bool write_and_map(const struct elf *elf, struct pages *pages, int file)
{
    size_t image_at = (size_t)getpagesize(), object_at = image_at + pages->size, size = object_at + elf->size;
    unsigned char *bytes = calloc(1, size);
    if (!bytes)
        return false;
    memcpy(bytes + image_at, pages->start, pages->size);
    memcpy(bytes + object_at, elf->bytes, elf->size);
    bool is_whole = finish_tables(elf, pages, bytes, object_at);
    errno = is_whole ? ENOSPC : ENOEXEC; /* a short write sets none */
    is_whole = is_whole && write(file, bytes, size) == (ssize_t)size;
    free(bytes);
    return is_whole && pages_map_file(pages, file, image_at);
}

tile_status show_to_perf(const struct elf *elf, const char *name, struct pages *pages, tile_error *err)
{
    /* perf gives the programs that it starts the name of the folder in which it keeps their binaries. */
    const char *asked = secure_getenv("TILE_PERF_DIR"), *perfs = secure_getenv("PERF_BUILDID_DIR");
    const char *folder = asked ? asked : perfs;
    if (!folder || !*folder)
        return TILE_OK;
    char path[PATH_MAX];
    (void)mkdir(folder, S_IRWXU);
    (void)snprintf(path, sizeof path, "%s/tile-%.100s-XXXXXX", folder, name);
    int file = mkostemp(path, O_CLOEXEC);
    tile_status status = TILE_OK;
    if (file < 0 || !write_and_map(elf, pages, file)) {
        if (asked)
            status = FAIL(err, TILE_EIO, "cannot keep code for perf in TILE_PERF_DIR, '%s': %m", folder);
        if (file >= 0)
            unlink(path);
    }
    if (file >= 0)
        close(file);
    return status;
}
