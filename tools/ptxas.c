#include "tools/ptxas.h"

#include "tools/files.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void remove_path(void *path)
{
    remove(path);
}

static char *scratch_file(struct tool *tool, const char *folder, const char *name)
{
    char *path = tool_format(tool, "%s/%s", folder, name);
    tool_defer(tool, remove_path, path);
    return path;
}

static const char *scratch_folder(struct tool *tool)
{
    const char *parent = getenv("TMPDIR");
    char *folder = tool_format(tool, "%s/tilec-XXXXXX", parent && *parent ? parent : P_tmpdir);
    if (!mkdtemp(folder))
        tool_fail(tool, "cannot make %s: %s", folder, strerror(errno));
    tool_defer(tool, remove_path, folder);
    return folder;
}

/* Returns the wait status, or -1 if the program could not be started. */
static int run_logged(const char *program, const char *const *argv, const char *log)
{
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions))
        return -1;
    pid_t child;
    int status = -1;
    if (!posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC, 0600) &&
        !posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO) &&
        !posix_spawnp(&child, program, &actions, NULL, (char *const *)argv, environ))
        waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    return status;
}

bool ptxas_assemble(struct tool *tool, tile_buffer ptx, const char *target, bool relocatable, struct assembled *result)
{
    const char *folder = scratch_folder(tool), *source = scratch_file(tool, folder, "kernel.ptx");
    const char *cubin = scratch_file(tool, folder, "kernel.cubin"), *log = scratch_file(tool, folder, "log");
    file_write(tool, source, &ptx, 1);

    const char *argv[] = { "ptxas", "-v", "-arch", target, "-o", cubin, source, relocatable ? "-c" : NULL, NULL };
    const char *toolkit = getenv("CUDA_HOME");
    int status = run_logged("ptxas", argv, log);
    if (status == -1)
        status = run_logged(tool_format(tool, "%s/bin/ptxas", toolkit ? toolkit : "/usr/local/cuda"), argv, log);
    if (status == -1)
        return false;
    result->log = file_read(tool, log);
    if (status != 0)
        tool_fail(tool, "ptxas failed:\n%s", result->log.data);
    result->cubin = file_read(tool, cubin);
    return true;
}
