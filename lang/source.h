/* The text of a file, and places in it. */
#ifndef TILE_LANG_SOURCE_H
#define TILE_LANG_SOURCE_H

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

enum { SOURCE_MAX_BYTES = 16 * 1024 * 1024 };

struct source {
    const char *name; /* as messages show it: a path, or a label such as "<string>" */
    const char *text; /* terminated; no byte-order mark, and every line end is "\n" */
    uint32_t length;
    const uint32_t *line_starts;
    uint32_t line_count;
    bool in_library; /* part of the standard library, so not something that the user wrote */
};

/* The bytes [start, end) of a source. A zeroed span is no place at all. */
struct span {
    const struct source *source;
    uint32_t start, end;
};

/* Copies `name` and `text`, which is at most SOURCE_MAX_BYTES long. */
struct source *source_new(struct arena *arena, const char *name, const char *text, size_t length);

/* Both count from 1, and columns count characters. The line takes logarithmic time; the column walks the line. */
int span_line(struct span span);
int span_column(struct span span);
/* The whole line on which `span` starts, without its line end. */
struct span span_whole_line(struct span span);
/* The same line and byte of it in another text, or the nearest that there is. */
uint32_t span_offset_in(struct span span, const struct source *other);
/* What the user wrote there, for quoting in a message: on one line, and abridged when long. */
const char *span_quote(struct arena *arena, struct span span);

/* Any byte of a name, or of a number. */
static inline bool is_word_byte(char byte)
{
    return (unsigned char)byte >= 0x80 || byte == '_' || (byte >= '0' && byte <= '9') ||
           ((byte | ' ') >= 'a' && (byte | ' ') <= 'z');
}

static inline struct span span_join(struct span first, struct span last)
{
    return (struct span){ first.source, first.start, last.end };
}

#endif
