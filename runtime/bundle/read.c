/* Loading a bundle: the first of its sections that the device runs. */
#include "runtime/bundle/bundle.h"
#include "runtime/device/cpu/processor.h"

const char *bundle_needs(struct task *task, const tile_device *device, enum cpu_level level)
{
    if (device->target.kind == TARGET_PTX)
        return "";
    if (level)
        return arena_printf(&task->arena, "x86_64 %s %s", cpu_levels[level].model, cpu_levels[level].features);
    const char *processor = compile_plugin(task)->processor;
    /* The emulator is for tests, so what its code calls may change. */
    return device->target.kind == TARGET_CPU ? processor
                                             : arena_printf(&task->arena, "%s %s", tile_version(), processor);
}

/* NULL if the device meets the needs. */
static const char *unmet_need(struct task *task, const tile_device *device, const char *needs)
{
#if defined(__x86_64__)
    if (device->target.kind == TARGET_CPU) {
        const char *lacking = processor_lacks(needs);
        return lacking ? arena_string(&task->arena, lacking, strcspn(lacking, " ,")) : NULL;
    }
#endif
    bool is_met = strcmp(needs, bundle_needs(task, device, CPU_NATIVE)) == 0;
    return is_met ? NULL : "another processor or version of libtile";
}

/* Code above TILE_MAX_ISA is used only if there is no other. */
static struct stored_section *choose_section(struct task *task, const struct stored_bundle *bundle,
                                             const tile_device *device)
{
    enum cpu_level limit = device->target.kind == TARGET_CPU ? compile_cpu_limit(task) : CPU_NATIVE;
    struct stored_section *chosen = NULL;
    struct text others = { .arena = &task->arena };
    for (struct stored_section *section = bundle->sections; section < bundle->sections + bundle->count; section++) {
        bool is_kind = target_runs_on(section->head.target, device->target);
        const char *unmet = is_kind ? unmet_need(task, device, section->head.needs) : NULL;
        if (is_kind && !unmet) {
            chosen = section;
            if (!limit || bundle_cpu_level(&section->head) <= limit)
                break;
        }
        text_printf(&others, "%s%s", others.length ? " and " : "",
                    bundle_describe_target(&task->arena, &section->head));
        if (unmet)
            text_printf(&others, " (with %s)", unmet);
    }
    if (!chosen)
        task_fail(
            task, TILE_EDEVICE, "the bundle has code for %s, but the device '%s' needs code for %s%s",
            others.length ? others.chars : "no target", device->name,
            bundle_describe_target(&task->arena, &(struct stored_target){ .target = device->target, .needs = "" }),
            device->target.kind == TARGET_CPU ? "; make one with --target cpu" : "");
    return chosen;
}

void bundle_read(struct task *task, tile_module *module, const void *bytes, size_t size)
{
    struct stored_bundle bundle = bundle_open(task, &module->arena, bytes, size);
    struct stored_section *section = choose_section(task, &bundle, module->device);
    module->checked = section->head.checked;
    module_make_kernels(module, bundle_count_kernels(section));
    for (int at = 0; at < module->kernel_count; at++) {
        tile_kernel *kernel = &module->kernels[at];
        struct stored_kernel *stored = bundle_next_kernel(section, at, &kernel->info);
        kernel->name = kernel->info.name;
        kernel_reflect(kernel);
        for (struct stored_instance *instance = stored->instances; instance < stored->instances + stored->count;
             instance++) {
            if (!kernel->info.is_host)
                bundle_migrate(&module->arena, bundle.version, section->head.target, instance);
            for (int i = 0; i < instance->contract.extern_count; i++)
                module_declare_extern(module, instance->contract.externs[i]);
        }
        kernel->stored = stored;
        kernel->configs = stored->configs;
        bundle_choose_floats(kernel);
    }
}
