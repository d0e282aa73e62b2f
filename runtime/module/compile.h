/* From a signature to loaded code, by way of the specializer, both caches and the code generators. */
#ifndef TILE_RUNTIME_MODULE_COMPILE_H
#define TILE_RUNTIME_MODULE_COMPILE_H

#include "compiler/job.h"
#include "runtime/module/module.h"

struct spec_context compile_context(struct task *task, const tile_module *module);
void compile_check(struct task *task, const struct spec_context *context, enum spec_status status);
/* Runs `work` with diagnostics in `arena`, and returns the one that ended it, or NULL. */
const char *compile_diagnose(struct task *task, struct arena *arena,
                             void (*work)(struct diag *diag, struct task *task, void *context), void *context);

/* A default that depends on earlier arguments. */
struct fallback {
    struct argument value;
    const struct host_expr *expr; /* NULL if their types and Constants settle it */
};

/* The default of the parameter after `earlier`. */
struct fallback compile_default(struct task *task, const tile_kernel *kernel, const struct signature *earlier);

/* A host function for one set of types and Constants, as it is compiled and stored. */
struct host_source {
    const struct host_expr *expr;
    int action_count;
    const struct spec_action *actions;
};

struct host_source compile_host_source(struct task *task, const tile_kernel *function,
                                       const struct signature *signature);

struct specialization {
    const tile_module *module;
    struct target target; /* it starts as the device's */
    const char *name;
    const char *constants; /* for messages, as "N=4, mode=Mode.FAST"; or NULL */
    struct spec_instance result;
    const struct job_function *function; /* for a def */
    double started;
};

typedef enum spec_status specializer(struct spec_context *context, const struct spec_request *request,
                                     struct spec_instance *result);

/* With spec_kernel or spec_function. */
struct specialization compile_specialize(struct task *task, const tile_kernel *kernel,
                                         const struct signature *signature, uint64_t hints, specializer *specialize);
/* Completes `job` for the specialization, and runs it. */
void compile_generate(struct task *task, const struct specialization *specialization, struct job *job);
/* From either cache if it is there. Held until the task's work ends. `label` is for the disk cache's listing. */
struct cached_code *compile_code(struct task *task, const struct specialization *specialization, const char *label);
struct instance compile_instance(struct task *task, const tile_kernel *kernel, const struct signature *signature,
                                 uint64_t hints);
/* The same for a bundle, which serves GPUs with more or less shared memory than the device has, and other CPUs. */
struct instance compile_instance_for(struct task *task, const tile_kernel *kernel, const struct signature *signature,
                                     uint64_t hints, struct target target);

/* As cpu_level_limit, but it fails the task if that is no level. */
enum cpu_level compile_cpu_limit(struct task *task);
const struct plugin *compile_plugin(struct task *task);

#endif
