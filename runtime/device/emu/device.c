/* The emulator as a device. */
#include "runtime/device/cpu/object.h"
#include "runtime/device/emu/emulator.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct emu_device {
    struct device device;
    uint64_t seed;
};

struct loaded_program {
    struct emu_program program;
    struct host_code code;
};

static tile_status load(struct device *device, const struct code *code, void **program, tile_error *err)
{
    struct loaded_program *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return FAIL_NO_MEMORY(err);
    tile_status status = object_load(&loaded->code, code, NULL, 0, err);
    if (status != TILE_OK) {
        free(loaded);
        return status;
    }
    loaded->program = (struct emu_program){ .kernel = (emu_kernel *)loaded->code.entry,
                                            .plan = &code->plan,
                                            .sm = device->target.sm,
                                            .seed = ((struct emu_device *)device)->seed };
    *program = loaded;
    return TILE_OK;
}

static void unload(struct device *device, void *program)
{
    (void)device;
    struct loaded_program *loaded = program;
    object_unload(&loaded->code);
    free(loaded);
}

static tile_status launch(struct device *device, void *program, const struct launch *piece, tile_error *err)
{
    (void)device;
    return emu_run(&((struct loaded_program *)program)->program, piece->header, err);
}

static void close_device(struct device *device)
{
    free(device);
}

static tile_status read_seed(uint64_t *seed, tile_error *err)
{
    const char *text = getenv("TILE_EMU_SEED");
    *seed = 0;
    if (!text || !*text)
        return TILE_OK;
    char *end;
    errno = 0;
    *seed = strtoull(text, &end, 10);
    if (*end || errno || *text < '0' || *text > '9')
        return FAIL(err, TILE_EARG, "TILE_EMU_SEED must be a whole number below 2^64, not \"%s\"", text);
    return TILE_OK;
}

tile_status emu_device_open(struct target target, struct device **device, tile_error *err)
{
    static const struct device_ops ops = { .load = load, .unload = unload, .launch = launch, .close = close_device };
    uint64_t seed;
    TRY(read_seed(&seed, err));
    struct emu_device *emu = malloc(sizeof *emu);
    if (!emu)
        return FAIL_NO_MEMORY(err);
    *emu = (struct emu_device){ .device = { .ops = &ops, .target = target, .multiprocessors = EMULATED_SMS },
                                .seed = seed };
    (void)snprintf(emu->device.model, sizeof emu->device.model, "emulated sm_%d%s", target.sm,
                   target.arch_specific ? "a" : "");
    *device = &emu->device;
    return TILE_OK;
}
