#include "lang/lines.h"

#include <string.h>

struct span line_at(const struct source *source, uint32_t at)
{
    struct span line = span_whole_line((struct span){ source, at, at });
    line.start += (uint32_t)strspn(source->text + line.start, " \t\f");
    return line;
}

uint32_t line_indentation(struct span line)
{
    return line.start - span_whole_line(line).start;
}

static bool has_code(struct span line)
{
    return line.start < line.end && line.source->text[line.start] != '#';
}

struct span line_after(struct span line)
{
    while (line.end < line.source->length)
        if (has_code(line = line_at(line.source, line.end + 1)))
            return line;
    return (struct span){ 0 };
}

struct span line_before(struct span line)
{
    while (span_line(line) > 1)
        if (has_code(line = line_at(line.source, span_whole_line(line).start - 1)))
            return line;
    return (struct span){ 0 };
}

bool line_starts_with(struct span line, const char *word)
{
    const char *text = line.source->text + line.start;
    return strncmp(text, word, strlen(word)) == 0 && !is_word_byte(text[strlen(word)]);
}

char line_last_character(struct span line)
{
    char last = 0;
    for (uint32_t at = line.start; at < line.end; at = skip_lexeme(line.source, at))
        if (!strchr(" \t\f#", line.source->text[at]))
            last = line.source->text[at];
    return last;
}

struct span line_ending_block(struct span line, uint32_t indentation)
{
    for (struct span next; (next = line_after(line)).source && line_indentation(next) > indentation;)
        line = next;
    return line;
}

uint32_t skip_lexeme(const struct source *source, uint32_t at)
{
    const char *text = source->text, quote = text[at];
    if (quote == '#')
        return span_whole_line((struct span){ source, at, at }).end;
    if (quote != '"' && quote != '\'')
        return at + 1;
    uint32_t width = text[at + 1] == quote && text[at + 2] == quote ? 3 : 1;
    for (uint32_t end = at + width; end < source->length && (width == 3 || text[end] != '\n'); end++) {
        if (text[end] == '\\')
            end++;
        else if (strncmp(text + end, text + at, width) == 0)
            return end + width;
    }
    return span_whole_line((struct span){ source, at, at }).end;
}

int bracket_step(char byte)
{
    return (byte == '(' || byte == '[' || byte == '{') - (byte == ')' || byte == ']' || byte == '}');
}
