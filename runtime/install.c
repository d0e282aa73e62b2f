#include "runtime/install.h"

#include "compiler/plugin.h"
#include "runtime/device/device.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_once_t paths_once = PTHREAD_ONCE_INIT;
static char library_folder[PATH_MAX], plugin_path[PATH_MAX];

static pthread_mutex_t plugin_lock = PTHREAD_MUTEX_INITIALIZER;
static const struct plugin *plugin;

/* Leaves the plain path if there is no such file, for messages. */
static bool locate(char *result, const char *folder, const char *relative)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, relative) >= (int)sizeof path)
        return false;
    if (realpath(path, result))
        return true;
    memcpy(result, path, sizeof path);
    return false;
}

static void find_paths(void)
{
    Dl_info self;
    char folder[PATH_MAX];
    if (!dladdr(library_folder, &self) || !realpath(self.dli_fname, folder))
        return;
    *strrchr(folder, '/') = '\0';
    /* The first of each pair is for a build tree. */
    if (!locate(plugin_path, folder, PLUGIN_FILE))
        locate(plugin_path, folder, PLUGIN_FOLDER "/" PLUGIN_FILE);
    if (!locate(library_folder, folder, "../" LIBRARY_LINK))
        locate(library_folder, folder, LIBRARY_FOLDER);
}

const char *install_library_folder(void)
{
    pthread_once(&paths_once, find_paths);
    return library_folder;
}

const char *install_plugin_path(void)
{
    pthread_once(&paths_once, find_paths);
    return plugin_path;
}

/* LLVM's constructors end the process if its files have left them no memory. So make a hole for them in the heap, of
 * blocks too small to be mapped singly. The one returned keeps the heap from shrinking; NULL if memory is short. */
static void *make_hole(void)
{
    enum { BLOCKS = 16, BLOCK_BYTES = 64 << 10 };
    void *blocks[BLOCKS], *highest = NULL;
    int count = 0;
    for (; count < BLOCKS && (blocks[count] = malloc(BLOCK_BYTES)); count++)
        highest = (uintptr_t)blocks[count] > (uintptr_t)highest ? blocks[count] : highest;
    highest = count == BLOCKS ? highest : NULL;
    while (count--)
        if (blocks[count] != highest)
            free(blocks[count]);
    return highest;
}

static void load_plugin(tile_error *err)
{
    void *edge = make_hole();
    if (!edge) {
        error_set(err, TILE_EIO, "this needs the compiler, which cannot be loaded: out of memory");
        return;
    }
    void *handle = dlopen(install_plugin_path(), RTLD_NOW | RTLD_LOCAL);
    plugin_entry *entry = handle ? (plugin_entry *)dlsym(handle, PLUGIN_ENTRY) : NULL;
    if (entry)
        plugin = entry();
    else
        error_set(err, TILE_EIO, "this needs the compiler, which cannot be loaded: %s", dlerror());
    free(edge);
}

const struct plugin *plugin_open(tile_error *err)
{
    pthread_mutex_lock(&plugin_lock);
    if (!plugin)
        load_plugin(err);
    const struct plugin *opened = plugin;
    pthread_mutex_unlock(&plugin_lock);
    return opened;
}
