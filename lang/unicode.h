/* UTF-8, and which characters may appear where. libc's conversions would follow the host program's locale. */
#ifndef TILE_LANG_UNICODE_H
#define TILE_LANG_UNICODE_H

#include "lang/diag.h"

static inline bool utf8_is_continuation(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

/* The length of the character at the start of terminated `text`, or 0 if it is malformed. */
int utf8_decode(const char *text, uint32_t *code);
/* Appends nothing, and returns false, for a surrogate or a code past U+10FFFF. */
bool utf8_append(struct text *text, uint32_t code);

/* Each fails at the first character that does not belong. */
void check_encoding(struct diag *diag, const struct source *source);
void check_name(struct diag *diag, struct span name);

#endif
