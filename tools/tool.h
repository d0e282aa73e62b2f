/* One run of a command: what it owns, and the way out when it cannot go on. */
#ifndef TILE_TOOLS_TOOL_H
#define TILE_TOOLS_TOOL_H

#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <tile.h>

#define TOOL_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

enum { EXIT_USAGE = 2 };

struct tool {
    const char *name;
    const char *subject; /* what is being read, to start messages with; may be NULL */
    tile_error err;      /* for calls whose status goes to tool_check */
    int status;
    struct cleanup *cleanups;
    struct used_file *used_files; /* its inputs and outputs */
    jmp_buf exit;
};

/* Runs `body`, releases all that it acquired, and returns the exit status. */
int tool_run(const char *name, void (*body)(struct tool *tool, int argc, char **argv), int argc, char **argv);

_Noreturn void tool_exit(struct tool *tool);
/* Reports an error; the run goes on, but will end with status 1. */
TOOL_PRINTF(2) void tool_complain(struct tool *tool, const char *format, ...);
TOOL_PRINTF(2) _Noreturn void tool_fail(struct tool *tool, const char *format, ...);
TOOL_PRINTF(2) _Noreturn void tool_misuse(struct tool *tool, const char *format, ...);
/* Ends the run with tool->err unless `status` is TILE_OK. */
void tool_check(struct tool *tool, tile_status status);

/* Has `release(object)` called as the run ends, latest first. */
void tool_defer(struct tool *tool, void (*release)(void *object), void *object);

/* Memory from these is zeroed, never NULL, and lasts as long as the run. */
void *tool_alloc(struct tool *tool, size_t count, size_t size);
/* Makes room for one more item after `count`, in an array that only this function has allocated. */
void *tool_grow(struct tool *tool, void *items, size_t count, size_t size);
char *tool_substring(struct tool *tool, const char *start, const char *end);
TOOL_PRINTF(2) char *tool_format(struct tool *tool, const char *format, ...);
/* An empty buffer for the library to fill. */
tile_buffer *tool_buffer(struct tool *tool);

#define TOOL_NEW(tool, type) ((type *)tool_alloc(tool, 1, sizeof(type)))
#define TOOL_PUSH(tool, items, count, item)                                                                            \
    ((items) = tool_grow(tool, (void *)(items), count, sizeof *(items)), (items)[count] = (item), (count)++)

/* Text that is gathered in memory: write to `stream`, then call memstream_text. */
struct memstream {
    FILE *stream;
    tile_buffer text;
};

struct memstream *memstream_open(struct tool *tool);
tile_buffer memstream_text(struct tool *tool, struct memstream *memstream);

#endif
