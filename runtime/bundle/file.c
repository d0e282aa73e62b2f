/* The outer layers of a bundle, which need no device: its checksum, its sections, and the kernels in each. */
#include "runtime/bundle/bundle.h"

#include <inttypes.h>

struct wire bundle_begin(struct task *task)
{
    struct wire bundle = wire_writer(task);
    text_add(bundle.out, BUNDLE_MAGIC);
    wire_number(&bundle, BUNDLE_VERSION);
    return bundle;
}

void bundle_finish(struct wire *bundle, tile_buffer *output)
{
    struct ir_hash checksum = hash_bytes(bundle->out->chars, bundle->out->length);
    text_append(bundle->out, (const char *)&checksum, sizeof checksum);
    task_output(bundle->task, bundle->out->chars, bundle->out->length, output);
}

struct stored_bundle bundle_open(struct task *task, struct arena *arena, const void *bytes, size_t size)
{
    if (!bytes || !is_bundle(bytes, size))
        task_fail(task, TILE_EIO, "this is not a bundle; make one with tilec --emit bundle");
    struct ir_hash checksum = { 0 };
    size_t checked = size < BUNDLE_MAGIC_SIZE + sizeof checksum ? BUNDLE_MAGIC_SIZE : size - sizeof checksum;
    struct wire wire = wire_reader(task, arena, (const char *)bytes + BUNDLE_MAGIC_SIZE, checked - BUNDLE_MAGIC_SIZE);
    memcpy(&checksum, (const char *)bytes + checked, size - checked);
    if (!hash_equal(checksum, hash_bytes(bytes, checked)))
        task_fail(task, TILE_EIO, "the bundle is damaged or cut short: its checksum is wrong");
    int64_t version = wire_number(&wire, 0);
    if (version < 1 || version > BUNDLE_VERSION)
        task_fail(task, TILE_EIO, "the bundle is of version %" PRId64 ", and this libtile reads versions 1 to %d",
                  version, BUNDLE_VERSION);
    struct stored_bundle bundle = { .version = (int)version };
    while (wire.next < wire.end) {
        int64_t tag = wire_number(&wire, 0);
        struct stored_section section = { .whole = wire_read_record(&wire) };
        if (tag != SECTION_TARGET)
            continue;
        section.kernels = section.whole;
        wire_target(&section.kernels, &section.head);
        ARENA_PUSH(&task->arena, bundle.sections, bundle.count, section);
    }
    return bundle;
}

enum cpu_level bundle_cpu_level(const struct stored_target *head)
{
    const char *features = strrchr(head->needs, ' ');
    for (enum cpu_level level = CPU_SSE2; features && level < CPU_LEVEL_COUNT; level++)
        if (head->target.kind == TARGET_CPU && strcmp(features + 1, cpu_levels[level].features) == 0)
            return level;
    return CPU_NATIVE;
}

const char *bundle_describe_target(struct arena *arena, const struct stored_target *head)
{
    char name[TARGET_NAME_SIZE];
    target_format(head->target, name);
    if (bundle_cpu_level(head))
        return arena_printf(arena, "%s (%s)", name, cpu_levels[bundle_cpu_level(head)].name);
    return arena_printf(arena, "%s%s", head->target.kind == TARGET_EMULATOR ? "the emulator as " : "", name);
}

/* Host functions follow the kernels, where a libtile that has none does not look. */
int bundle_count_kernels(const struct stored_section *section)
{
    struct wire wire = section->kernels;
    for (int i = 0; i < section->head.kernel_count; i++) {
        wire_read_record(&wire);
        for (int left = wire_count(&wire, 0); left > 0; left--)
            wire_read_record(&wire);
    }
    return section->head.kernel_count + (wire.next < wire.end ? wire_count(&wire, 0) : 0);
}

struct stored_kernel *bundle_next_kernel(struct stored_section *section, int index, struct spec_kernel *info)
{
    struct wire *wire = &section->kernels;
    if (index == section->head.kernel_count)
        wire_count(wire, 0);
    info->is_host = index >= section->head.kernel_count;
    struct stored_kernel *stored = ARENA_NEW(wire->arena, struct stored_kernel);
    struct wire record = wire_read_record(wire);
    wire_kernel(&record, info);
    stored->configs = wire_tuning(&record, info, NULL);
    for (int left = wire_count(wire, 0); left > 0; left--) {
        record = wire_read_record(wire);
        struct stored_instance instance = { .hash = hash_bytes(record.next, record.end - record.next) };
        wire_instance(&record, &instance, info);
        ARENA_PUSH(wire->arena, stored->instances, stored->count, instance);
    }
    return stored;
}
