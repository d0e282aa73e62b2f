#include "runtime/device/cpu/elf.h"

#include <string.h>

/* One relocation. */
struct fixup {
    unsigned char *bytes;
    size_t room;
    uint64_t place;
    uint64_t value; /* the symbol's address, with the addend */
    uint64_t near;  /* the same, but of its stub if it is outside the object */
    uint64_t slot;  /* where its address is kept, with the addend; 0 for a local symbol */
};

static bool put(const struct fixup *fixup, uint64_t value, size_t size)
{
    return size <= fixup->room && memcpy(fixup->bytes, &value, size);
}

static bool put_distance(const struct fixup *fixup, uint64_t to)
{
    int64_t distance = (int64_t)(to - fixup->place);
    return distance >= INT32_MIN && distance <= INT32_MAX && put(fixup, (uint64_t)distance, sizeof(int32_t));
}

#if defined(__x86_64__)
enum { MACHINE = EM_X86_64 };
#define JUMP UINT64_C(0xcccc0000000225ff) /* jmp *2(%rip) */

static bool apply(const struct fixup *fixup, uint32_t type)
{
    switch (type) {
    case R_X86_64_64:
        return put(fixup, fixup->value, sizeof(uint64_t));
    case R_X86_64_32:
        return fixup->value <= UINT32_MAX && put(fixup, fixup->value, sizeof(uint32_t));
    case R_X86_64_PC32:
    case R_X86_64_PLT32:
        return put_distance(fixup, fixup->near);
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX:
        return fixup->slot && put_distance(fixup, fixup->slot);
    default:
        return type == R_X86_64_NONE;
    }
}
#elif defined(__aarch64__)
enum { MACHINE = EM_AARCH64, PAGE_BITS = 12, PAGE_OFFSET = (1 << PAGE_BITS) - 1 };
#define JUMP UINT64_C(0xd61f020058000050) /* ldr x16, .+8; br x16 */

static bool put_field(const struct fixup *fixup, uint64_t value, int first_bit, int width)
{
    uint32_t word = 0, mask = ((UINT32_C(1) << width) - 1) << first_bit;
    memcpy(&word, fixup->bytes, fixup->room < sizeof word ? 0 : sizeof word);
    return put(fixup, (word & ~mask) | (value << first_bit & mask), sizeof word);
}

static bool put_page(const struct fixup *fixup, uint64_t to)
{
    uint64_t pages = (to >> PAGE_BITS) - (fixup->place >> PAGE_BITS);
    return put_field(fixup, pages, 29, 2) && put_field(fixup, pages >> 2, 5, 19);
}

static bool put_page_offset(const struct fixup *fixup, uint64_t to, int scale)
{
    return put_field(fixup, (to & PAGE_OFFSET) >> scale, 10, PAGE_BITS);
}

static bool apply(const struct fixup *fixup, uint32_t type)
{
    switch (type) {
    case R_AARCH64_ABS64:
        return put(fixup, fixup->value, sizeof(uint64_t));
    case R_AARCH64_ABS32:
        return fixup->value <= UINT32_MAX && put(fixup, fixup->value, sizeof(uint32_t));
    case R_AARCH64_PREL32:
        return put_distance(fixup, fixup->near);
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
        return fixup->near - fixup->place + (1 << 27) < 1 << 28 &&
               put_field(fixup, (fixup->near - fixup->place) >> 2, 0, 26);
    case R_AARCH64_ADR_PREL_PG_HI21:
        return put_page(fixup, fixup->near);
    case R_AARCH64_ADR_GOT_PAGE:
        return fixup->slot && put_page(fixup, fixup->slot);
    case R_AARCH64_LD64_GOT_LO12_NC:
        return put_page_offset(fixup, fixup->slot, 3);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC:
        return put_page_offset(fixup, fixup->near, 0);
    case R_AARCH64_LDST16_ABS_LO12_NC:
        return put_page_offset(fixup, fixup->near, 1);
    case R_AARCH64_LDST32_ABS_LO12_NC:
        return put_page_offset(fixup, fixup->near, 2);
    case R_AARCH64_LDST64_ABS_LO12_NC:
        return put_page_offset(fixup, fixup->near, 3);
    case R_AARCH64_LDST128_ABS_LO12_NC:
        return put_page_offset(fixup, fixup->near, 4);
    default:
        return type == R_AARCH64_NONE;
    }
}
#else
#error "CPU code can be linked only on x86-64 and AArch64"
#endif

struct elf_stub elf_stub_to(uint64_t address)
{
    return (struct elf_stub){ JUMP, address };
}

static bool holds(const struct elf *elf, uint64_t offset, uint64_t size)
{
    return offset <= elf->size && size <= elf->size - offset;
}

static bool is_sound(const struct elf *elf, const Elf64_Shdr *section)
{
    bool is_table = section->sh_type == SHT_SYMTAB || section->sh_type == SHT_RELA;
    return holds(elf, section->sh_offset, section->sh_size) && section->sh_link < elf->section_count &&
           !(is_table && section->sh_offset % sizeof(uint64_t)) && section->sh_type != SHT_REL &&
           (section->sh_type != SHT_RELA || section->sh_info < elf->section_count);
}

static bool open_symbols(struct elf *elf, const Elf64_Shdr *table)
{
    const Elf64_Shdr *names = &elf->sections[table->sh_link];
    elf->symbols = (Elf64_Sym *)(elf->bytes + table->sh_offset);
    elf->symbol_count = table->sh_size / sizeof *elf->symbols;
    elf->first_global = table->sh_info;
    elf->names = (const char *)elf->bytes + names->sh_offset;
    for (const Elf64_Sym *symbol = elf->symbols; symbol < elf->symbols + elf->symbol_count; symbol++)
        if (symbol->st_name >= names->sh_size ||
            (symbol->st_shndx >= elf->section_count && symbol->st_shndx != SHN_ABS))
            return false;
    return elf->first_global < elf->symbol_count && !elf->names[names->sh_size - 1];
}

bool elf_open(struct elf *elf, unsigned char *bytes, size_t size)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)bytes;
    *elf = (struct elf){ .bytes = bytes, .size = size };
    if (size < sizeof *header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_type != ET_REL ||
        header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != MACHINE || header->e_shoff % sizeof(uint64_t) ||
        !holds(elf, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)))
        return false;
    elf->sections = (Elf64_Shdr *)(bytes + header->e_shoff);
    elf->section_count = header->e_shnum;
    const Elf64_Shdr *table = NULL;
    for (const Elf64_Shdr *section = elf->sections; section < elf->sections + elf->section_count; section++) {
        if (!is_sound(elf, section))
            return false;
        table = section->sh_type == SHT_SYMTAB ? section : table;
    }
    return table && open_symbols(elf, table);
}

uint64_t elf_address(const struct elf *elf, const Elf64_Sym *symbol)
{
    return symbol->st_value + (symbol->st_shndx == SHN_ABS ? 0 : elf->sections[symbol->st_shndx].sh_addr);
}

static bool relocate_one(const struct elf *elf, const Elf64_Shdr *section, const Elf64_Rela *relocation)
{
    size_t index = ELF64_R_SYM(relocation->r_info);
    if (index >= elf->symbol_count || relocation->r_offset > section->sh_size)
        return false;
    const Elf64_Sym *symbol = &elf->symbols[index];
    const struct elf_stub *stub = index >= elf->first_global ? &elf->stubs[index - elf->first_global] : NULL;
    uint64_t addend = (uint64_t)relocation->r_addend, place = section->sh_addr + relocation->r_offset;
    uint64_t value = (stub ? stub->address : elf_address(elf, symbol)) + addend;
    struct fixup fixup = {
        .bytes = section->sh_flags & SHF_ALLOC ? (unsigned char *)place /* NOLINT(performance-no-int-to-ptr) */
                                               : elf->bytes + section->sh_offset + relocation->r_offset,
        .room = section->sh_size - relocation->r_offset,
        .place = place,
        .value = value,
        .near = stub && symbol->st_shndx == SHN_UNDEF ? (uintptr_t)stub + addend : value,
        .slot = stub ? (uintptr_t)&stub->address + addend : 0,
    };
    return apply(&fixup, ELF64_R_TYPE(relocation->r_info));
}

bool elf_relocate(const struct elf *elf, bool loaded)
{
    for (const Elf64_Shdr *table = elf->sections; table < elf->sections + elf->section_count; table++) {
        if (table->sh_type != SHT_RELA || (bool)(elf->sections[table->sh_info].sh_flags & SHF_ALLOC) != loaded)
            continue;
        const Elf64_Rela *relocations = (const Elf64_Rela *)(elf->bytes + table->sh_offset);
        for (size_t i = 0; i < table->sh_size / sizeof *relocations; i++)
            if (!relocate_one(elf, &elf->sections[table->sh_info], &relocations[i]))
                return false;
    }
    return true;
}
