#include "base/text.h"
#include "tests/unit/unit.h"

#include <stdint.h>
#include <string.h>

START_TEST(text_keeps_its_contents_as_it_grows)
{
    struct arena arena = { 0 };
    struct text text = { .arena = &arena };
    ck_assert_str_eq(text_string(&text), "");
    for (int i = 0; i < 10000; i++)
        text_printf(&text, "%04d,", i);
    ck_assert_uint_eq(strlen(text_string(&text)), 50000);
    ck_assert_mem_eq(text_string(&text), "0000,0001,", 10);
    ck_assert_str_eq(text_string(&text) + 49990, "9998,9999,");
    arena_free(&arena);
}
END_TEST

START_TEST(a_size_that_overflows_unwinds)
{
    jmp_buf unwind;
    struct arena arena = { .unwind = &unwind };
    switch (setjmp(unwind)) {
    case 0:
        arena_alloc(&arena, SIZE_MAX / 2, 4);
        ck_abort_msg("the allocation succeeded");
    case UNWIND_NO_MEMORY:
        break;
    default:
        ck_abort_msg("the wrong cause");
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, text_keeps_its_contents_as_it_grows);
    tcase_add_test(tests, a_size_that_overflows_unwinds);
}
