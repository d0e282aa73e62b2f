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

void fuzz(struct tool *tool, tile_buffer input)
{
    if (!parses(tool, input))
        return;
    tile_module *module = fuzz_load(tool, input);
    tile_kernel *kernel;
    for (size_t i = 0, count; i < MAX_KERNELS && (kernel = tile_module_kernel_at(module, i)); i++) {
        for (int rank = 1; rank <= 2; rank++) {
            tile_arg *args = fuzz_arguments(tool, kernel, rank, &count);
            if (tile_emit(kernel, args, count, TILE_FORMAT_IR, tool_buffer(tool), &tool->err) == TILE_OK ||
                !strstr(tool->err.message, "rank"))
                break;
        }
    }
}
