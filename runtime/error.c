#include "runtime/error.h"

#include <stdio.h>

void error_vset(tile_error *err, tile_status status, const char *format, va_list arguments)
{
    if (!err)
        return;
    int length = vsnprintf(err->message, sizeof err->message, format, arguments);
    err->status = status;
    if (length < (int)sizeof err->message)
        return;
    char *cut = err->message + sizeof err->message - sizeof "...";
    while (cut > err->message && (*cut & 0xC0) == 0x80)
        cut--;
    memcpy(cut, "...", sizeof "...");
}

void error_set(tile_error *err, tile_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_vset(err, status, format, arguments);
    va_end(arguments);
}
