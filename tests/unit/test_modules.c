/* How imports are found and bound. */
#include "tests/unit/lang_support.h"

static const char *const include_dirs[] = { MODULES "include" };

static const struct module *imported(const struct module *module, const char *name)
{
    const struct decl *decl = module_find(module, name);
    ck_assert_ptr_nonnull(decl);
    return decl->import.module;
}

static const char *where(const struct module *module)
{
    return module_find(module, "WHERE")->value->string;
}

START_TEST(searches_beside_then_the_path_then_the_library)
{
    options.include_dirs = include_dirs;
    options.include_count = 1;
    const struct program *program = load_valid(MODULES "project/main.tile", NULL);
    const struct module *module = program->main;
    ck_assert_str_eq(module->name, "main");
    ck_assert_str_eq(where(imported(module, "first")), "project");
    ck_assert_str_eq(where(imported(module, "second")), "include");
    ck_assert_str_eq(where(imported(module, "third")), "library");
    ck_assert_str_eq(where(imported(imported(module, "inward"), "first")), "library");
    ck_assert(imported(module, "third")->source->in_library);
    ck_assert(!imported(module, "second")->source->in_library);
    ck_assert_ptr_eq(imported(module, "PLACE"), imported(module, "first"));
    ck_assert_str_eq(module_find(module, "PLACE")->import.member, "WHERE");
    ck_assert_int_eq(program->file_count, 7);
    ck_assert_str_eq(program->files[0], MODULES "project/main.tile");
    ck_assert_str_eq(program->files[1], MODULES "project/first.tile");
    options.include_count = 0;
}

START_TEST(treats_dots_as_folders)
{
    const struct program *program =
        load_valid("t", "import pack.one, pack . two\nimport pack.one as alias\nfrom pack import (two,)\n"
                        "import core as ct\nfrom core import built_in");
    const struct module *pack = imported(program->main, "pack");
    ck_assert_ptr_eq(imported(pack, "one"), imported(program->main, "alias"));
    ck_assert_ptr_eq(imported(pack, "two"), imported(program->main, "two"));
    ck_assert_ptr_eq(imported(program->main, "ct"), program->core);
    ck_assert_str_eq(load_valid("pack.two", NULL)->main->source->name, MODULES "library/pack/two.tile");
}

START_TEST(refuses_what_cannot_be_imported)
{
    assert_refused("t", "import secnod", "t:1:8: error: cannot find module 'secnod'; did you mean 'second'?");
    assert_refused("t", "import cuda.tile as ct", "t:1:8: error: cannot find module 'cuda.tile'; the builtins are");
    assert_refused("t", "from first import WHER",
                   "t:1:19: error: module 'first' has no name 'WHER'; did you mean 'WHERE'?");
    assert_refused("t", "import first\nimport second as first", "t:2:18: error: 'first' is already defined");
    assert_refused("pack.tow", NULL, "cannot find module 'pack.tow'; did you mean 'pack.two'?");
    assert_refused("absent.tile", NULL, "cannot read 'absent.tile': No such file");
    assert_refused(MODULES, NULL, "cannot read '" MODULES "': Is a directory");
    assert_refused(MODULES "project/ping.tile", NULL,
                   MODULES "project/pong.tile:1:8: error: import cycle: ping -> pong -> ping");
    ck_assert_ptr_nonnull(strstr(diag.message, "ping.tile:1:8: note: in the import of 'pong'"));
}

static const char *define;

START_TEST(overrides_constants)
{
    options.defines = &define;
    options.define_count = 1;
    define = "WHERE='here'";
    ck_assert_str_eq(where(load_valid("t", "WHERE = 'there'")->main), "here");
    assert_refused("t", "WHEREE = 1", "<-D>:1:1: error: t defines no constant 'WHERE'; did you mean 'WHEREE'?");
    assert_refused("t", "def WHERE(): pass", "<-D>:1:1: error: t defines no constant 'WHERE'\n");
    define = "WHERE";
    assert_refused("t", "WHERE = 1", "<-D>:1:1: error: a definition is written NAME=VALUE");
    define = "WHERE=1 +";
    assert_refused("t", "WHERE = 1", "<-D>:1:10: error: expected an expression");
    options.define_count = 0;
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, searches_beside_then_the_path_then_the_library);
    tcase_add_test(tests, treats_dots_as_folders);
    tcase_add_test(tests, refuses_what_cannot_be_imported);
    tcase_add_test(tests, overrides_constants);
}
