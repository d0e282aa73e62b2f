/* What it is safe to do with a kernel that is only being tried. */
#ifndef TILE_RUNTIME_STEERING_H
#define TILE_RUNTIME_STEERING_H

#include "compiler/ir/ir.h"

struct steering {
    /* For the first slot of each array or list: whether its contents steer a branch, a loop, a store's index or an
     * unchecked access. Other contents can be anything, and the kernel still ends and stays within its arrays. */
    bool *slots;
    bool trusts;     /* it has an unchecked access or an assumption */
    bool needs_host; /* it calls the host, or may wait for something that none of its blocks writes */
};

/* From the kernel's arena. */
struct steering steering_find(const struct ir_kernel *kernel);

#endif
