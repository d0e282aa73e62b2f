#include "tools/editor/protocol.h"

#include "base/text.h"
#include "lang/unicode.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_MESSAGE_BYTES = 128 << 20, MAX_HEADER_BYTES = 1024, NO_LENGTH = -1, NO_MORE = -2 };

static void send_message(json_t *message)
{
    char *text = json_dumps(message, JSON_COMPACT);
    if (text)
        printf("Content-Length: %zu\r\n\r\n%s", strlen(text), text);
    fflush(stdout);
    free(text);
    json_decref(message);
}

void rpc_reply(json_t *id, json_t *result)
{
    send_message(json_pack("{ss sO? so?}", "jsonrpc", "2.0", "id", id, "result", result));
}

void rpc_refuse(json_t *id, enum rpc_error code, const char *message)
{
    json_t *text = json_string(message); /* which may quote bytes that are not UTF-8 */
    send_message(json_pack("{ss sO? s{si so}}", "jsonrpc", "2.0", "id", id, "error", "code", (int)code, "message",
                           text ? text : json_string("the message is not valid")));
}

void rpc_notify(const char *method, json_t *params)
{
    send_message(json_pack("{ss ss so}", "jsonrpc", "2.0", "method", method, "params", params));
}

/* Keeps the end of a line that is too long. False at the end of the input. */
static bool read_line(char line[static MAX_HEADER_BYTES])
{
    size_t length = 0;
    int byte;
    while ((byte = getchar()) != EOF && byte != '\n') {
        if (length == MAX_HEADER_BYTES - 1) {
            length /= 2;
            memmove(line, line + MAX_HEADER_BYTES - 1 - length, length);
        }
        if (byte && byte != '\r')
            line[length++] = (char)byte;
    }
    line[length] = '\0';
    return byte != EOF;
}

/* The header is sought anywhere in a line, since the body of a message whose length was wrong may come before it. */
static long long read_headers(void)
{
    static const char name[] = "Content-Length:";
    char line[MAX_HEADER_BYTES];
    long long length = NO_LENGTH;
    for (bool has_begun = false; read_line(line); has_begun |= *line != '\0') {
        if (has_begun && !*line)
            return length;
        const char *header = strcasestr(line, name);
        if (!header)
            continue;
        char *end;
        length = strtoll(header + strlen(name), &end, 10);
        if (length < 0 || end == header + strlen(name) || end[strspn(end, " \t")])
            length = NO_LENGTH;
    }
    return NO_MORE;
}

json_t *rpc_receive(void)
{
    for (long long length; (length = read_headers()) != NO_MORE;) {
        char *body = length == NO_LENGTH || length > MAX_MESSAGE_BYTES ? NULL : malloc((size_t)length + 1);
        if (!body) {
            rpc_refuse(NULL, RPC_PARSE_ERROR, "a message needs a Content-Length header, of at most 128 MiB");
            continue;
        }
        json_error_t error;
        size_t got = fread(body, 1, (size_t)length, stdin);
        json_t *message = json_loadb(body, got, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
        free(body);
        if (message)
            return message;
        rpc_refuse(NULL, RPC_PARSE_ERROR, error.text);
    }
    return NULL;
}

static int utf16_units(char byte)
{
    return utf8_is_continuation(byte) ? 0 : (unsigned char)byte >= 0xF0 ? 2 : 1;
}

bool position_to_offset(json_t *position, const struct source *source, uint32_t *offset)
{
    json_int_t line, character;
    if (json_unpack(position, "{sI sI}", "line", &line, "character", &character) != 0 || line < 0 || character < 0)
        return false;
    uint32_t at = line < source->line_count ? source->line_starts[line] : source->length;
    for (; at < source->length && source->text[at] != '\n' && (character > 0 || !utf16_units(source->text[at])); at++)
        character -= utf16_units(source->text[at]);
    *offset = at;
    return true;
}

static json_t *offset_to_position(const struct source *source, uint32_t offset)
{
    struct span place = { source, offset, offset };
    int character = 0;
    for (uint32_t at = span_whole_line(place).start; at < offset; at++)
        character += utf16_units(source->text[at]);
    return json_pack("{si si}", "line", span_line(place) - 1, "character", character);
}

json_t *span_to_range(struct span span)
{
    return json_pack("{so so}", "start", offset_to_position(span.source, span.start), "end",
                     offset_to_position(span.source, span.end));
}

const char *uri_to_path(struct arena *arena, const char *uri)
{
    if (strncmp(uri, "file://", strlen("file://")) != 0)
        return uri;
    struct text path = { .arena = arena };
    for (const char *at = strchrnul(uri + strlen("file://"), '/'); *at; at++) {
        char byte = *at;
        if (byte == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            byte = (char)strtol((const char[]){ at[1], at[2], '\0' }, NULL, 16);
            at += 2;
        }
        text_append(&path, &byte, 1);
    }
    return text_string(&path);
}

const char *path_to_uri(struct arena *arena, const char *path)
{
    char real[PATH_MAX];
    struct text uri = { .arena = arena };
    text_add(&uri, "file://");
    for (const char *at = *path != '/' && realpath(path, real) ? real : path; *at; at++)
        text_printf(&uri, isalnum((unsigned char)*at) || strchr("/-._~", *at) ? "%c" : "%%%02X", (unsigned char)*at);
    return text_string(&uri);
}
