/* Brings the code of an earlier version's bundle up to what this version promises. */
#include "runtime/bundle/bundle.h"

static bool has(const char *start, const char *end, const char *part)
{
    return memmem(start, end - start, part, strlen(part));
}

/* Version 1 released a stage that TMA fills without a proxy fence, which is a race if threads had read it. Which
 * arrivals are such releases cannot be told from the text, so all are fenced: too many cost only time. */
static void fence_releases(struct arena *arena, struct code *code)
{
    const char *line = code->bytes, *end = line + code->size;
    if (!has(line, end, ".mbarrier::complete_tx") || !(has(line, end, "ldmatrix.") || has(line, end, "ld.shared.")))
        return;
    struct text text = { .arena = arena };
    for (const char *next; line < end; line = next) {
        next = memchr(line, '\n', end - line);
        next = next ? next + 1 : end;
        if (has(line, next, "mbarrier.arrive.shared") && !has(line, next, ".file") && !has(line, next, "//"))
            text_add(&text, "\tfence.proxy.async.shared::cta;\n");
        text_append(&text, line, next - line);
    }
    code->bytes = text.chars;
    code->size = text.length;
}

void bundle_migrate(struct arena *arena, int version, struct target target, struct stored_instance *instance)
{
    if (version == 1 && target.kind == TARGET_PTX)
        fence_releases(arena, &instance->code);
}
