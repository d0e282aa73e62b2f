/* The scanner, the parser and the specializer. */
#include "lang/parser.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_KERNELS = 4 };

static void free_arena(void *arena)
{
    arena_free(arena);
}

/* Most inputs end here, before the cost of loading the standard library. */
static bool parses(struct tool *tool, tile_buffer input)
{
    jmp_buf unwind;
    struct diag *diag = TOOL_NEW(tool, struct diag);
    diag->arena = TOOL_NEW(tool, struct arena);
    diag->arena->unwind = &unwind;
    tool_defer(tool, free_arena, diag->arena);
    if (setjmp(unwind))
        return false;
    parse_file(diag, source_check(diag, "input", input.data, input.size, false));
    return true;
}

/* Seeds ask for the rarer kinds by name. A plain array is some call's first argument, or has its attributes read. */
static void guess_kinds(struct tool *tool, const char *text, const tile_kernel *kernel, tile_arg *args, size_t count)
{
    static const tile_field fields[] = { { "u", TILE_FLOAT32, 0 }, { "z", TILE_COMPLEX64, 4 } };
    static const tile_struct layout = { .size = 12, .nfields = LENGTH(fields), .fields = fields };
    for (size_t i = 0; i < count; i++) {
        const tile_param *param = tile_kernel_param(kernel, i);
        if (strcmp(param->name, "structs") == 0)
            args[i] = tile_any_array(tile_struct_dtype(&layout), 1, NULL);
        else if (strcmp(param->name, "arrays") == 0)
            args[i] = tile_list(memcpy(TOOL_NEW(tool, tile_arg), &args[i], sizeof *args), 1);
        else if (!*param->annotation && !strstr(text, tool_format(tool, "(%s,", param->name)) &&
                 !strstr(text, tool_format(tool, "%s.", param->name)))
            args[i] = tile_int(8);
    }
}

void fuzz(struct tool *tool, tile_buffer input)
{
    if (!parses(tool, input))
        return;
    tile_module *module = fuzz_load(tool, input);
    tile_kernel *kernel;
    for (size_t i = 0, count; i < MAX_KERNELS && (kernel = tile_module_kernel_at(module, i)); i++) {
        for (int rank = 1; rank <= 2; rank++) {
            tile_arg *args = fuzz_arguments(tool, kernel, rank, &count);
            guess_kinds(tool, input.data, kernel, args, count);
            if (tile_emit(kernel, args, count, TILE_FORMAT_IR, tool_buffer(tool), &tool->err) == TILE_OK ||
                !strstr(tool->err.message, "rank"))
                break;
        }
    }
}
