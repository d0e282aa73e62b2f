/* Targets by name. */
#ifndef TILE_RUNTIME_DEVICE_TARGET_H
#define TILE_RUNTIME_DEVICE_TARGET_H

#include "compiler/code.h"
#include "runtime/error.h"

enum { TARGET_NAME_SIZE = 16, OLDEST_SM = 80, HOPPER_SM = 90 };

/* A GPU's name gives TARGET_PTX. */
tile_status target_parse(const char *name, struct target *target, tile_error *err);
void target_format(struct target target, char name[TARGET_NAME_SIZE]);
/* Whether a GPU whose best target is `best` runs code for `target`. */
static inline bool target_runs_on(struct target target, struct target best)
{
    return target.kind == best.kind && (target.arch_specific ? target.sm == best.sm : target.sm <= best.sm);
}

#endif
