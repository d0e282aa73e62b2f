#include "lang/diag.h"

#include "lang/unicode.h"

#include <string.h>

enum {
    CONTEXT_BYTES = 120, /* how much of a long line is shown on either side of the caret */
    END_FRAMES = 5,      /* how many calls are shown at either end of a long chain */
};

static bool user_wrote(struct span span)
{
    return span.source && !span.source->in_library;
}

/* Appends the character at `at`, or a stand-in for what would upset a terminal; returns its length in the source. */
static uint32_t add_character(struct text *out, const char *at)
{
    uint32_t code;
    int length = utf8_decode(at, &code);
    if (!length || (code < ' ' && code != '\t') || (code >= 0x7F && code < 0xA0))
        text_add(out, "?");
    else
        text_append(out, at, (size_t)length);
    return length ? (uint32_t)length : 1;
}

static void add_excerpt(struct text *out, struct span span)
{
    const char *text = span.source->text;
    struct span line = span_whole_line(span);
    struct text marks = { .arena = out->arena };
    text_printf(out, "\n%5d | ", span_line(span));
    uint32_t at = line.start;
    if (span.start - at > CONTEXT_BYTES) {
        for (at = span.start - CONTEXT_BYTES; at < span.start && utf8_is_continuation(text[at]);)
            at++;
        text_add(out, "...");
        text_add(&marks, "   ");
    }
    for (; at < span.start; at += add_character(out, text + at))
        text_add(&marks, text[at] == '\t' ? "\t" : " ");
    text_add(&marks, "^");
    for (; at < line.end && at < span.start + CONTEXT_BYTES; at += add_character(out, text + at))
        if (at > span.start && at < span.end)
            text_add(&marks, "~");
    int gutter = (int)strlen(arena_printf(out->arena, "%5d", span_line(span)));
    text_printf(out, "%s\n%*s | %s", at < line.end ? "..." : "", gutter, "", text_string(&marks));
}

static void add_entry(struct text *out, struct span span, const char *severity, const char *message)
{
    if (out->length)
        text_add(out, "\n");
    if (span.source)
        text_printf(out, "%s:%d:%d: ", span.source->name, span_line(span), span_column(span));
    if (out->length)
        text_printf(out, "%s: ", severity);
    text_add(out, message);
    if (span.source)
        add_excerpt(out, span);
}

const char *diag_format(struct arena *arena, struct span span, const char *severity, const char *text)
{
    struct text out = { .arena = arena };
    add_entry(&out, span, severity, text);
    return text_string(&out);
}

static const char *describe_frame(struct arena *arena, const struct diag_frame *frame)
{
    return frame->name ? arena_printf(arena, "%s '%s'", frame->what, frame->name) : frame->what;
}

static void add_frames(struct text *out, const struct diag_frame *frames)
{
    int count = 0;
    for (const struct diag_frame *frame = frames; frame; frame = frame->outer)
        count++;
    int position = 0;
    for (const struct diag_frame *frame = frames; frame; frame = frame->outer, position++) {
        if (position < END_FRAMES || position >= count - END_FRAMES)
            add_entry(out, frame->span, "note", describe_frame(out->arena, frame));
        else if (position == END_FRAMES)
            text_printf(out, "\nnote: through %d more", count - 2 * END_FRAMES);
    }
}

/* The frame to show in place of `span`, or NULL to show `span` itself. */
static const struct diag_frame *user_frame(const struct diag *diag, struct span span)
{
    const struct diag_frame *frame = user_wrote(span) ? NULL : diag->frames;
    while (frame && !user_wrote(frame->span))
        frame = frame->outer;
    return frame;
}

static _Noreturn void fail(struct diag *diag, struct span span, const char *message, struct span other,
                           const char *note)
{
    struct text out = { .arena = diag->arena };
    const struct diag_frame *shown = user_frame(diag, span);
    add_entry(&out, shown ? shown->span : span, "error", message);
    if (shown)
        text_printf(&out, "\nnote: %s", describe_frame(diag->arena, shown));
    if (note)
        add_entry(&out, other, "note", note);
    add_frames(&out, shown ? shown->outer : diag->frames);
    if (diag->constants && *diag->constants)
        text_printf(&out, "\nnote: with %s", diag->constants);
    diag->message = text_string(&out);
    diag->summary = message;
    diag->span = diag->origin = shown ? shown->span : span;
    for (const struct diag_frame *frame = diag->frames; frame; frame = frame->outer)
        diag->origin = frame->span;
    arena_unwind(diag->arena, UNWIND_ERROR);
}

void diag_vfail(struct diag *diag, struct span span, const char *format, va_list arguments)
{
    struct text message = { .arena = diag->arena };
    text_vprintf(&message, format, arguments);
    fail(diag, span, text_string(&message), span, NULL);
}

void diag_fail(struct diag *diag, struct span span, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    diag_vfail(diag, span, format, arguments);
}

void diag_fail_noting(struct diag *diag, struct span span, struct span other, const char *note, const char *format, ...)
{
    struct text message = { .arena = diag->arena };
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    fail(diag, span, text_string(&message), other, note);
}
