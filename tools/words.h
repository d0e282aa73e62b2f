/* Cutting up command-line text, with brackets and quotes kept whole. */
#ifndef TILE_TOOLS_WORDS_H
#define TILE_TOOLS_WORDS_H

#include "tools/tool.h"

struct words {
    const char **items;
    size_t count;
};

/* Past the bracketed or quoted group that starts at `text`; past one character if none does. */
const char *skip_group(const char *text);
/* The first of `stops` outside any group, or the end. */
const char *find_outside(const char *text, const char *stops);
/* Past a name such as `a.b_2`; `text` itself if none starts there. */
const char *skip_name(const char *text, bool dotted);

/* Without blanks at either end. */
const char *trimmed(struct tool *tool, const char *start, const char *end);
/* What the brackets hold, if all of `text` is one group opened by `bracket`; else NULL. */
const char *inside(struct tool *tool, const char *text, char bracket);
/* The trimmed parts between separators outside groups. Blank text has none, and a last blank part is dropped. */
struct words split(struct tool *tool, const char *text, const char *separators);

/* Whether all of `text` is a decimal integer that fits. */
bool read_integer(const char *text, int64_t *value);
/* Whether all of `text` is a number for strtod. */
bool read_real(const char *text, double *value);

#endif
