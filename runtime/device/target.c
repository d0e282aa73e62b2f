#include "runtime/device/target.h"

#include <stdio.h>

void target_spell(struct target target, char name[TARGET_NAME_SIZE])
{
    if (target.kind == TARGET_CPU)
        snprintf(name, TARGET_NAME_SIZE, "cpu");
    else
        snprintf(name, TARGET_NAME_SIZE, "sm_%d%s", target.sm, target.arch_specific ? "a" : "");
}

tile_status target_parse(const char *name, struct target *target, tile_error *err)
{
    static const int architectures[] = { 0, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121 };
    for (size_t i = 0; i < 2 * COUNT_OF(architectures); i++) {
        int sm = architectures[i / 2];
        char spelling[TARGET_NAME_SIZE];
        *target = (struct target){ sm ? TARGET_PTX : TARGET_CPU, sm, .arch_specific = i % 2 && sm >= HOPPER_SM };
        target_spell(*target, spelling);
        if (strcmp(name, spelling) == 0)
            return TILE_OK;
    }
    return FAIL(err, TILE_EARG,
                "unknown target '%s'; the targets are cpu, sm_80, sm_86, sm_87, sm_88, sm_89, and with or without a "
                "final 'a', sm_90, sm_100, sm_101, sm_103, sm_110, sm_120 and sm_121",
                name);
}
