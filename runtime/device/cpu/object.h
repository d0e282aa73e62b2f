/* Links the ELF objects that the code generators make into this process. It needs no LLVM, so neither does a bundle. */
#ifndef TILE_RUNTIME_DEVICE_CPU_OBJECT_H
#define TILE_RUNTIME_DEVICE_CPU_OBJECT_H

#include "compiler/code.h"
#include "runtime/error.h"

typedef void host_function(void);

struct host_symbol {
    const char *name;
    host_function *address;
};

/* A host object, linked and ready to run. */
struct host_code {
    host_function *entry;
    struct pages *pages;
    struct symbol_file *symbol_file;
};

/* Binds the math library, the compiler's helpers and `symbols`. Keeps no pointer into `code`.
 * On failure nothing is left to unload. Any thread may call either at any time. */
tile_status object_load(struct host_code *loaded, const struct code *code, const struct host_symbol *symbols,
                        size_t count, tile_error *err);
void object_unload(struct host_code *loaded);

#endif
