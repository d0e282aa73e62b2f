#include "tools/instances.h"

#include "tools/values.h"

#include <search.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

void instances_add(struct tool *tool, struct instances *instances, tile_module *module, const char *kernel,
                   struct words assignments)
{
    tile_instance instance = { 0 };
    tool_check(tool, tile_module_kernel(module, kernel, &instance.kernel, &tool->err));
    struct arguments arguments = { .scope = { tool, module, 0 }, .kernel = instance.kernel, .abstract = true };
    arguments_read(&arguments, assignments);
    instance.args = arguments_for_launch(&arguments);
    instance.nargs = arguments.count;
    TOOL_PUSH(tool, instances->items, instances->count, instance);
}

/* A word with no NAME= before it goes on the last value, as in f=lambda x: x + 1. */
static struct words split_assignments(struct tool *tool, const char *text)
{
    struct words words = { 0 };
    for (const char *start = text, *at = text; *start; at = *at ? skip_group(at) : at) {
        at = find_outside(at, " \t");
        const char *name_end = *at ? skip_name(at + 1, false) : at;
        if (!*at || (name_end > at + 1 && name_end[0] == '=' && name_end[1] != '=')) {
            const char *word = trimmed(tool, start, at);
            if (*word)
                TOOL_PUSH(tool, words.items, words.count, word);
            start = at;
        }
    }
    return words;
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void keep_line(void *line)
{
    (void)line;
}

static void forget_lines(void *tree)
{
    tdestroy(*(void **)tree, keep_line);
}

void instances_read(struct tool *tool, struct instances *instances, tile_module *module, tile_buffer text,
                    const char *path)
{
    if (memchr(text.data, 0, text.size))
        tool_fail(tool, "%s is not UTF-8 text; if it is UTF-16, save it again as UTF-8", path);
    const char *at = text.data;
    if (strncmp(at, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        at += strlen(BYTE_ORDER_MARK);
    void **seen = TOOL_NEW(tool, void *); /* every process of a recorded run repeats the same lines */
    tool_defer(tool, forget_lines, seen);
    for (size_t number = 1; *at; number++) {
        const char *end = at + strcspn(at, "\r\n"), *line = tool_substring(tool, at, end);
        at = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        line = trimmed(tool, line, find_outside(line, "#"));
        if (!*line || tfind(line, seen, compare_lines))
            continue;
        if (!tsearch(line, seen, compare_lines))
            tool_fail(tool, "out of memory");
        tool->subject = tool_format(tool, "%s:%zu", path, number);
        const char *rest = line + strcspn(line, " \t");
        instances_add(tool, instances, module, tool_substring(tool, line, rest), split_assignments(tool, rest));
    }
    tool->subject = NULL;
}
