#include "tools/words.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

/* A quote that is never closed, as in a file's name, is an ordinary character. */
static const char *skip_quoted(const char *text)
{
    if (*text != '"' && *text != '\'')
        return text + 1;
    for (const char *at = text + 1; *at; at += at[0] == '\\' && at[1] ? 2 : 1)
        if (*at == *text)
            return at + 1;
    return text + 1;
}

const char *skip_group(const char *text)
{
    size_t depth = 0;
    do {
        if (strchr("([{", *text))
            depth++;
        else if (depth && strchr(")]}", *text))
            depth--;
        text = skip_quoted(text);
    } while (depth && *text);
    return text;
}

const char *find_outside(const char *text, const char *stops)
{
    while (*text && !strchr(stops, *text))
        text = skip_group(text);
    return text;
}

const char *skip_name(const char *text, bool dotted)
{
    if (isdigit((unsigned char)*text))
        return text;
    while (isalnum((unsigned char)*text) || *text == '_' || (unsigned char)*text >= 0x80 || (dotted && *text == '.'))
        text++;
    return text;
}

const char *trimmed(struct tool *tool, const char *start, const char *end)
{
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    return tool_substring(tool, start, end);
}

const char *inside(struct tool *tool, const char *text, char bracket)
{
    if (*text != bracket)
        return NULL;
    const char *end = skip_group(text);
    return !*end && end[-1] == (bracket == '(' ? ')' : ']') ? trimmed(tool, text + 1, end - 1) : NULL;
}

struct words split(struct tool *tool, const char *text, const char *separators)
{
    struct words words = { 0 };
    while (*text) {
        const char *end = find_outside(text, separators), *word = trimmed(tool, text, end);
        if (*word || *end)
            TOOL_PUSH(tool, words.items, words.count, word);
        text = *end ? end + 1 : end;
    }
    return words;
}

bool read_integer(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end > text && !*end && !errno;
}

bool read_real(const char *text, double *value)
{
    char *end;
    *value = strtod(text, &end);
    return end > text && !*end;
}
