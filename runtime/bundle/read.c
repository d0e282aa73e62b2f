#include "runtime/bundle/bundle.h"

#include <inttypes.h>

static void read_kernel(struct wire *section, int version, struct target target, tile_kernel *kernel)
{
    struct wire record = wire_read_record(section);
    wire_kernel(&record, &kernel->info);
    kernel->name = kernel->info.name;
    kernel_reflect(kernel);
    struct stored_kernel *stored = ARENA_NEW(section->arena, struct stored_kernel);
    for (int left = wire_count(section, 0); left > 0; left--) {
        record = wire_read_record(section);
        struct stored_instance instance = { .hash = hash_bytes(record.next, record.end - record.next) };
        wire_instance(&record, &instance, &kernel->info);
        if (!kernel->info.is_host)
            bundle_migrate(section->arena, version, target, &instance);
        for (int i = 0; i < instance.contract.extern_count; i++)
            module_declare_extern(kernel->module, instance.contract.externs[i]);
        ARENA_PUSH(section->arena, stored->instances, stored->count, instance);
    }
    kernel->stored = stored;
    bundle_choose_floats(kernel);
}

static const char *describe_target(struct arena *arena, struct target target)
{
    char name[TARGET_NAME_SIZE];
    target_format(target, name);
    return arena_printf(arena, "%s%s", target.kind == TARGET_EMULATOR ? "the emulator as " : "", name);
}

const char *bundle_needs(struct task *task, const tile_device *device)
{
    if (device->target.kind == TARGET_PTX)
        return "";
    const char *processor = compile_plugin(task)->processor;
    /* The emulator is for tests, so what its code calls may change. */
    return device->target.kind == TARGET_CPU ? processor
                                             : arena_printf(&task->arena, "%s %s", tile_version(), processor);
}

/* NULL if the device meets the needs. */
static const char *unmet_need(struct task *task, const tile_device *device, const char *needs)
{
    if (device->target.kind != TARGET_CPU)
        return strcmp(needs, bundle_needs(task, device)) == 0 ? NULL : "another processor or version of libtile";
    const char *lacking = compile_plugin(task)->processor_lacks(needs);
    return lacking ? arena_string(&task->arena, lacking, strcspn(lacking, " ,")) : NULL;
}

/* They follow the kernels, where a libtile that has none does not look. */
static int count_host_functions(struct wire section, int kernel_count)
{
    for (; kernel_count; kernel_count--) {
        wire_read_record(&section);
        for (int left = wire_count(&section, 0); left > 0; left--)
            wire_read_record(&section);
    }
    return section.next < section.end ? wire_count(&section, 0) : 0;
}

/* Returns NULL, or what the section is for if the module's device cannot use it. */
static const char *read_section(struct wire *section, int version, tile_module *module)
{
    struct task *task = section->task;
    struct stored_target head = { 0 };
    wire_target(section, &head);
    const char *target = describe_target(&task->arena, head.target);
    if (!target_runs_on(head.target, module->device->target))
        return target;
    const char *unmet = unmet_need(task, module->device, head.needs);
    if (unmet)
        return arena_printf(&task->arena, "%s (with %s)", target, unmet);
    module->checked = head.checked;
    module_make_kernels(module, head.kernel_count + count_host_functions(*section, head.kernel_count));
    for (int i = 0; i < module->kernel_count; i++) {
        if (i == head.kernel_count)
            wire_count(section, 0);
        module->kernels[i].info.is_host = i >= head.kernel_count;
        read_kernel(section, version, head.target, &module->kernels[i]);
    }
    return NULL;
}

void bundle_read(struct task *task, tile_module *module, const void *bytes, size_t size)
{
    struct ir_hash checksum = { 0 };
    size_t checked = size < BUNDLE_MAGIC_SIZE + sizeof checksum ? BUNDLE_MAGIC_SIZE : size - sizeof checksum;
    struct wire wire =
        wire_reader(task, &module->arena, (const char *)bytes + BUNDLE_MAGIC_SIZE, checked - BUNDLE_MAGIC_SIZE);
    memcpy(&checksum, (const char *)bytes + checked, size - checked);
    if (!hash_equal(checksum, hash_bytes(bytes, checked)))
        task_fail(task, TILE_EIO, "the bundle is damaged or cut short: its checksum is wrong");
    int64_t version = wire_number(&wire, 0);
    if (version < 1 || version > BUNDLE_VERSION)
        task_fail(task, TILE_EIO, "the bundle is of version %" PRId64 ", and this libtile reads versions 1 to %d",
                  version, BUNDLE_VERSION);

    struct text others = { .arena = &task->arena };
    while (wire.next < wire.end) {
        int64_t tag = wire_number(&wire, 0);
        struct wire section = wire_read_record(&wire);
        if (tag != SECTION_TARGET)
            continue;
        const char *other = read_section(&section, (int)version, module);
        if (!other)
            return;
        text_printf(&others, "%s%s", others.length ? " and " : "", other);
    }
    task_fail(task, TILE_EDEVICE, "the bundle has code for %s, but the device '%s' needs code for %s%s",
              others.length ? others.chars : "no target", module->device->name,
              describe_target(&task->arena, module->device->target),
              module->device->target.kind == TARGET_CPU ? "; make one with --target cpu" : "");
}
