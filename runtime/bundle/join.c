/* One bundle from several, each for its own targets. */
#include "runtime/bundle/bundle.h"

struct part {
    struct stored_section section;
    bool is_fallback; /* the sm_80 code that comes with a later target's, which may lack instances */
};

struct joining {
    const tile_buffer *bundles;
    size_t count;
    tile_buffer *output;
    struct part *parts; /* the best first, since a device takes the first that it runs */
    int part_count;
};

static int64_t merit(const struct stored_target *head)
{
    if (head->target.kind != TARGET_CPU)
        return -(int64_t)INT32_MAX + 2 * (int64_t)head->target.sm + head->target.arch_specific;
    return bundle_cpu_level(head) ? bundle_cpu_level(head) : CPU_LEVEL_COUNT;
}

static bool is_same_target(const struct stored_target *a, const struct stored_target *b)
{
    return a->target.kind == b->target.kind && merit(a) == merit(b) && strcmp(a->needs, b->needs) == 0;
}

static size_t size_of(const struct part *part)
{
    return (size_t)(part->section.whole.end - part->section.whole.next);
}

static void add_part(struct task *task, struct joining *joining, struct part part)
{
    for (struct part *old = joining->parts; old < joining->parts + joining->part_count; old++) {
        if (!is_same_target(&old->section.head, &part.section.head))
            continue;
        if (old->is_fallback && !part.is_fallback)
            *old = part;
        if (!part.is_fallback && (size_of(old) != size_of(&part) ||
                                  memcmp(old->section.whole.next, part.section.whole.next, size_of(old)) != 0))
            task_fail(task, TILE_EARG, "two of the bundles have different code for %s; give tile_emit_bundle all of it",
                      bundle_describe_target(&task->arena, &part.section.head));
        return;
    }
    ARENA_PUSH(&task->arena, joining->parts, joining->part_count, part);
    for (struct part *at = joining->parts + joining->part_count - 1;
         at > joining->parts && merit(&at[-1].section.head) < merit(&part.section.head); at--) {
        at[0] = at[-1];
        at[-1] = part;
    }
}

static void join(struct task *task, void *context)
{
    struct joining *joining = context;
    for (const tile_buffer *given = joining->bundles; given < joining->bundles + joining->count; given++) {
        struct stored_bundle bundle = bundle_open(task, &task->arena, given->data, given->size);
        if (bundle.version != BUNDLE_VERSION)
            task_fail(task, TILE_EARG, "a bundle of version %d cannot be joined; make it again", bundle.version);
        for (int i = 0; i < bundle.count; i++) {
            const struct target *target = &bundle.sections[i].head.target;
            bool follows_specific = i && bundle.sections[i - 1].head.target.arch_specific;
            add_part(task, joining, (struct part){ bundle.sections[i], follows_specific && target->sm == OLDEST_SM });
        }
    }
    struct wire joined = bundle_begin(task);
    for (const struct part *part = joining->parts; part < joining->parts + joining->part_count; part++) {
        wire_number(&joined, SECTION_TARGET);
        wire_bytes(&joined, part->section.whole.next, &(size_t){ size_of(part) });
    }
    bundle_finish(&joined, joining->output);
}

tile_status tile_bundle_join(const tile_buffer *bundles, size_t count, tile_buffer *output, tile_error *err)
{
    if (!bundles || !count || !output)
        return FAIL(err, TILE_EARG, "joining needs a bundle at least, and a place for the result");
    tile_buffer joined = { NULL, 0 };
    tile_status status = task_run(join, &(struct joining){ bundles, count, &joined, NULL, 0 }, err);
    *output = joined;
    return status;
}
