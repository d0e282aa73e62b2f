/* The rough structure of text that may not parse: indentation, strings, comments and brackets. Offsets are in bytes. */
#ifndef TILE_LANG_LINES_H
#define TILE_LANG_LINES_H

#include "lang/source.h"

/* The line that has `at`, without its indentation or its line end. */
struct span line_at(const struct source *source, uint32_t at);
uint32_t line_indentation(struct span line);
/* The nearest that is neither blank nor a comment. It has no source if there is none. */
struct span line_after(struct span line);
struct span line_before(struct span line);
bool line_starts_with(struct span line, const char *word);
/* The last character of its code, or 0. */
char line_last_character(struct span line);
/* The last of the lines after it that are indented more than `indentation`, or itself. */
struct span line_ending_block(struct span line, uint32_t indentation);

/* Past the string or the comment that starts at `at`, or else past that byte. An open string ends with its line. */
uint32_t skip_lexeme(const struct source *source, uint32_t at);
/* 1 for an opening bracket, -1 for a closing one, and otherwise 0. */
int bracket_step(char byte);

#endif
