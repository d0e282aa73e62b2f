/* Where each kind of bad source is refused, and in what words. */
#include "tests/unit/lang_support.h"

/* The source, the line and column, and how the message starts. */
static const char *const bad_files[][3] = {
    { "@ct.kernel\ndef k(x): pass", "1:2", "a kernel is declared without this decorator: write 'kernel k(...):'" },
    { "@ct.kernel(occupancy=2)\ndef k(x): pass", "1:2",
      "a kernel is declared without this decorator: write 'kernel k(...):', with its options in @hints" },
    { "@dataclass\nclass A:\n x: int", "2:1", "'class' is not supported; write 'struct Name:'" },
    { "@grid(1)\nX = 1", "2:1", "expected 'kernel' or 'def', but found 'X'" },
    { "kernl k(x): pass", "1:1", "'kernl' is not a keyword; did you mean 'kernel'?" },
    { "kernel k: pass", "1:9", "expected '(', but found ':'" },
    { "kernel k(x)\n pass", "1:12", "expected ':', but found the end of the line" },
    { "kernel k(x y): pass", "1:12", "expected ',' or ')', but found 'y'" },
    { "kernel k(x):\npass", "2:1", "expected an indented block" },
    { "kernel k(x):", "1:13", "expected an indented block" },
    { "kernel k(x, in): pass", "1:13", "'in' is a reserved word" },
    { "kernel k(x, class): pass", "1:13", "'class' is a reserved word" },
    { "def f(**kw, a): pass", "1:9", "'**kw' must be the last parameter" },
    { "def f(a, a): pass", "1:10", "duplicate parameter 'a'" },
    { "def f(a=1, b): pass", "1:12", "parameter 'b' needs a default" },
    { "def f(*a, *b): pass", "1:12", "a function can have only one '*'" },
    { "def f(a, *): pass", "1:10", "a bare '*' must be followed" },
    { "def f(/, a): pass", "1:7", "'/' comes once" },
    { "extern def f(x: T) -> T:\n pass", "1:24", "an extern def has no body" },
    { "enum E:\n A\n A", "3:2", "'A' is defined twice in 'E'" },
    { "enum E:\n A: int = 1", "2:5", "an enum's member has no type" },
    { "enum E:\n def f(s): pass", "2:6", "an enum cannot have methods" },
    { "X = 1\nX = 2", "2:1", "'X' is already defined" },
    { "A, B = f()", "1:1", "at the top level each name needs a value" },
    { "f(1)", "1:1", "this statement must be inside a kernel or a def" },
    { "if a:\n X = 1", "1:1", "this statement must be inside a kernel or a def" },
    { "return", "1:1", "this statement must be inside a kernel or a def" },
    { " X = 1", "1:2", "unexpected indentation" },
    { "from m import *", "1:15", "'import *' is not supported" },
    { "from . import m", "1:6", "leave out the dot" },
    { "def f():\n\ta\n        b", "3:9", "this indentation is an ambiguous mix of tabs and spaces" },
    { "def f():\n    if a:\n\tb", "3:2", "this indentation is an ambiguous mix of tabs and spaces" },
    { "def f():\n    a\n  b", "3:3", "this line's indentation matches no enclosing block" },
    { "X = '\xFF'", "1:6", "byte 0xFF is not valid UTF-8" },
    { "# \xC3\xA9\xC0\x80", "1:4", "byte 0xC0 is not valid UTF-8" },
    { "# \xED\xA0\x80", "1:3", "byte 0xED is not valid UTF-8" },
    { "\xFF\xFEX", "1:1", "this file is UTF-16" },
    { "\xEF\xBB\xBF\xCE\xB1 = $", "1:5", "invalid character '$'" },
};

/* Each is the body of a function, indented by one space, from line 2. */
static const char *const bad_bodies[][3] = {
    { "with a as 1: pass", "2:12", "cannot assign to '1'" },
    { "try:\n  a", "2:2", "'try' is not supported" },
    { "if a: raise E", "2:8", "a kernel cannot raise while it runs" },
    { "global a", "2:2", "'global' is not supported" },
    { "import math", "2:2", "an import must be at the top level" },
    { "kernel k(): pass", "2:2", "'kernel' declarations must be at the top level" },
    { "lambda = 1", "2:2", "'lambda' is a reserved word" },
    { "a = [1, 2]", "2:6", "there are no list displays" },
    { "a = {1: 2}", "2:6", "'{' is not supported" },
    { "if (a := 1): pass", "2:8", "':=' is not supported" },
    { "f(**b, a)", "2:9", "a positional argument cannot follow a keyword argument" },
    { "f(a=1, b)", "2:9", "a positional argument cannot follow" },
    { "f(a=1, a=2)", "2:9", "keyword argument 'a' is given twice" },
    { "f(a, b for b in c)", "2:9", "a generator needs its own parentheses" },
    { "a = b && c", "2:8", "'&&' is not an operator; write 'and'" },
    { "a = !b", "2:6", "'!' is not an operator" },
    { "// note", "2:2", "a comment starts with '#'" },
    { "if a = 1: pass", "2:7", "unexpected '='; to compare, write '=='" },
    { "if a\n  b", "2:6", "expected ':', but found the end of the line" },
    { "for i range(3): pass", "2:8", "expected 'in', but found 'range'" },
    { "for i in range(3)\n  a", "2:19", "expected ':'" },
    { "a = b if c", "2:12", "expected 'else'" },
    { "a = b c", "2:8", "expected the end of the line, but found 'c'" },
    { "a = b +", "2:9", "expected an expression, but found the end of the line" },
    { "a.1", "2:3", "expected the end of the line" },
    { "a = b.", "2:8", "expected a name" },
    { "retrun a", "2:2", "'retrun' is not a keyword; did you mean 'return'?" },
    { "print 'a'", "2:2", "print is a function" },
    { "if a: b\n else if c: d", "3:7", "write 'elif'" },
    { "while a: b\n else: c", "3:2", "this 'else' follows no 'if'" },
    { "break", "2:2", "'break' is outside a loop" },
    { "while a:\n  def g(): continue", "3:12", "'continue' is outside a loop" },
    { "a[0] += 1", "2:2", "cannot assign to an element" },
    { "v.x = 1", "2:2", "cannot assign to a field: make a changed copy with replace(v, x=...)" },
    { "a, f() = b", "2:5", "cannot assign to 'f()'" },
    { "for 1 in a: b", "2:6", "cannot assign to '1'" },
    { "*a, *b = c", "2:6", "only one name in a tuple can be starred" },
    { "a = *b", "2:6", "'*' unpacks only into a tuple or a call" },
    { "a, b += c", "2:2", "'+=' takes one name" },
    { "assert (a, 'why')", "2:9", "a tuple is always true" },
    { "a = f(b, (c)\n d = e", "2:7", "this '(' is never closed" },
    { "a = b[", "2:7", "this '[' is never closed" },
    { "a = f(b\n      c)", "3:7", "expected ',' or ')', but found 'c'" },
    { "a = (b]", "2:8", "']' does not close '('" },
    { "a = b)", "2:7", "unmatched ')'" },
    { "a = b \\ \n c", "2:8", "a backslash must be the last character" },
    { "a = 1.0f", "2:6", "invalid number '1.0f': there are no suffixes" },
    { "a = 0x", "2:6", "invalid number '0x'" },
    { "a = 0b12", "2:6", "invalid number '0b12'" },
    { "a = 1__0", "2:6", "invalid number '1__0'" },
    { "a = 017", "2:6", "a decimal number cannot start with 0" },
    { "a = 'b\n c'", "2:6", "unterminated string" },
    { "a = '''b\n c'", "2:6", "unterminated string: the closing triple quote" },
    { "a = b'c'", "2:6", "there are no bytes literals" },
    { "a = '\\x4'", "2:7", "the escape \\x needs 2 hexadecimal digits" },
    { "a = '\\0'", "2:7", "a string cannot hold the NUL character" },
    { "a = '\\ud800'", "2:7", "U+D800 is not a character" },
    { "a = '\\N{DASH}'", "2:7", "characters cannot be given by name" },
    { "a = f'{b'", "2:8", "this field has no closing '}'" },
    { "a = f'b}'", "2:9", "this '}' closes no field" },
    { "a = f'{}'", "2:9", "expected an expression" },
    { "a = f'{b c}'", "2:11", "expected an operator or the end of the text, but found 'c'" },
    { "a = f'{b!r}'", "2:10", "a field cannot have a conversion" },
    { "a = f'{b:{c}}'", "2:11", "a field's format must be written out" },
    { "a = \xE2\x80\x9Cz\xE2\x80\x9D", "2:6", "invalid character '\xE2\x80\x9C' (U+201C); write a plain \"" },
    { "a =\xC2\xA0z", "2:5", "invalid character '\xC2\xA0' (U+00A0); write a plain space" },
    { "a = \x01", "2:6", "invalid character U+0001" },
};

START_TEST(refuses_bad_files)
{
    const char *const *bad = bad_files[_i];
    assert_refused("t", bad[0], arena_printf(&arena, "t:%s: error: %s", bad[1], bad[2]));
}

START_TEST(refuses_bad_bodies)
{
    const char *const *bad = bad_bodies[_i];
    assert_refused("t", arena_printf(&arena, "def f():\n %s\n", bad[0]),
                   arena_printf(&arena, "t:%s: error: %s", bad[1], bad[2]));
}

START_TEST(refuses_nul)
{
    ck_assert_ptr_null(load_bytes("t", "X = 1\0\n", 7));
    ck_assert_str_eq(diag.message, "t:1:6: error: source text cannot hold a NUL byte\n"
                                   "    1 | X = 1?\n"
                                   "      |      ^");
}

static void fail_at(struct span span)
{
    if (!setjmp(unwind))
        diag_fail(&diag, span, "100%% %s", "wrong");
}

START_TEST(shows_the_line_that_the_user_wrote)
{
    const char *text = "\t\xC3\xA9 = inner(1)\nouter(2)";
    struct source *user = source_new(&arena, "k.tile", text, strlen(text));
    struct source *library = source_new(&arena, "math.tile", "deep()", 6);
    library->in_library = true;
    struct diag_frame outer = { NULL, { user, 15, 23 }, "in the call of", "outer" };
    struct diag_frame inner = { &outer, { user, 6, 14 }, "in the call of", "inner" };
    struct diag_frame deep = { &inner, { library, 0, 6 }, "in the call of", "deep" };
    diag = (struct diag){ .arena = &arena, .frames = &deep, .constants = "N=4" };
    fail_at((struct span){ library, 0, 4 });
    ck_assert_str_eq(diag.message, "k.tile:1:6: error: 100% wrong\n"
                                   "    1 | \t\xC3\xA9 = inner(1)\n"
                                   "      | \t    ^~~~~~~~\n"
                                   "note: in the call of 'inner'\n"
                                   "k.tile:2:1: note: in the call of 'outer'\n"
                                   "    2 | outer(2)\n"
                                   "      | ^~~~~~~~\n"
                                   "note: with N=4");
}

START_TEST(abridges_long_chains_of_calls)
{
    struct diag_frame frames[100];
    for (int i = 0; i < 100; i++)
        frames[i] = (struct diag_frame){ .outer = i ? &frames[i - 1] : NULL, .what = "again" };
    diag = (struct diag){ .arena = &arena, .frames = &frames[99] };
    fail_at((struct span){ 0 });
    assert_message_starts("100% wrong\nnote: again\n");
    ck_assert_ptr_nonnull(strstr(diag.message, "note: through 90 more\n"));
}

static const char *suggest(const char *wanted)
{
    static const char *const names[] = { "load", "store", "x", "TM", "padding_mode", "float32", "float16" };
    struct suggestion suggestion = { .wanted = wanted };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        suggestion_offer(&suggestion, names[i]);
    return suggestion.best ? suggestion.best : "";
}

START_TEST(suggests_only_what_is_close)
{
    static const char *const pairs[][2] = {
        { "lod", "load" },        { "laod", "load" }, { "tm", "TM" },   { "paddingmode", "padding_mode" },
        { "flaot32", "float32" }, { "y", "" },        { "banana", "" }, { "load", "" },
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        ck_assert_str_eq(suggest(pairs[i][0]), pairs[i][1]);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, refuses_bad_files, 0, COUNT_OF(bad_files));
    tcase_add_loop_test(tests, refuses_bad_bodies, 0, COUNT_OF(bad_bodies));
    tcase_add_test(tests, refuses_nul);
    tcase_add_test(tests, shows_the_line_that_the_user_wrote);
    tcase_add_test(tests, abridges_long_chains_of_calls);
    tcase_add_test(tests, suggests_only_what_is_close);
}
