/* tilec --check, and what it shares with the language server. */
#include "compiler/spec/builtins/builtin.h"
#include "lang/files.h"
#include "tools/editor/analysis.h"
#include "tools/editor/editor.h"
#include "tools/files.h"

#include <stdlib.h>
#include <unistd.h>

static void free_arena(void *arena)
{
    arena_free(arena);
}

/* libtile knows where it is installed, and every module reads core.tile from there. */
static const char *library_folder(struct tool *tool)
{
    tile_device *device = command_open_device(tool, "none", (tile_device_opts){ .target = "cpu", .cache_dir = "off" });
    const char *core = tile_module_file(command_load(tool, &(struct command){ .file = "/dev/null" }, device), 1);
    return tool_substring(tool, core, strrchr(core, '/'));
}

static void fill(struct workspace *workspace, struct tool *tool, const struct command *command)
{
    struct words folders = { 0 };
    for (size_t i = 0; i < command->include_dirs.count; i++)
        TOOL_PUSH(tool, folders.items, folders.count, command->include_dirs.items[i]);
    const char *path = getenv("TILE_PATH");
    for (char *rest = tool_format(tool, "%s", path ? path : ""), *folder; (folder = strtok_r(rest, ":", &rest));)
        TOOL_PUSH(tool, folders.items, folders.count, folder);
    workspace->options = (struct load_options){ .library = library_folder(tool),
                                                .include_dirs = folders.items,
                                                .include_count = (int)folders.count };
    workspace->manual = manual_read(&workspace->arena);
    for (const struct builtin *const *family = builtin_families; *family; family++)
        for (const struct builtin *builtin = *family; builtin->name; builtin++)
            map_put(&workspace->arena, &workspace->builtins, builtin->name, (void *)builtin);
}

struct workspace *workspace_open(struct tool *tool, const struct command *command)
{
    struct workspace *workspace = TOOL_NEW(tool, struct workspace);
    tool_defer(tool, free_arena, &workspace->arena);
    jmp_buf unwind;
    workspace->arena.unwind = &unwind;
    if (setjmp(unwind))
        tool_fail(tool, "out of memory");
    fill(workspace, tool, command);
    workspace->arena.unwind = NULL;
    return workspace;
}

static void check(struct tool *tool, struct workspace *workspace, const char *name)
{
    struct arena *arena = &workspace->arena;
    struct search_path search = search_path_new(arena, &workspace->options, (struct module_file){ 0 });
    const char *module =
        access(name, F_OK) == 0 || strchr(name, '/') ? NULL : search_path_find(arena, search, name).path;
    const char *path = module ? module : name;
    tile_buffer text = file_read(tool, path);
    const struct recovery *file = &analyze(arena, workspace, path, text.data, text.size)->file;
    for (int i = 0; i < file->problem_count; i++) {
        fprintf(stderr, "%s\n", file->problems[i].message);
        if (!file->problems[i].is_warning)
            tool->status = EXIT_FAILURE;
    }
}

void editor_check(struct tool *tool, const struct command *command)
{
    struct workspace *workspace = workspace_open(tool, command);
    jmp_buf unwind;
    workspace->arena.unwind = &unwind;
    if (setjmp(unwind))
        tool_fail(tool, "out of memory");
    check(tool, workspace, command->file);
    workspace->arena.unwind = NULL;
}
