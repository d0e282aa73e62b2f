#include "runtime/cache/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define ENTRY_SUFFIX ".tilecache"
#define TEMPORARY_SUFFIX ".XXXXXX"
#define KEPT_SUFFIX ": tuning results" /* of the label */
#define DEFAULT_CAPACITY ((uint64_t)2 << 30)

enum { KEY_DIGITS = 32, MAX_FILES = 65536, MAX_FILE_BYTES = 1 << 30, ABANDONED_SECONDS = 600 };

/* A terminated label and the contents follow. */
struct entry_header {
    struct ir_hash checksum; /* of all that follows it */
    struct ir_hash key;
};

static bool parse_capacity(const char *text, uint64_t *capacity)
{
    static const char units[] = "KkMmGg";
    size_t digits = strspn(text, "0123456789");
    const char *unit = text[digits] ? strchr(units, text[digits]) : NULL;
    int shift = unit ? 10 * (int)((unit - units) / 2 + 1) : 0;
    uint64_t number = strtoull(text, NULL, 10);
    *capacity = number > UINT64_MAX >> shift ? UINT64_MAX : number << shift;
    return digits && !text[digits + (unit != NULL)];
}

static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

tile_status disk_open(struct disk *disk, const char *folder, tile_error *err)
{
    *disk = (struct disk){ .capacity = DEFAULT_CAPACITY, .lock = PTHREAD_MUTEX_INITIALIZER };
    const char *size = variable("TILE_CACHE_SIZE"), *below = "";
    if (size && !parse_capacity(size, &disk->capacity))
        return FAIL(err, TILE_EARG, "TILE_CACHE_SIZE is '%s', but must be a whole number with K, M or G after it",
                    size);
    folder = folder && *folder ? folder : variable("TILE_CACHE_DIR");
    if (!folder) {
        bool standard = variable("XDG_CACHE_HOME");
        folder = variable(standard ? "XDG_CACHE_HOME" : "HOME");
        below = standard ? "/tile" : "/.cache/tile";
    }
    if (!folder || strcmp(folder, "off") == 0 || asprintf(&disk->folder, "%s%s", folder, below) >= 0)
        return TILE_OK;
    disk->folder = NULL;
    return FAIL_NO_MEMORY(err);
}

void disk_close(struct disk *disk)
{
    free(disk->folder);
    pthread_mutex_destroy(&disk->lock);
}

static void close_file(void *file)
{
    close((int)(intptr_t)file);
}

const char *read_and_close(struct task *task, int file, size_t *size)
{
    task_defer(task, close_file, (void *)(intptr_t)file);
    struct stat status;
    char *bytes = NULL;
    *size = 0;
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= MAX_FILE_BYTES) {
        bytes = arena_alloc(&task->arena, status.st_size + 1, 1);
        for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(file, bytes + *size, status.st_size - *size))) > 0;)
            *size += got;
    }
    task_release(task);
    return bytes;
}

static const char *entry_path(struct task *task, const struct disk *disk, struct ir_hash key)
{
    return arena_printf(&task->arena, "%s/%016" PRIx64 "%016" PRIx64 ENTRY_SUFFIX, disk->folder, key.high, key.low);
}

static int open_to_read(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

static bool holds_tuning_results(int file)
{
    char chunk[256], ending[sizeof KEPT_SUFFIX];
    off_t start = sizeof(struct entry_header), end = start;
    for (ssize_t got; (got = pread(file, chunk, sizeof chunk, end)) > 0; end += got) {
        const char *terminator = memchr(chunk, '\0', got);
        if (!terminator)
            continue;
        off_t first = end + (terminator - chunk) + 1 - (off_t)sizeof ending;
        return first >= start && pread(file, ending, sizeof ending, first) == sizeof ending &&
               memcmp(ending, KEPT_SUFFIX, sizeof ending) == 0;
    }
    return false;
}

/* Code will be run, so it counts only if no other user can have written it. If one can, errno is 0. */
static int open_entry(const char *path)
{
    struct stat status;
    int file = open_to_read(path);
    if (file < 0 ||
        (fstat(file, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH))))
        return file;
    close(file);
    errno = 0;
    return -1;
}

static struct ir_hash checksum(const char *bytes, size_t size)
{
    return hash_bytes(bytes + sizeof(struct ir_hash), size - sizeof(struct ir_hash));
}

bool disk_load(struct task *task, const struct disk *disk, struct ir_hash key, struct wire *wire, task_work *work,
               void *context)
{
    int file = disk->folder ? open_entry(entry_path(task, disk, key)) : -1;
    if (file < 0)
        return false;
    futimens(file, NULL); /* the time of last use, which orders evictions */
    size_t size;
    const char *bytes = read_and_close(task, file, &size);
    const struct entry_header *header = (const struct entry_header *)bytes;
    if (size <= sizeof *header || !hash_equal(header->key, key) || !hash_equal(header->checksum, checksum(bytes, size)))
        return false;
    size_t start = sizeof *header + strlen(bytes + sizeof *header) + 1;
    if (start > size)
        return false;
    *wire = wire_reader(task, &task->arena, bytes + start, size - start);
    return task_try(task, work, context) == TILE_OK;
}

struct file {
    const char *path;
    uint64_t size;
    struct timespec used;
    bool is_temporary;
};

struct folder_scan {
    struct file *files; /* the least recently used first */
    size_t count;
    uint64_t bytes;
};

static int by_use(const void *left, const void *right)
{
    const struct timespec *a = &((const struct file *)left)->used, *b = &((const struct file *)right)->used;
    if (a->tv_sec != b->tv_sec)
        return a->tv_sec < b->tv_sec ? -1 : 1;
    return (a->tv_nsec > b->tv_nsec) - (a->tv_nsec < b->tv_nsec);
}

static void close_folder(void *folder)
{
    closedir(folder);
}

/* A file that cannot be read may be another user's results. */
static bool must_stay(const struct file *entry)
{
    if (entry->is_temporary && time(NULL) - entry->used.tv_sec > ABANDONED_SECONDS)
        return false;
    int file = open_to_read(entry->path);
    if (file < 0)
        return errno != ENOENT && errno != ELOOP;
    bool kept = holds_tuning_results(file);
    close(file);
    return kept;
}

/* Whatever else the folder holds is not ours to count or remove. */
static bool is_our_name(const char *name)
{
    return strspn(name, "0123456789abcdef") == KEY_DIGITS &&
           strncmp(name + KEY_DIGITS, ENTRY_SUFFIX, strlen(ENTRY_SUFFIX)) == 0;
}

static struct folder_scan scan_folder(struct task *task, const struct disk *disk)
{
    struct folder_scan scan = { 0 };
    DIR *folder = disk->folder ? opendir(disk->folder) : NULL;
    if (!folder)
        return scan;
    task_defer(task, close_folder, folder);
    for (const struct dirent *item; (item = readdir(folder));) {
        struct stat status;
        if (!is_our_name(item->d_name) || fstatat(dirfd(folder), item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        struct file file = { arena_printf(&task->arena, "%s/%s", disk->folder, item->d_name), status.st_size,
                             status.st_mtim, strlen(item->d_name) > KEY_DIGITS + strlen(ENTRY_SUFFIX) };
        ARENA_PUSH(&task->arena, scan.files, scan.count, file);
        scan.bytes += file.size;
    }
    task_release(task);
    if (scan.count)
        qsort(scan.files, scan.count, sizeof *scan.files, by_use);
    return scan;
}

/* Scans are spaced in proportion to the folder's size, so that a store takes constant time on average. */
static void make_room(struct task *task, struct disk *disk, size_t stored)
{
    task_lock(task, &disk->lock, NULL);
    disk->bytes += stored;
    if (disk->stores_until_scan-- == 0 || disk->bytes > disk->capacity) {
        disk->stores_until_scan = 0;
        struct folder_scan scan = scan_folder(task, disk);
        uint64_t goal = scan.bytes > disk->capacity ? disk->capacity - disk->capacity / 16 : disk->capacity;
        size_t left = scan.count;
        for (size_t i = 0; i < scan.count; i++) {
            const struct file *file = &scan.files[i];
            bool abandoned = file->is_temporary && time(NULL) - file->used.tv_sec > ABANDONED_SECONDS;
            if ((abandoned || scan.bytes > goal || left > MAX_FILES) &&
                (must_stay(file) || unlink(file->path) == 0 || errno == ENOENT)) { /* what stays does not count */
                scan.bytes -= file->size;
                left--;
            }
        }
        disk->bytes = scan.bytes;
        disk->stores_until_scan = left / 64;
    }
    task_release(task);
}

static void make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

static int write_whole(int file, const struct text *entry, bool durably)
{
    for (size_t done = 0; done < entry->length;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(file, entry->chars + done, entry->length - done));
        if (written < 0)
            return errno;
        done += written;
    }
    return durably && fsync(file) != 0 ? errno : 0;
}

/* Readers see the whole file or none of it. Returns 0 or an errno. */
static int publish(struct task *task, const char *path, const struct text *entry, bool durably)
{
    struct rlimit limit; /* writing past it would raise a signal */
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || entry->length > limit.rlim_cur)
        return EFBIG;
    char *temporary = (char *)arena_printf(&task->arena, "%s" TEMPORARY_SUFFIX, path);
    make_folders(temporary);
    int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0)
        return errno;
    int error = write_whole(file, entry, durably);
    if ((close(file) != 0 || (!error && rename(temporary, path) != 0)) && !error)
        error = errno;
    if (error)
        unlink(temporary);
    return error;
}

static struct text make_entry(struct task *task, struct ir_hash key, const char *label, const struct text *contents)
{
    struct text entry = { .arena = &task->arena };
    struct entry_header header = { .key = key };
    text_append(&entry, (const char *)&header, sizeof header);
    text_append(&entry, label, strlen(label) + 1);
    text_append(&entry, text_string(contents), contents->length);
    header.checksum = checksum(entry.chars, entry.length);
    memcpy(entry.chars, &header, sizeof header);
    return entry;
}

void disk_store(struct task *task, struct disk *disk, struct ir_hash key, const char *label,
                const struct text *contents)
{
    if (!disk->folder)
        return;
    struct text entry = make_entry(task, key, label, contents);
    if (entry.length <= disk->capacity && publish(task, entry_path(task, disk, key), &entry, false) == 0)
        make_room(task, disk, entry.length);
}

static const char *explain(struct task *task, const char *action, const char *path, int error)
{
    return arena_printf(&task->arena, "cannot %s %s: %s", action, path, strerror(error));
}

const char *disk_reserve(struct task *task, const struct disk *disk, struct ir_hash key)
{
    if (!disk->folder)
        return "the disk cache is off";
    char *path = (char *)entry_path(task, disk, key);
    make_folders(path);
    int file = open_entry(path);
    if (file < 0 && errno != ENOENT) /* the results in it would be lost */
        return errno ? explain(task, "read", path, errno)
                     : arena_printf(&task->arena, "%s belongs to another user, or can be written by one", path);
    if (file >= 0)
        close(file);
    int folder = open(disk->folder, O_RDONLY | O_CLOEXEC | O_DIRECTORY);
    if (folder < 0)
        return explain(task, "open", disk->folder, errno);
    task_defer(task, close_file, (void *)(intptr_t)folder);
    TEMP_FAILURE_RETRY(flock(folder, LOCK_EX)); /* a file system with no locks still gets whole files */
    return NULL;
}

const char *disk_keep(struct task *task, const struct disk *disk, struct ir_hash key, const char *label,
                      const struct text *contents)
{
    struct text entry = make_entry(task, key, arena_printf(&task->arena, "%s" KEPT_SUFFIX, label), contents);
    const char *path = entry_path(task, disk, key);
    int error = publish(task, path, &entry, true);
    return error ? explain(task, "write", path, error) : NULL;
}

const char *disk_list(struct task *task, const struct disk *disk)
{
    struct folder_scan scan = scan_folder(task, disk);
    struct text listing = { .arena = &task->arena };
    for (size_t i = scan.count; i-- > 0;) {
        const struct file *entry = &scan.files[i];
        int file = entry->is_temporary ? -1 : open_entry(entry->path);
        if (file < 0)
            continue;
        char label[256] = { 0 }, used[32] = { 0 };
        bool labelled = pread(file, label, sizeof label - 1, sizeof(struct entry_header)) > 0;
        close(file);
        for (char *byte = label; *byte; byte++)
            *byte = (char)((unsigned char)*byte < ' ' ? '?' : *byte);
        struct tm calendar;
        if (localtime_r(&entry->used.tv_sec, &calendar))
            strftime(used, sizeof used, "%Y-%m-%d %H:%M", &calendar);
        text_printf(&listing, "%.12s %9" PRIu64 "  %s  %s\n", strrchr(entry->path, '/') + 1, entry->size, used,
                    labelled ? label : "(damaged)");
    }
    return text_string(&listing);
}

void disk_clear(struct task *task, const struct disk *disk)
{
    struct folder_scan scan = scan_folder(task, disk);
    for (size_t i = 0; i < scan.count; i++)
        if (!must_stay(&scan.files[i]) && unlink(scan.files[i].path) != 0 && errno != ENOENT)
            task_fail(task, TILE_EIO, "cannot remove %s: %s", scan.files[i].path, strerror(errno));
}
