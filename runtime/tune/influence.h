/* What it is safe to do with a kernel that is only being tried. */
#ifndef TILE_RUNTIME_TUNE_INFLUENCE_H
#define TILE_RUNTIME_TUNE_INFLUENCE_H

#include "compiler/ir/ir.h"

/* What an array's contents decide. The further down, the less a trial may change them. */
enum influence {
    STEERS_NOTHING,
    STEERS_BRANCH,
    STEERS_COUNT,  /* the trips of a for loop */
    STEERS_SAFETY, /* whether the kernel ends, stays within its arrays, or writes an element twice */
};

struct steering {
    enum influence *slots; /* for the first slot of each array or list */
    bool trusts;           /* it has an unchecked access or an assumption */
    bool needs_host;       /* it calls the host, or may wait for something that none of its blocks writes */
};

/* From the kernel's arena. */
struct steering steering_find(const struct ir_kernel *kernel);

#endif
