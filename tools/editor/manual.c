#include "tools/editor/manual.h"

#include "base/text.h"
#include "lang/source.h"

#include <string.h>

extern const unsigned char builtins_page[];

struct row {
    const char *names, *meaning;
};

/* Without its bars, and with just the text of each link. */
static const char *read_cell(struct arena *arena, const char **at)
{
    struct text cell = { .arena = arena };
    bool in_code = false;
    for (*at += strspn(*at, "| "); **at && **at != '|'; ++*at) {
        in_code ^= **at == '`';
        if (!in_code && strncmp(*at, "](", 2) == 0)
            *at += strcspn(*at, ")") - !strchr(*at, ')');
        else if (in_code || **at != '[')
            text_append(&cell, *at += strncmp(*at, "\\|", 2) == 0, 1);
    }
    return arena_string(arena, text_string(&cell), cell.length - (cell.length > 0));
}

static struct row read_row(struct arena *arena, const char *line)
{
    struct row row = { .names = read_cell(arena, &line) };
    row.meaning = read_cell(arena, &line);
    return row;
}

static const char *key_of(struct arena *arena, const char *usage)
{
    size_t length = *usage == '@';
    while (is_word_byte(usage[length]) || usage[length] == '.')
        length++;
    const char *name = arena_string(arena, usage, length), *dot = strchr(name, '.');
    return dot && strncmp(name, "math.", strlen("math.")) != 0 ? dot : name;
}

static void add_entry(struct arena *arena, struct map *entries, struct manual_entry entry)
{
    const char *key = key_of(arena, entry.usage);
    struct manual_entry *known = map_get(entries, key);
    if (!known || (known->is_aside && !entry.is_aside))
        map_put(arena, entries, key, arena_copy(arena, &entry, 1, sizeof entry));
    else if (!entry.is_aside)
        known->meaning = arena_printf(arena, "%s\n\n`%s`: %s", known->meaning, entry.usage, entry.meaning);
}

/* Where the second column is not a meaning, the text above the table gives that. */
static void add_row(struct arena *arena, struct map *entries, struct row row, const char *column, const char *above)
{
    bool is_aside = strcmp(column, "Meaning") != 0;
    const char *meaning = is_aside ? arena_printf(arena, "%s\n%s: %s", above, column, row.meaning) : row.meaning;
    for (const char *start = row.names, *end; (start = strchr(start, '`')) && (end = strchr(++start, '`'));
         start = end + 1)
        add_entry(arena, entries,
                  (struct manual_entry){ arena_string(arena, start, (size_t)(end - start)), meaning, is_aside });
}

struct map manual_read(struct arena *arena)
{
    struct map entries = { 0 };
    struct text above = { .arena = arena };
    const char *column = NULL;
    for (const char *at = (const char *)builtins_page, *end; (end = strchr(at, '\n')); at = end + 1) {
        const char *line = arena_string(arena, at, (size_t)(end - at));
        if (*line == '|' && column)
            add_row(arena, &entries, read_row(arena, line), column, text_string(&above));
        else
            column = *line == '|' ? read_row(arena, line).meaning : NULL;
        if (*line == '#')
            above = (struct text){ .arena = arena };
        else if (*line && *line != '|')
            text_printf(&above, "%s\n", line);
    }
    return entries;
}
