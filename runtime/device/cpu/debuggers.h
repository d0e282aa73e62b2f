/* Tells debuggers and profilers the names and source lines of linked code. */
#ifndef TILE_RUNTIME_DEVICE_CPU_DEBUGGERS_H
#define TILE_RUNTIME_DEVICE_CPU_DEBUGGERS_H

#include "runtime/device/cpu/elf.h"
#include "runtime/device/cpu/pages.h"
#include "runtime/error.h"

/* A copy of an object. It starts as the jit_code_entry of GDB's JIT interface, which LLDB reads too. */
struct symbol_file {
    struct symbol_file *next, *previous;
    unsigned char *bytes;
    uint64_t size;
};

/* NULL if there is no memory. */
struct symbol_file *symbol_file_new(const void *bytes, size_t size);
/* Once its sections have their addresses. */
void show_to_gdb(struct symbol_file *file);
/* Withdraws it first, if it was shown. Does nothing to NULL. */
void symbol_file_free(struct symbol_file *file);

/* perf knows code by the file that it is mapped from. So under perf, or with TILE_PERF_DIR, this writes an executable
 * with the object's symbols and lines, and maps that over the sealed pages. */
tile_status show_to_perf(const struct elf *elf, const char *name, struct pages *pages, tile_error *err);

#endif
