#include "compiler/identity.h"

#include "config.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIBDEVICE_FILE "nvvm/libdevice/libdevice.10.bc"

static const char *if_readable(const char *path)
{
    return access(path, R_OK) == 0 ? path : NULL;
}

static const char *in_toolkit(struct arena *arena, const char *root)
{
    return root && *root ? if_readable(arena_printf(arena, "%s/" LIBDEVICE_FILE, root)) : NULL;
}

static const char *beside_nvcc(struct arena *arena)
{
    for (const char *folder = getenv("PATH"); folder && *folder;) {
        int length = (int)strcspn(folder, ":");
        if (folder[0] == '/' && access(arena_printf(arena, "%.*s/nvcc", length, folder), X_OK) == 0)
            return in_toolkit(arena, arena_printf(arena, "%.*s/..", length, folder));
        folder += length + (folder[length] == ':');
    }
    return NULL;
}

const char *find_libdevice(struct arena *arena)
{
    static const char *const variables[] = { "CUDA_HOME", "CUDA_PATH" };
    static const char *const roots[] = { "/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda" };
    const char *path = getenv("TILE_LIBDEVICE");
    if (path && *path)
        return if_readable(path);
    path = NULL;
    for (size_t i = 0; i < COUNT_OF(variables) && !path; i++)
        path = in_toolkit(arena, getenv(variables[i]));
    for (size_t i = 0; i < COUNT_OF(roots) && !path; i++)
        path = in_toolkit(arena, roots[i]);
    path = path ? path : beside_nvcc(arena);
    path = path ? path : in_toolkit(arena, getenv("CONDA_PREFIX"));
    const char *fallback = getenv("TILE_LIBDEVICE_FALLBACK");
    return path || !fallback ? path : if_readable(fallback);
}

static void add_file(struct text *identity, const char *path)
{
    struct stat status;
    if (path && stat(path, &status) == 0)
        text_printf(identity, "%lld@%lld.%ld;", (long long)status.st_size, (long long)status.st_mtim.tv_sec,
                    status.st_mtim.tv_nsec);
    else
        text_add(identity, "none;");
}

void compiler_identity(struct text *identity, const char *plugin_path, enum target_kind kind)
{
    text_add(identity, PACKAGE_VERSION ";");
    add_file(identity, plugin_path);
    add_file(identity, LLVM_LIBRARY);
    if (kind == TARGET_PTX)
        add_file(identity, find_libdevice(identity->arena));
}
