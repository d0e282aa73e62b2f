/* Strings that grow in an arena. */
#ifndef TILE_BASE_TEXT_H
#define TILE_BASE_TEXT_H

#include "base/arena.h"

#include <stdarg.h>

#define PRINTF_LIKE(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))

/* Start with `{ .arena = arena }`. */
struct text {
    struct arena *arena;
    char *chars;
    size_t length, capacity;
};

void text_append(struct text *text, const char *chars, size_t length);
void text_add(struct text *text, const char *string);
PRINTF_LIKE(2, 3) void text_printf(struct text *text, const char *format, ...);
PRINTF_LIKE(2, 0) void text_vprintf(struct text *text, const char *format, va_list arguments);
/* Terminated, and "" while nothing has been added. */
const char *text_string(const struct text *text);

PRINTF_LIKE(2, 3) const char *arena_printf(struct arena *arena, const char *format, ...);

#endif
