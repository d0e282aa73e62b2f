#include "lang/source.h"

#include "lang/unicode.h"

#include <string.h>

enum { QUOTE_BYTES = 60 };

static void copy_text(struct arena *arena, struct source *source, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1, 1);
    size_t from = length >= 3 && !memcmp(text, "\xEF\xBB\xBF", 3) ? 3 : 0;
    for (; from < length; from++) {
        char byte = text[from];
        if (byte == '\r') {
            from += from + 1 < length && text[from + 1] == '\n';
            byte = '\n';
        }
        copy[source->length++] = byte;
        source->line_count += byte == '\n';
    }
    source->text = copy;
}

struct source *source_new(struct arena *arena, const char *name, const char *text, size_t length)
{
    struct source *source = ARENA_NEW(arena, struct source);
    source->name = arena_string(arena, name, strlen(name));
    source->line_count = 1;
    copy_text(arena, source, text, length);
    uint32_t *starts = ARENA_ARRAY(arena, uint32_t, source->line_count);
    for (uint32_t at = 0, line = 1; at < source->length; at++)
        if (source->text[at] == '\n')
            starts[line++] = at + 1;
    source->line_starts = starts;
    return source;
}

int span_line(struct span span)
{
    uint32_t low = 0;
    uint32_t high = span.source->line_count;
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        if (span.source->line_starts[middle] <= span.start)
            low = middle;
        else
            high = middle;
    }
    return (int)low + 1;
}

struct span span_whole_line(struct span span)
{
    const struct source *source = span.source;
    uint32_t next = (uint32_t)span_line(span);
    uint32_t end = next < source->line_count ? source->line_starts[next] - 1 : source->length;
    return (struct span){ source, source->line_starts[next - 1], end };
}

int span_column(struct span span)
{
    int column = 1;
    for (uint32_t at = span_whole_line(span).start; at < span.start; at++)
        column += !utf8_is_continuation(span.source->text[at]);
    return column;
}

uint32_t span_offset_in(struct span span, const struct source *other)
{
    uint32_t number = (uint32_t)span_line(span), column = span.start - span_whole_line(span).start;
    if (number > other->line_count)
        return other->length;
    struct span line = span_whole_line((struct span){ other, other->line_starts[number - 1], 0 });
    return column < line.end - line.start ? line.start + column : line.end;
}

const char *span_quote(struct arena *arena, struct span span)
{
    struct text quote = { .arena = arena };
    for (uint32_t at = span.start; at < span.end; at++) {
        const char *byte = span.source->text + at;
        if (quote.length >= QUOTE_BYTES && !utf8_is_continuation(*byte)) {
            text_add(&quote, "...");
            break;
        }
        if ((unsigned char)*byte > ' ')
            text_append(&quote, byte, 1);
        else if (quote.length && quote.chars[quote.length - 1] != ' ')
            text_add(&quote, " ");
    }
    return text_string(&quote);
}
