/* Which inputs of a kernel validation may randomize: backward slices from its branches, loop bounds and addresses. */
#ifndef TILE_RUNTIME_TUNE_INFLUENCE_H
#define TILE_RUNTIME_TUNE_INFLUENCE_H

#include "compiler/ir/ir.h"

/* What an array's contents decide. The further down, the less validation may change them. */
enum influence {
    INFLUENCE_NONE,
    INFLUENCE_BRANCH,
    INFLUENCE_TRIP_COUNT, /* the trips of a for loop */
    INFLUENCE_SAFETY,     /* whether the kernel ends, stays within its arrays, or writes an element twice */
};

struct input_influence {
    enum influence *slots; /* for the first slot of each array or list */
    bool is_unsafe;        /* it has an unchecked access or an assumption */
    bool needs_host;       /* it calls the host, or may wait for something that none of its blocks writes */
};

/* From the kernel's arena. */
struct input_influence influence_analyze(const struct ir_kernel *kernel);

#endif
