/* Which files make up the compiler, found without loading any of them. Both libtile and the plugin have this. */
#ifndef TILE_COMPILER_IDENTITY_H
#define TILE_COMPILER_IDENTITY_H

#include "base/text.h"
#include "compiler/code.h"

/* The path of CUDA's math library, or NULL. If TILE_LIBDEVICE is set, only that file counts. */
const char *find_libdevice(struct arena *arena);

/* Appends, for a cache key, the builds of the plugin at `plugin_path`, of LLVM and, for PTX, of libdevice.
 * A key for host code also needs the plugin's `host`. */
void compiler_identity(struct text *identity, const char *plugin_path, enum target_kind kind);

#endif
