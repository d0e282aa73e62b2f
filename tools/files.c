#include "tools/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

/* A file that does not exist yet is known by its folder's identity and its name there. */
struct used_file {
    struct used_file *next;
    struct stat identity;
    const char *new_name; /* "" if it exists */
    const char *path, *role, *subject;
};

static void note_use(struct tool *tool, struct used_file use)
{
    use.next = tool->used_files;
    use.subject = tool->subject;
    tool->used_files = memcpy(TOOL_NEW(tool, struct used_file), &use, sizeof use);
}

void file_note_input(struct tool *tool, const char *path, const char *role)
{
    struct used_file use = { .new_name = "", .path = path, .role = role };
    if (stat(path, &use.identity) == 0)
        note_use(tool, use);
}

static void close_file(void *file)
{
    fclose(file);
}

FILE *file_open(struct tool *tool, const char *path)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        tool_fail(tool, "cannot read %s: %s", path, strerror(errno));
    tool_defer(tool, close_file, file);
    struct stat info;
    if (fstat(fileno(file), &info) == 0 && S_ISDIR(info.st_mode))
        tool_fail(tool, "cannot read %s: %s", path, strerror(EISDIR));
    file_note_input(tool, path, "input");
    return file;
}

tile_buffer file_read(struct tool *tool, const char *path)
{
    enum { LIMIT_MIB = 256 };
    FILE *file = file_open(tool, path);
    struct memstream *memstream = memstream_open(tool);
    char chunk[BUFSIZ];
    for (size_t got, total = 0; (got = fread(chunk, 1, sizeof chunk, file)) > 0; total += got) {
        if (total >> 20 >= LIMIT_MIB)
            tool_fail(tool, "cannot read %s: it is larger than %d MiB", path, LIMIT_MIB);
        fwrite(chunk, 1, got, memstream->stream);
    }
    if (ferror(file))
        tool_fail(tool, "cannot read %s: %s", path, strerror(errno));
    return memstream_text(tool, memstream);
}

static bool write_parts(FILE *file, const tile_buffer *parts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fwrite(parts[i].data, 1, parts[i].size, file) != parts[i].size)
            return false;
    return true;
}

/* Returns the first error, or 0. */
static int write_and_close(FILE *file, const tile_buffer *parts, size_t count)
{
    if (!file)
        return errno;
    int error = write_parts(file, parts, count) ? 0 : errno;
    return fclose(file) && !error ? errno : error;
}

static const char *sibling(struct tool *tool, const char *path, const char *name)
{
    return tool_format(tool, "%.*s%s", (int)(basename(path) - path), path, name);
}

/* Where a symbolic link leads, even if nothing is there yet: renaming over the link would cut it. */
static const char *follow_links(struct tool *tool, const char *path)
{
    for (int i = 0; i < MAX_LINKS; i++) {
        char *target = tool_alloc(tool, PATH_MAX + 1, 1);
        if (readlink(path, target, PATH_MAX) < 0)
            return path;
        path = target[0] == '/' ? target : sibling(tool, path, target);
    }
    tool_fail(tool, "cannot write %s: %s", path, strerror(ELOOP));
}

struct staged_file {
    const char *name, *path; /* as given, and past any links */
    char *temporary;         /* NULL once it is renamed */
};

static void discard(void *object)
{
    const struct staged_file *staged = object;
    if (staged->temporary)
        unlink(staged->temporary);
}

static int stage(struct output_set *outputs, const char *name, mode_t mode, const tile_buffer *parts, size_t count)
{
    struct tool *tool = outputs->tool;
    struct staged_file *staged = TOOL_NEW(tool, struct staged_file);
    *staged = (struct staged_file){ name, follow_links(tool, name), NULL };
    char *temporary = tool_format(tool, "%s", sibling(tool, staged->path, ".tile-XXXXXX"));
    TOOL_PUSH(tool, outputs->files, outputs->count, staged);
    tool_defer(tool, discard, staged);
    int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0)
        return errno;
    staged->temporary = temporary;
    fchmod(file, mode); /* some file systems have no modes */
    return write_and_close(fdopen(file, "wb"), parts, count);
}

static mode_t new_file_mode(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_standard_output(const struct stat *file)
{
    struct stat output;
    return fstat(STDOUT_FILENO, &output) == 0 && same_file(file, &output);
}

void file_claim_output(struct tool *tool, const char *path, const char *updated)
{
    struct used_file use = { .new_name = "", .path = path, .role = "output" };
    if (!path || strcmp(path, "-") == 0)
        return;
    if (stat(path, &use.identity) != 0) {
        const char *target = follow_links(tool, path);
        use.new_name = basename(target);
        if (stat(sibling(tool, target, "."), &use.identity) != 0)
            return; /* the write will say why */
    } else if (!S_ISREG(use.identity.st_mode)) {
        return;
    }
    for (const struct used_file *other = tool->used_files; other; other = other->next)
        if (same_file(&other->identity, &use.identity) && strcmp(other->new_name, use.new_name) == 0 &&
            !(updated && other->subject && strcmp(other->subject, updated) == 0))
            tool_fail(tool, "cannot write %s: it is the %s file %s; choose another name", path, other->role,
                      other->path);
    if (!is_standard_output(&use.identity)) /* where one output follows another */
        note_use(tool, use);
}

static void put(struct output_set *outputs, const char *path, const tile_buffer *parts, size_t count)
{
    struct stat old;
    bool exists = path && stat(path, &old) == 0;
    if (!path || strcmp(path, "-") == 0 || (exists && is_standard_output(&old))) {
        write_parts(stdout, parts, count); /* tool_run checks for errors */
        return;
    }
    int error;
    if (exists && !S_ISREG(old.st_mode))
        error = write_and_close(fopen(path, "wbe"), parts, count);
    else if (exists && access(path, W_OK))
        error = errno;
    else
        error = stage(outputs, path, exists ? old.st_mode & 0777 : new_file_mode(), parts, count);
    if (error)
        tool_fail(outputs->tool, "cannot write %s: %s", path, strerror(error));
}

void outputs_write(struct output_set *outputs, const char *path, const tile_buffer *parts, size_t count)
{
    file_claim_output(outputs->tool, path, NULL);
    put(outputs, path, parts, count);
}

void outputs_commit(const struct output_set *outputs)
{
    for (size_t i = 0; i < outputs->count; i++) {
        struct staged_file *staged = outputs->files[i];
        if (rename(staged->temporary, staged->path))
            tool_fail(outputs->tool, "cannot write %s: %s", staged->name, strerror(errno));
        staged->temporary = NULL;
    }
}

void file_write(struct tool *tool, const char *path, const tile_buffer *parts, size_t count)
{
    struct output_set outputs = { .tool = tool };
    put(&outputs, path, parts, count);
    outputs_commit(&outputs);
}

char *path_with_suffix(struct tool *tool, const char *path, const char *suffix)
{
    const char *dot = strrchr(basename(path), '.');
    return tool_format(tool, "%.*s%s", (int)(dot ? (size_t)(dot - path) : strlen(path)), path, suffix);
}
