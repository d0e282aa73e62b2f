/* Loads source text for the tests of lang/, catching the unwind that reports an error. */
#ifndef TILE_TESTS_LANG_SUPPORT_H
#define TILE_TESTS_LANG_SUPPORT_H

#include "lang/module.h"
#include "tests/unit/unit.h"

#include <string.h>

#define MODULES "tests/unit/modules/"

static jmp_buf unwind;
static struct arena arena = { .unwind = &unwind };
static struct diag diag;
static struct load_options options = { .library = MODULES "library" };

/* NULL after an error, which is then in diag.message. With no `text`, loads the file `name`. */
static inline const struct program *load_bytes(const char *name, const char *text, size_t length)
{
    diag = (struct diag){ .arena = &arena };
    if (setjmp(unwind))
        return NULL;
    return text ? program_load_text(&diag, name, text, length, &options) : program_load_file(&diag, name, &options);
}

static inline const struct program *load_valid(const char *name, const char *text)
{
    const struct program *program = load_bytes(name, text, text ? strlen(text) : 0);
    ck_assert_msg(program, "%.1000s", diag.message);
    return program;
}

static inline void assert_message_starts(const char *start)
{
    ck_assert_msg(!strncmp(diag.message, start, strlen(start)), "wanted \"%s\", got:\n%.1000s", start, diag.message);
}

static inline void assert_refused(const char *name, const char *text, const char *start)
{
    ck_assert_msg(!load_bytes(name, text, text ? strlen(text) : 0), "accepted, but wanted \"%s\"", start);
    assert_message_starts(start);
}

#endif
