/* What a bundle holds, for people. */
#include "runtime/bundle/bundle.h"
#include "runtime/module/value.h"
#include "runtime/stack.h"

struct listing {
    const void *data;
    size_t size;
    tile_buffer *output;
};

static void list_tuning(struct text *text, const struct spec_kernel *info, const struct tuned_config *config)
{
    text_printf(text, "    tuned: %s:", config->tuning_key);
    for (int i = 0; i < info->tunable_count; i++)
        if (config->choices[i] != NO_CHOICE)
            text_printf(text, " %s=%s", info->tunables[i].name,
                        format_argument(text->arena, &info->tunables[i].candidates[config->choices[i]]));
    text_add(text, "\n");
}

static void list_kernel(struct text *text, const struct spec_kernel *info, const struct stored_kernel *stored)
{
    text_printf(text, "  %s %s(", info->is_host ? "host def" : "kernel", info->name);
    for (const struct spec_parameter *p = info->parameters; p < info->parameters + info->parameter_count; p++)
        text_printf(text, "%s%s%s%s", p > info->parameters ? ", " : "", p->name, *p->annotation ? ": " : "",
                    p->annotation);
    text_add(text, ")\n");
    for (const struct stored_instance *one = stored->instances; one < stored->instances + stored->count; one++) {
        text_printf(text, "    %s",
                    info->is_host ? format_types(text->arena, info, &one->signature)
                                  : format_instance(text->arena, info, &one->signature, one->hints));
        if (one->code.plan.shared_bytes)
            text_printf(text, "  # %d KiB of shared memory", (one->code.plan.shared_bytes - 1) / 1024 + 1);
        text_add(text, "\n");
    }
    for (const struct tuned_config *config = stored->configs; config; config = config->earlier)
        list_tuning(text, info, config);
}

static void list(struct task *task, void *context)
{
    const struct listing *listing = context;
    struct stored_bundle bundle = bundle_open(task, &task->arena, listing->data, listing->size);
    struct text text = { .arena = &task->arena };
    text_printf(&text, "bundle of version %d\n", bundle.version);
    for (struct stored_section *section = bundle.sections; section < bundle.sections + bundle.count; section++) {
        const struct stored_target *head = &section->head;
        text_printf(&text, "target %s%s", bundle_describe_target(&task->arena, head), head->checked ? ", checked" : "");
        const char *features = strrchr(head->needs, ' ');
        if (head->target.kind == TARGET_CPU && !bundle_cpu_level(head) && features)
            text_printf(&text, ", made for %.*s", (int)(features - head->needs), head->needs);
        text_add(&text, "\n");
        for (int i = 0, count = bundle_count_kernels(section); i < count; i++) {
            struct spec_kernel info = { 0 };
            const struct stored_kernel *stored = bundle_next_kernel(section, i, &info);
            list_kernel(&text, &info, stored);
        }
    }
    task_output(task, text.chars, text.length, listing->output);
}

tile_status tile_bundle_list(const void *data, size_t size, tile_buffer *listing, tile_error *err)
{
    if (!listing)
        return FAIL(err, TILE_EARG, "there is nowhere to put the listing");
    *listing = (tile_buffer){ NULL, 0 };
    return stack_run_task(list, &(struct listing){ data, size, listing }, err);
}
