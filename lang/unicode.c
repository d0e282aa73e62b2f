#include "lang/unicode.h"

#include <string.h>

struct code_range {
    uint32_t first, last;
    const char *ascii; /* what a word processor or an input method replaced; NULL if nothing */
};

/* Spaces, punctuation and symbols. Everything else beyond ASCII counts as a letter. The first match wins. */
static const struct code_range not_letters[] = {
    { 0x00A0, 0x00A0, " " },    { 0x00D7, 0x00D7, "*" },     { 0x00F7, 0x00F7, "/" },  { 0x2000, 0x200A, " " },
    { 0x2010, 0x2015, "-" },    { 0x2018, 0x201B, "'" },     { 0x201C, 0x201F, "\"" }, { 0x2026, 0x2026, "..." },
    { 0x202F, 0x202F, " " },    { 0x2192, 0x2192, "->" },    { 0x2212, 0x2212, "-" },  { 0x2217, 0x2217, "*" },
    { 0x2260, 0x2260, "!=" },   { 0x2264, 0x2264, "<=" },    { 0x2265, 0x2265, ">=" }, { 0x3000, 0x3000, " " },
    { 0xFF08, 0xFF08, "(" },    { 0xFF09, 0xFF09, ")" },     { 0xFF0C, 0xFF0C, "," },  { 0xFF1A, 0xFF1A, ":" },
    { 0xFF1D, 0xFF1D, "=" },    { 0x0080, 0x00A9, NULL },    { 0x00AB, 0x00B4, NULL }, { 0x00B6, 0x00B9, NULL },
    { 0x00BB, 0x00BF, NULL },   { 0x061C, 0x061C, NULL },    { 0x1680, 0x1680, NULL }, { 0x180E, 0x180E, NULL },
    { 0x2000, 0x208F, NULL },   { 0x20A0, 0x20CF, NULL },    { 0x2190, 0x2BFF, NULL }, { 0x2E00, 0x2E7F, NULL },
    { 0x3001, 0x3004, NULL },   { 0x3008, 0x3020, NULL },    { 0xE000, 0xF8FF, NULL }, { 0xFE00, 0xFE6F, NULL },
    { 0xFEFF, 0xFF20, NULL },   { 0xFF3B, 0xFF40, NULL },    { 0xFF5B, 0xFF65, NULL }, { 0xFFE0, 0xFFFF, NULL },
    { 0x1F000, 0x1FBFF, NULL }, { 0xE0000, 0x10FFFF, NULL },
};

/* By the number of bytes that follow the first. */
static const uint32_t lowest_code[] = { 0, 0x80, 0x800, 0x10000 };
static const unsigned char lead_bits[] = { 0, 0xC0, 0xE0, 0xF0 };

static bool is_character(uint32_t code)
{
    return code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
}

int utf8_decode(const char *text, uint32_t *code)
{
    unsigned char lead = (unsigned char)text[0];
    *code = lead;
    if (lead < 0x80)
        return 1;
    if (lead < 0xC0 || lead >= 0xF8)
        return 0;
    int more = 1 + (lead >= 0xE0) + (lead >= 0xF0);
    *code -= lead_bits[more];
    for (int i = 1; i <= more; i++) {
        if (!utf8_is_continuation(text[i]))
            return 0;
        *code = *code << 6 | ((unsigned char)text[i] & 0x3F);
    }
    return *code >= lowest_code[more] && is_character(*code) ? more + 1 : 0;
}

bool utf8_append(struct text *text, uint32_t code)
{
    if (!is_character(code))
        return false;
    int more = (code >= lowest_code[1]) + (code >= lowest_code[2]) + (code >= lowest_code[3]);
    char bytes[4];
    for (int i = more; i > 0; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3F));
    bytes[0] = (char)(lead_bits[more] | code);
    text_append(text, bytes, (size_t)more + 1);
    return true;
}

void check_encoding(struct diag *diag, const struct source *source)
{
    if (!strncmp(source->text, "\xFF\xFE", 2) || !strncmp(source->text, "\xFE\xFF", 2))
        diag_fail(diag, (struct span){ source, 0, 1 }, "this file is UTF-16; save it as UTF-8");
    for (uint32_t at = 0; at < source->length;) {
        uint32_t code;
        int length = utf8_decode(source->text + at, &code);
        struct span span = { source, at, at + 1 };
        if (!length)
            diag_fail(diag, span, "byte 0x%02X is not valid UTF-8 here; save the file as UTF-8",
                      (unsigned char)source->text[at]);
        if (!code)
            diag_fail(diag, span, "source text cannot hold a NUL byte");
        at += (uint32_t)length;
    }
}

static void check_letter(struct diag *diag, struct span span, uint32_t code)
{
    for (size_t i = 0; i < COUNT_OF(not_letters); i++) {
        const struct code_range *range = &not_letters[i];
        if (code < range->first || code > range->last)
            continue;
        const char *advice = "";
        if (range->ascii)
            advice = *range->ascii == ' ' ? "; write a plain space"
                                          : arena_printf(diag->arena, "; write a plain %s", range->ascii);
        diag_fail(diag, span, "invalid character '%s' (U+%04X)%s", span_quote(diag->arena, span), code, advice);
    }
}

void check_name(struct diag *diag, struct span name)
{
    for (uint32_t at = name.start; at < name.end;) {
        uint32_t code;
        uint32_t end = at + (uint32_t)utf8_decode(name.source->text + at, &code);
        if (code >= 0x80)
            check_letter(diag, (struct span){ name.source, at, end }, code);
        at = end;
    }
}
