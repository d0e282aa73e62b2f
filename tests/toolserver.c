/* Runs tilerun and tilec many times in one process, for harness/tools.py.
 * Standard input is a socket. A request is terminated strings: a count, a folder, then that many arguments.
 * The reply is the exit status, in one byte. */
#include "tools/command.h"

#include <stdlib.h>
#include <unistd.h>

static char *read_word(void)
{
    char *word = NULL;
    size_t size = 0;
    if (getdelim(&word, &size, '\0', stdin) > 0)
        return word;
    free(word);
    return NULL;
}

/* One device stays open, so that the CUDA context outlives each run. */
static void hold_gpu(tile_device **gpu, char **argv)
{
    for (; !*gpu && *argv; argv++)
        if (strcmp(*argv, "cuda") == 0 && tile_device_open("cuda", NULL, gpu, NULL) == TILE_OK)
            tile_synchronize(*gpu, NULL, NULL);
}

static bool serve(tile_device **gpu)
{
    char *count = read_word();
    if (!count)
        return false;
    int argc = (int)strtol(count, NULL, 10);
    char *folder = read_word(), **argv = calloc((size_t)argc + 1, sizeof *argv);
    if (!folder || !argv || chdir(folder))
        abort();
    for (int i = 0; i < argc; i++)
        if (!(argv[i] = read_word()))
            abort();

    hold_gpu(gpu, argv);
    char status = (char)tool_run(argv[0], strcmp(argv[0], "tilec") == 0 ? tilec : tilerun, argc, argv);
    /* A fault on a GPU spoils the context for good; the harness starts another server. */
    bool healthy = !*gpu || tile_synchronize(*gpu, NULL, NULL) != TILE_EDEVICE;

    for (int i = 0; i < argc; i++)
        free(argv[i]);
    free(argv);
    free(folder);
    free(count);
    return healthy && write(STDIN_FILENO, &status, 1) == 1;
}

int main(void)
{
    tile_device *gpu = NULL;
    while (serve(&gpu))
        continue;
    if (gpu)
        tile_device_close(gpu);
    return EXIT_SUCCESS;
}
