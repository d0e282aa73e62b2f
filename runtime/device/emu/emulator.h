/* Runs emulated GPU code: see docs/emulator.md. */
#ifndef TILE_RUNTIME_DEVICE_EMU_EMULATOR_H
#define TILE_RUNTIME_DEVICE_EMU_EMULATOR_H

#include "compiler/gpu/hw/emulator_abi.h"
#include "runtime/device/device.h"

enum { EMULATED_SMS = 3 }; /* few, so that small grids take several waves */

struct emu_program {
    emu_kernel *kernel;
    const struct launch_plan *plan;
    int sm;
    uint64_t seed; /* decides the order of warps and lanes */
};

/* Runs one piece of a grid to its end or first fault, on the calling thread. Sets the header's workspace. */
tile_status emu_run(const struct emu_program *program, struct launch_header *header, tile_error *err);

#endif
