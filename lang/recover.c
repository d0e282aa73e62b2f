#include "lang/recover.h"

#include "lang/grammar.h"
#include "lang/lines.h"

#include <string.h>

enum { MAX_ATTEMPTS = 2000, MAX_PARSED_BYTES = 32 << 20 };

struct recoverer {
    struct arena *arena;
    const struct load_options *options;
    struct recovery result;
    bool *is_mended;       /* for each line */
    struct arena previous; /* has the text for the next attempt */
    const char *text;
    size_t length;

    /* Of one attempt. */
    struct arena scratch;
    struct diag diag;
    struct parser parser;
    const struct source *source;
};

/* What is to be done: the text of `span` goes, but for its line ends. */
struct mend {
    struct span span;
    const char *replacement;
};

static bool ends_statement(struct span line)
{
    return line_last_character(line) == ':' && !line_starts_with(line, "lambda");
}

/* The last line of the statement that starts on `first`. A bracket may never be closed, so indentation counts too. */
static struct span last_line(struct span first, uint32_t error)
{
    const struct source *source = first.source;
    int depth = 0;
    for (uint32_t at = first.start;; at = skip_lexeme(source, at)) {
        depth += bracket_step(source->text[at]);
        if (at < source->length && source->text[at] != '\n')
            continue;
        struct span line = line_at(source, at), next = line_after(line);
        bool continues =
            next.source && depth > 0 && !ends_statement(line) &&
            (line_indentation(next) > line_indentation(first) || bracket_step(source->text[next.start]) < 0);
        if (at >= source->length || (at >= error && !continues && line_last_character(line) != '\\'))
            return line;
    }
}

static uint32_t skip_word(const char *text, uint32_t at)
{
    at += (uint32_t)strspn(text + at, " \t");
    while (is_word_byte(text[at]))
        at++;
    return at;
}

static bool starts_with_any(struct span line, const char *const *words)
{
    while (*words && !line_starts_with(line, *words))
        words++;
    return *words;
}

static const char *const arms[] = { "if", "elif", NULL };
static const char *const controls[] = { "if", "elif", "else", "for", "while", "with", NULL };
static const char *const declarations[] = { "def", "kernel", "host", "struct", "enum", NULL };

/* The block under it is kept, and a declaration's name. */
static struct mend mend_heading(struct arena *arena, struct span whole)
{
    const char *text = whole.source->text;
    bool is_host = line_starts_with(whole, "host"), is_top = !line_indentation(whole);
    bool is_record = line_starts_with(whole, "struct") || line_starts_with(whole, "enum");
    if (!is_top && !line_starts_with(whole, "def"))
        return (struct mend){ whole, starts_with_any(whole, arms) ? "if 0:" : "while 0:" };
    uint32_t keyword_end = skip_word(text, is_host ? skip_word(text, whole.start) : whole.start);
    uint32_t name_end = skip_word(text, keyword_end);
    bool is_known = is_record || line_starts_with(whole, "def") || line_starts_with(whole, "kernel") ||
                    (is_host && !strncmp(text + keyword_end - strlen("def"), "def", strlen("def")));
    if (is_known && name_end > keyword_end && is_word_byte(text[name_end - 1]))
        return (struct mend){ { whole.source, name_end, whole.end }, is_record ? ":" : "():" };
    return (struct mend){ whole, arena_printf(arena, "def __%d():", span_line(whole)) };
}

static struct mend mend_statement(struct recoverer *r, struct span first, uint32_t error)
{
    struct span last = last_line(first, error), next = line_after(last), whole = span_join(first, last);
    uint32_t indentation = line_indentation(first);
    const char *filler = indentation && r->source->text[first.start] != '#' ? "''" : "";
    bool has_block = next.source && line_indentation(next) > indentation && r->source->text[first.start] != '#';
    bool is_second_try = r->is_mended[span_line(first)], is_filler = r->source->text[first.start] == '\'';
    if (is_second_try || (!indentation && starts_with_any(first, controls)))
        return (struct mend){ span_join(first, line_ending_block(last, indentation)), is_filler ? "" : filler };
    if (has_block || (!indentation && starts_with_any(first, declarations)))
        return mend_heading(&r->scratch, whole);
    return (struct mend){ whole, starts_with_any(first, arms) ? "if 0:0" : filler };
}

/* With the lines that follow at the same wrong depth. */
static struct mend mend_indentation(struct span first)
{
    for (struct span line = first;;) {
        struct span last = last_line(line, line.start);
        if (ends_statement(last))
            last = line_ending_block(last, line_indentation(first));
        line = line_after(last);
        if (!line.source || line_indentation(line) != line_indentation(first))
            return (struct mend){ span_join(first, last), "" };
    }
}

/* Finds the statement to blame from where the parser had got to. */
static struct mend choose_mend(struct recoverer *r, uint32_t error)
{
    const struct token_stream *stream = &r->parser.stream;
    struct token current = stream->current, previous = stream->previous;
    struct span line = line_at(r->source, error), before = line_before(line);
    bool is_at_token = current.span.source && current.span.start == error;
    bool ends_block = is_at_token && (current.kind == TOKEN_DEDENT || current.kind == TOKEN_YYEOF);
    if (is_at_token && previous.kind == TOKEN_NEWLINE && current.kind != TOKEN_INDENT) {
        if (r->source->text[previous.span.start - 1] == ':')
            return (struct mend){ previous.span, "''" };
        struct span decorator = line_at(r->source, previous.span.start);
        if (r->source->text[decorator.start] == '@')
            return (struct mend){ decorator, line_indentation(decorator) ? "''" : "" };
    }
    if (ends_block && before.source)
        return mend_statement(r, line_at(r->source, previous.span.start), previous.span.start);
    if (stream->holding && stream->held.span.start == error && current.kind != TOKEN_DEDENT)
        return mend_indentation(line);
    bool is_in_line = stream->inside_line || (current.kind == TOKEN_NEWLINE && error <= current.span.end);
    return mend_statement(
        r, is_in_line && error >= stream->first.span.start ? line_at(r->source, stream->first.span.start) : line,
        error);
}

static struct span as_written(const struct recoverer *r, struct span span)
{
    const struct source *written = r->result.written;
    return (struct span){ written, span_offset_in(span, written),
                          span_offset_in((struct span){ span.source, span.end, span.end }, written) };
}

static void note_lost_words(struct recoverer *r, struct span span)
{
    const char *text = span.source->text;
    for (uint32_t at = span.start, end; at<span.end; at = end> at ? end : skip_lexeme(span.source, at)) {
        for (end = at; end < span.end && is_word_byte(text[end]);)
            end++;
        if (end > at && text[at] > '9')
            ARENA_PUSH(r->arena, r->result.lost_words, r->result.lost_count, ((struct span){ span.source, at, end }));
    }
}

static void apply(struct recoverer *r, struct mend mend)
{
    const struct source *source = r->source;
    struct text text = { .arena = &r->scratch };
    note_lost_words(r, as_written(r, mend.span));
    text_append(&text, source->text, mend.span.start);
    text_add(&text, mend.replacement);
    for (uint32_t at = mend.span.start; at < mend.span.end; at++)
        if (source->text[at] == '\n')
            text_add(&text, "\n");
    text_append(&text, source->text + mend.span.end, source->length - mend.span.end);
    r->is_mended[span_line(mend.span)] = true;
    r->text = text_string(&text);
    r->length = text.length;
}

static void add_problem(struct recoverer *r, struct span span, const char *summary, const char *message)
{
    struct problem problem = { span, false, arena_printf(r->arena, "%s", summary),
                               arena_printf(r->arena, "%s", message) };
    ARENA_PUSH(r->arena, r->result.problems, r->result.problem_count, problem);
}

/* Returns whether another attempt may get further. */
static bool note_failure(struct recoverer *r)
{
    const struct diag *diag = &r->diag;
    const struct source *written = r->result.written;
    struct span origin = diag->origin;
    if (!origin.source || strcmp(origin.source->name, written->name) != 0 || r->length > SOURCE_MAX_BYTES) {
        add_problem(r, (struct span){ written, 0, 0 }, diag->summary, diag->message);
        return false;
    }
    r->source = origin.source;
    const char *summary = diag->summary;
    if (diag->span.source && diag->span.source != origin.source)
        summary = arena_printf(&r->scratch, "%s:%d:%d: %s", diag->span.source->name, span_line(diag->span),
                               span_column(diag->span), summary);
    struct mend mend = choose_mend(r, origin.start);
    if (!r->is_mended[span_line(origin)] && !r->is_mended[span_line(mend.span)])
        add_problem(r, as_written(r, origin), summary, diag->message);
    apply(r, mend);
    return true;
}

static void load(struct recoverer *r)
{
    const struct source *written = r->result.written;
    r->diag = (struct diag){ .arena = &r->scratch };
    r->parser = (struct parser){ .diag = &r->diag, .arena = &r->scratch, .goal = PARSE_FILE };
    const struct source *source = source_check(&r->diag, written->name, r->text, r->length, written->in_library);
    scanner_open(&r->parser, (struct span){ source, 0, source->length });
    grammar_parse(&r->parser);
    r->parser.stream = (struct token_stream){ 0 };
    r->result.program = program_load_source(&r->diag, source, r->options);
}

enum outcome { FINISHED, MENDED, NO_MEMORY };

static enum outcome attempt(struct recoverer *r)
{
    jmp_buf unwind;
    r->scratch = (struct arena){ .unwind = &unwind };
    r->arena->unwind = &unwind;
    switch (setjmp(unwind)) {
    case 0:
        load(r);
        return FINISHED;
    case UNWIND_ERROR:
        return note_failure(r) ? MENDED : FINISHED;
    default:
        return NO_MEMORY;
    }
}

struct recovery program_recover(struct arena *arena, const struct source *written, const struct load_options *options)
{
    struct recoverer *r = ARENA_NEW(arena, struct recoverer);
    *r = (struct recoverer){ .arena = arena,
                             .options = options,
                             .result.written = written,
                             .is_mended = ARENA_ARRAY(arena, bool, written->line_count + 2),
                             .text = written->text,
                             .length = written->length };
    jmp_buf *outer = arena->unwind;
    enum outcome outcome = MENDED;
    for (size_t count = 0; outcome == MENDED && count < MAX_ATTEMPTS && count * r->length < MAX_PARSED_BYTES; count++) {
        outcome = attempt(r);
        arena_free(&r->previous);
        r->previous = r->scratch;
    }
    arena->unwind = outer;
    arena_absorb(arena, &r->previous);
    if (outcome == NO_MEMORY)
        arena_unwind(arena, UNWIND_NO_MEMORY);
    if (outcome == MENDED) {
        static const char summary[] = "there are too many errors to look for more";
        struct span span = r->result.problems[r->result.problem_count - 1].span;
        add_problem(r, span, summary, diag_format(arena, span, "error", summary));
    }
    return r->result;
}
