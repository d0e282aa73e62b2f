#include "runtime/install.h"

#include "compiler/plugin.h"
#include "runtime/device.h"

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

static void load_plugin(tile_error *err)
{
    void *handle = dlopen(install_plugin_path(), RTLD_NOW | RTLD_LOCAL);
    plugin_entry *entry = handle ? (plugin_entry *)dlsym(handle, PLUGIN_ENTRY) : NULL;
    if (entry)
        plugin = entry();
    else
        error_set(err, TILE_EIO, "this needs the compiler, which cannot be loaded: %s", dlerror());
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
