#include "tools/tool.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

struct cleanup {
    struct cleanup *next;
    void (*release)(void *object);
    void *object;
};

static void run_body(struct tool *tool, void (*body)(struct tool *, int, char **), int argc, char **argv)
{
    if (!setjmp(tool->exit))
        body(tool, argc, argv);
}

static void finish_output(struct tool *tool)
{
    if (!fflush(stdout) && !ferror(stdout))
        return;
    tool->subject = NULL;
    tool->status = EXIT_FAILURE;
    if (errno != EPIPE) /* the reader, such as head, has had enough */
        tool_complain(tool, "cannot write to standard output: %s", strerror(errno));
}

int tool_run(const char *name, void (*body)(struct tool *tool, int argc, char **argv), int argc, char **argv)
{
    struct tool tool = { .name = name };
    run_body(&tool, body, argc, argv);
    finish_output(&tool);
    while (tool.cleanups) {
        struct cleanup *cleanup = tool.cleanups;
        tool.cleanups = cleanup->next;
        cleanup->release(cleanup->object);
        free(cleanup);
    }
    return tool.status;
}

void tool_exit(struct tool *tool)
{
    longjmp(tool->exit, 1);
}

static void report(struct tool *tool, int status, const char *format, va_list arguments)
{
    fflush(stdout);
    fprintf(stderr, "%s: error: ", tool->name);
    if (tool->subject)
        fprintf(stderr, "%s: ", tool->subject);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    tool->status = status;
}

void tool_complain(struct tool *tool, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(tool, EXIT_FAILURE, format, arguments);
    va_end(arguments);
}

void tool_fail(struct tool *tool, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(tool, EXIT_FAILURE, format, arguments);
    va_end(arguments);
    tool_exit(tool);
}

void tool_misuse(struct tool *tool, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(tool, EXIT_USAGE, format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try '%s --help'.\n", tool->name);
    tool_exit(tool);
}

/* Whether the first line reads FILE:LINE:COLUMN: error: ... */
static bool starts_with_place(const char *message)
{
    const char *label = strstr(message, ": error: ");
    return label && label > message && isdigit((unsigned char)label[-1]) && label < strchrnul(message, '\n');
}

void tool_check(struct tool *tool, tile_status status)
{
    if (status == TILE_OK)
        return;
    if (!starts_with_place(tool->err.message))
        tool_fail(tool, "%s", tool->err.message);
    fflush(stdout);
    fprintf(stderr, "%s\n", tool->err.message);
    if (tool->subject)
        fprintf(stderr, "%s: note: in %s\n", tool->name, tool->subject);
    tool->status = EXIT_FAILURE;
    tool_exit(tool);
}

void tool_defer(struct tool *tool, void (*release)(void *object), void *object)
{
    struct cleanup *cleanup = malloc(sizeof *cleanup);
    if (!cleanup) {
        release(object);
        tool_fail(tool, "out of memory");
    }
    *cleanup = (struct cleanup){ tool->cleanups, release, object };
    tool->cleanups = cleanup;
}

static void *own(struct tool *tool, void *memory)
{
    if (!memory)
        tool_fail(tool, "out of memory");
    tool_defer(tool, free, memory);
    return memory;
}

void *tool_alloc(struct tool *tool, size_t count, size_t size)
{
    return own(tool, calloc(count ? count : 1, size ? size : 1));
}

void *tool_grow(struct tool *tool, void *items, size_t count, size_t size)
{
    if (count & (count - 1))
        return items;
    void *larger = tool_alloc(tool, 2 * count, size);
    return count ? memcpy(larger, items, count * size) : larger;
}

char *tool_substring(struct tool *tool, const char *start, const char *end)
{
    return own(tool, strndup(start, (size_t)(end - start)));
}

char *tool_format(struct tool *tool, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return own(tool, length < 0 ? NULL : text);
}

static void release_buffer(void *buffer)
{
    tile_buffer_free(buffer);
}

tile_buffer *tool_buffer(struct tool *tool)
{
    tile_buffer *buffer = TOOL_NEW(tool, tile_buffer);
    tool_defer(tool, release_buffer, buffer);
    return buffer;
}

static void close_memstream(void *object)
{
    struct memstream *memstream = object;
    fclose(memstream->stream);
    free(memstream->text.data);
}

struct memstream *memstream_open(struct tool *tool)
{
    struct memstream *memstream = TOOL_NEW(tool, struct memstream);
    memstream->stream = open_memstream(&memstream->text.data, &memstream->text.size);
    if (!memstream->stream)
        tool_fail(tool, "out of memory");
    tool_defer(tool, close_memstream, memstream);
    return memstream;
}

tile_buffer memstream_text(struct tool *tool, struct memstream *memstream)
{
    if (fflush(memstream->stream) || ferror(memstream->stream))
        tool_fail(tool, "out of memory");
    return memstream->text;
}
