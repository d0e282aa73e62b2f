/* Bundles: instances compiled ahead of time. docs/bundles.md has the format. */
#ifndef TILE_RUNTIME_BUNDLE_BUNDLE_H
#define TILE_RUNTIME_BUNDLE_BUNDLE_H

#include "runtime/module/compile.h"

#define BUNDLE_MAGIC "\x89TILEB\r\n"

enum { BUNDLE_MAGIC_SIZE = sizeof BUNDLE_MAGIC - 1, BUNDLE_VERSION = 2, SECTION_TARGET = 1 };

static inline bool is_bundle(const void *bytes, size_t size)
{
    return size >= BUNDLE_MAGIC_SIZE && memcmp(bytes, BUNDLE_MAGIC, BUNDLE_MAGIC_SIZE) == 0;
}

/* The start of a SECTION_TARGET. */
struct stored_target {
    struct target target;
    const char *needs; /* as bundle_needs */
    bool checked;
    int kernel_count;
};

struct stored_default {
    bool present;
    struct fallback fallback; /* given this instance's earlier arguments */
};

struct stored_instance {
    struct signature signature;
    uint64_t hints;
    struct stored_default *defaults; /* for each parameter */
    struct contract contract;
    struct report_table reports;
    struct code code;
    struct ir_hash hash; /* of its record, once read */
};

struct stored_kernel {
    int count;
    struct stored_instance *instances;
};

/* The records, in either direction. */
void wire_target(struct wire *wire, struct stored_target *target);
void wire_kernel(struct wire *wire, struct spec_kernel *kernel);
void wire_instance(struct wire *wire, struct stored_instance *instance, int parameter_count);

/* What code for the device asks of a machine, beyond its target. */
const char *bundle_needs(struct task *task, const tile_device *device);
/* Fills in an empty module. */
void bundle_read(struct task *task, tile_module *module, const void *bytes, size_t size);

/* Has a stored kernel take floats as its instances do: untyped, as float32, or each as it comes. */
void bundle_choose_floats(tile_kernel *kernel);
/* For an instance that was read from a bundle of that version. */
void bundle_migrate(struct arena *arena, int version, struct target target, struct stored_instance *instance);

/* What stands in for spec_evaluate, compile_default and compile_instance. */
struct argument bundle_evaluate(struct task *task, const tile_module *module, const char *expression);
struct fallback bundle_default(struct task *task, const tile_kernel *kernel, const struct signature *earlier);
struct instance bundle_instance(struct task *task, const tile_kernel *kernel, const struct signature *signature,
                                uint64_t hints);

#endif
