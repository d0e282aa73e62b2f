#include "runtime/device/target.h"

#include <stdio.h>

void target_format(struct target target, char name[TARGET_NAME_SIZE])
{
    if (target.kind == TARGET_CPU)
        snprintf(name, TARGET_NAME_SIZE, "cpu");
    else
        snprintf(name, TARGET_NAME_SIZE, "sm_%d%s", target.sm, target.arch_specific ? "a" : "");
}

tile_status target_parse(const char *name, struct target *target, tile_error *err)
{
    *target = (struct target){ .kind = TARGET_CPU };
    if (strcmp(name, "cpu") == 0)
        return TILE_OK;
    for (int i = 0; architectures[i / 2].sm; i++) {
        const struct architecture *row = &architectures[i / 2];
        char spelling[TARGET_NAME_SIZE];
        *target = (struct target){ TARGET_PTX, row->sm, .arch_specific = i % 2 && row->specific_ptx_version };
        target_format(*target, spelling);
        if (strcmp(name, spelling) == 0)
            return TILE_OK;
    }
    return FAIL(err, TILE_EARG,
                "unknown target '%s'; the targets are cpu, sm_80, sm_86, sm_87, sm_88, sm_89, and with or without a "
                "final 'a', sm_90, sm_100, sm_101, sm_103, sm_110, sm_120 and sm_121",
                name);
}
