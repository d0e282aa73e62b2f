#include "runtime/device/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>

enum { OLDEST_DRIVER = 12030 };

static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct cuda_driver loaded;
static tile_error problem;

/* Returns the first symbol that is missing, or NULL. */
static const char *bind_symbols(void *library)
{
#define AS_SYMBOL(name, suffix, ...) { #name suffix, offsetof(struct cuda_driver, name) },
    static const struct {
        const char *name;
        size_t offset;
    } symbols[] = { CUDA_FUNCTIONS(AS_SYMBOL) };
    const char *missing = NULL;
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *address = dlsym(library, symbols[i].name);
        memcpy((char *)&loaded + symbols[i].offset, &address, sizeof address);
        missing = missing || address ? missing : symbols[i].name;
    }
    return missing;
}

static void load_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library) {
        error_set(&problem, TILE_EDEVICE, "there is no CUDA driver: %s", dlerror());
        return;
    }
    const char *missing = bind_symbols(library);
    if (loaded.cuDriverGetVersion && loaded.cuDriverGetVersion(&loaded.version) == CUDA_SUCCESS &&
        loaded.version < OLDEST_DRIVER)
        error_set(&problem, TILE_EDEVICE,
                  "the CUDA driver is too old: it supports CUDA %d.%d, and 12.3 (driver 545) or later is needed",
                  loaded.version / 1000, loaded.version % 1000 / 10);
    else if (missing)
        error_set(&problem, TILE_EDEVICE, "the CUDA driver lacks %s; CUDA 12.3 or later is needed", missing);
    else
        cuda_status(&loaded, loaded.cuInit(0), "start the CUDA driver", &problem);
}

const struct cuda_driver *cuda_driver_open(tile_error *err)
{
    pthread_once(&once, load_driver);
    if (problem.status == TILE_OK)
        return &loaded;
    error_set(err, TILE_EDEVICE, "%s", problem.message);
    return NULL;
}

tile_status cuda_status(const struct cuda_driver *driver, CUresult result, const char *action, tile_error *err)
{
    if (result == CUDA_SUCCESS)
        return TILE_OK;
    if (result == CUDA_FOREIGN_STREAM)
        return FAIL(err, TILE_EDEVICE, "cannot %s: the stream belongs to another GPU", action);
    const char *name = NULL, *reason = NULL;
    driver->cuGetErrorName(result, &name);
    driver->cuGetErrorString(result, &reason);
    tile_status status = result == CUDA_ERROR_OUT_OF_MEMORY ? TILE_ENOMEM : TILE_EDEVICE;
    return FAIL(err, status, "cannot %s: %s (%s)", action, reason ? reason : "unknown error", name ? name : "?");
}
