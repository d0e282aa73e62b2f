/* docs/builtins.md names every builtin and everything in `math`, and gives the true parameters. */
#include "compiler/spec/builtins/builtin.h"
#include "tests/unit/lang_support.h"

#include <stdio.h>

static const char *reference;
static struct text faults = { .arena = &arena };

static void read_reference(void)
{
    static char page[1 << 16];
    FILE *file = fopen("docs/builtins.md", "r");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_lt(fread(page, 1, sizeof page, file), sizeof page);
    fclose(file);
    reference = page;
}

/* `before` is a backquote, or ends in the dot before a member. */
static void expect_name(const char *before, const char *name)
{
    if (name[0] != '_' && !strstr(reference, arena_printf(&arena, "%s%s`", before, name)) &&
        !strstr(reference, arena_printf(&arena, "%s%s(", before, name)))
        text_printf(&faults, "%s is missing\n", name);
}

/* A list of parameters may be left out, or cut short with an ellipsis. */
static void expect_parameters(const struct builtin *builtin)
{
    const char *entry = strstr(reference, arena_printf(&arena, "| `%s(", builtin->name));
    if (!entry)
        return;
    const char *written = strchr(entry, '(') + 1;
    const char *actual = arena_printf(&arena, "%s)", builtin->parameters);
    while (*actual && *written == *actual) {
        written++;
        actual++;
    }
    if (*actual && strncmp(written, "...", 3) != 0)
        text_printf(&faults, "%s takes (%s)\n", builtin->name, builtin->parameters);
}

static void expect_module(const char *before, const struct module *module)
{
    for (int i = 0; i < module->decls.count; i++) {
        const struct decl *decl = module->decls.items[i];
        if (decl->kind != DECL_IMPORT)
            expect_name(before, decl->name);
        for (int j = 0; decl->kind == DECL_ENUM && j < decl->record.member_count; j++)
            expect_name("`", decl->record.members[j].name);
        for (int j = 0; decl->kind == DECL_STRUCT && j < decl->record.method_count; j++)
            expect_name(".", decl->record.methods[j]->name);
    }
}

START_TEST(is_complete)
{
    read_reference();
    for (const struct builtin *const *family = builtin_families; *family; family++) {
        for (const struct builtin *builtin = *family; builtin->name; builtin++) {
            const char *dot = strchr(builtin->name, '.');
            expect_name(dot && strncmp(builtin->name, "host.", 5) != 0 ? "." : "`", dot ? dot + 1 : builtin->name);
            expect_parameters(builtin);
        }
    }
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        expect_name("`", dtype_name(dtype));
    options.library = "stdlib";
    const struct program *program = load_valid("math", NULL);
    expect_module("`", program->core);
    expect_module("`math.", program->main);
    ck_assert_msg(!faults.length, "in docs/builtins.md:\n%s", text_string(&faults));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, is_complete);
}
