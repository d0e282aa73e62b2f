/* What a Check program defines; main.c does the rest. */
#ifndef TILE_TESTS_UNIT_H
#define TILE_TESTS_UNIT_H

#include <check.h>

/* The exit status of a program that cannot test anything here. It says why first. */
enum { EXIT_SKIPPED = 77 };

/* Adds the program's tests, with tcase_add_test and its kin. */
void add_tests(TCase *tests);

#endif
