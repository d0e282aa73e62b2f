/* Modules and their kernels, from source or from a bundle. */
#ifndef TILE_RUNTIME_MODULE_MODULE_H
#define TILE_RUNTIME_MODULE_MODULE_H

#include "lang/module.h"
#include "runtime/cache/instances.h"
#include "runtime/device/context.h"

struct extern_binding {
    _Atomic(tile_callback) function;
};

struct kept_def {
    struct cached_code *code;
    tile_dtype result;
    struct kept_def *next;
};

struct tile_module {
    tile_device *device;
    const struct program *program; /* NULL for a bundle */
    const struct source **sources; /* of the main file and all that it imports */
    int source_count;
    const char *const *files;
    int file_count;
    struct ir_hash source_hash; /* of the user's sources and -D, for the main file's tuning results */
    bool line_info, checked;
    tile_kernel *kernels; /* host functions too, and those of imported files */
    int kernel_count;
    struct spec_embedder embedder;
    struct map bindings; /* by the name of an extern def */

    pthread_mutex_t lock; /* for the rest, once loaded */
    struct arena arena;
    struct map values; /* what tile_module_eval has given, by expression */
    struct map kept;   /* what module_keep has given, by its text */
    struct kept_def *defs;
};

/* What a launch needs of a parameter, beside its spec_parameter. */
struct parameter {
    tile_param reflection;
    const tile_arg *fallback;                                     /* a constant default, or NULL */
    int dtype_source;                                             /* for `s: x.dtype`, one more than x's place */
    bool is_tuned;                                                /* @tune names it */
    bool takes_arrays, takes_constant_ints, takes_constant_bools; /* as they are, with no conversion */
    bool keeps_untyped, makes_untyped;                            /* a float that has no dtype; one that has */
};

struct tile_kernel {
    _Atomic(struct generation *) generation;
    tile_module *module;
    const char *name;  /* in full, so with a dot if it is an imported file's */
    bool is_reflected; /* the rest is filled in; the module's lock guards this */
    struct spec_kernel info;
    struct ir_hash source_hash; /* for tuning results */
    const char *error;          /* if its declaration is wrong; `info` then has only the name */
    struct parameter *parameters;
    _Atomic(const struct tuned_config *) configs; /* the newest */
    _Atomic double next_validation;               /* of a tuning result, as seconds_now counts */
    const tile_arg **candidates;                  /* for each of info.tunables */
    const struct stored_kernel *stored;           /* in a bundle */
    pthread_mutex_t lock;
};

/* A module for another device from the same source, which must outlive it. Freed when the task's work ends. */
tile_module *module_clone(struct task *task, const tile_module *module, tile_device *device);
/* One with nothing in scope but the builtins, freed likewise. */
const tile_module *module_empty(struct task *task, tile_device *device);
void module_make_kernels(tile_module *module, int count);
/* NULL if there is none. Its declaration may be wrong: see kernel_require. */
tile_kernel *module_kernel_named(struct task *task, tile_module *module, const char *name);
/* A constant, as long as the module lives. */
const tile_arg *module_keep(struct task *task, tile_module *module, const struct argument *value);
void module_declare_extern(tile_module *module, const char *name);

static inline bool kernel_is_listed(const tile_kernel *kernel)
{
    return !strchr(kernel->name, '.');
}

/* Fails the task unless `kernel` is usable. */
static inline void kernel_require(struct task *task, const tile_kernel *kernel)
{
    if (!kernel)
        task_fail(task, TILE_EARG, "the kernel is NULL");
    if (kernel->error)
        task_fail(task, TILE_ECOMPILE, "%s", kernel->error);
}

/* Fills in a kernel whose `info` is set, from the module's arena. */
void kernel_reflect(tile_kernel *kernel);

#endif
