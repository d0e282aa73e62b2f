/* A relocatable ELF object in writable memory, whose sections are given addresses as it is linked. */
#ifndef TILE_RUNTIME_DEVICE_CPU_ELF_H
#define TILE_RUNTIME_DEVICE_CPU_ELF_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

/* A jump to a function outside the object, which may be too far for a call, then that function's address. */
struct elf_stub {
    uint64_t jump, address;
};

struct elf {
    unsigned char *bytes;
    size_t size;
    Elf64_Shdr *sections;
    size_t section_count;
    Elf64_Sym *symbols;
    size_t symbol_count, first_global;
    const char *names;
    struct elf_stub *stubs; /* for each global symbol */
};

/* False unless the bytes, which are aligned, are an object for this processor whose tables all lie within it. */
bool elf_open(struct elf *elf, unsigned char *bytes, size_t size);
struct elf_stub elf_stub_to(uint64_t address);
/* Of a symbol that the object defines. */
uint64_t elf_address(const struct elf *elf, const Elf64_Sym *symbol);
/* Applies the relocations of the sections that are loaded, at their addresses; or else those of the others, in the
 * object itself. False if one is of an unknown kind or does not fit. */
bool elf_relocate(const struct elf *elf, bool loaded);

#endif
