#include "tools/make_rule.h"

static void put_path(FILE *out, const char *before, const char *path, const char *after)
{
    fputs(before, out);
    for (; *path; path++) {
        if (strchr(" \t#:$", *path))
            fputc(*path == '$' ? '$' : '\\', out);
        fputc(*path, out);
    }
    fputs(after, out);
}

void make_rule_write(struct output_set *outputs, const char *path, struct words targets, struct words inputs)
{
    struct tool *tool = outputs->tool;
    struct memstream *memstream = memstream_open(tool);
    for (size_t i = 0; i < targets.count; i++)
        put_path(memstream->stream, "", targets.items[i], i + 1 < targets.count ? " " : ":");
    for (size_t i = 0; i < inputs.count; i++)
        put_path(memstream->stream, " ", inputs.items[i], "");
    fputc('\n', memstream->stream);
    for (size_t i = 1; i < inputs.count; i++) /* so that removing an import does not stop make */
        put_path(memstream->stream, "", inputs.items[i], ":\n");
    tile_buffer text = memstream_text(tool, memstream);
    outputs_write(outputs, path, &text, 1);
}
