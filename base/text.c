#include "base/text.h"

#include <stdio.h>
#include <string.h>

/* Where `more` characters and a terminator can be written. */
static char *reserve(struct text *text, size_t more)
{
    size_t needed = text->length + more + 1;
    if (needed > text->capacity) {
        size_t capacity = needed > 2 * text->capacity ? needed : 2 * text->capacity;
        char *chars = arena_alloc(text->arena, capacity, 1);
        if (text->chars)
            memcpy(chars, text->chars, text->length);
        text->chars = chars;
        text->capacity = capacity;
    }
    return text->chars + text->length;
}

void text_append(struct text *text, const char *chars, size_t length)
{
    char *end = reserve(text, length);
    if (length)
        memcpy(end, chars, length);
    end[length] = '\0';
    text->length += length;
}

void text_add(struct text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

void text_vprintf(struct text *text, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (length < 0)
        arena_unwind(text->arena, UNWIND_NO_MEMORY);
    vsnprintf(reserve(text, (size_t)length), (size_t)length + 1, format, arguments);
    text->length += (size_t)length;
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

const char *text_string(const struct text *text)
{
    return text->chars ? text->chars : "";
}

const char *arena_printf(struct arena *arena, const char *format, ...)
{
    struct text text = { .arena = arena };
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    return text_string(&text);
}
