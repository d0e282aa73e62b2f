/* Neighbours with the same protection count as one mapping. Unmapping some would split it, so free pages lose only
 * their memory, and wait for another object of their size. */
#include "runtime/device/cpu/pages.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CHUNK_BYTES = 1 << 20, SIZE_CLASSES = 64 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pages *free_pages[SIZE_CLASSES]; /* by the logarithm of their size */
static struct pages rest;                      /* of the newest chunk */

static struct pages **free_list(size_t size)
{
    return &free_pages[__builtin_ctzl(size)];
}

static struct pages *carve(size_t size)
{
    if (size > rest.size) {
        size_t bytes = size > CHUNK_BYTES ? size : CHUNK_BYTES;
        uint8_t *chunk = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (chunk == MAP_FAILED)
            return NULL;
        rest = (struct pages){ .start = chunk, .size = bytes };
    }
    struct pages *pages = malloc(sizeof *pages);
    if (!pages)
        return NULL;
    *pages = (struct pages){ .start = rest.start, .size = size };
    rest.start += size;
    rest.size -= size;
    return pages;
}

struct pages *pages_take(size_t bytes)
{
    size_t size = (size_t)getpagesize();
    while (size < bytes)
        size *= 2;
    pthread_mutex_lock(&lock);
    struct pages *pages = *free_list(size);
    if (pages)
        *free_list(size) = pages->next_free;
    else
        pages = carve(size);
    pthread_mutex_unlock(&lock);
    if (!pages || mprotect(pages->start, size, PROT_READ | PROT_WRITE) == 0)
        return pages;
    pages_give_back(pages);
    return NULL;
}

bool pages_seal(struct pages *pages)
{
    __builtin___clear_cache((char *)pages->start, (char *)pages->start + pages->size);
    return mprotect(pages->start, pages->size, PROT_READ | PROT_EXEC) == 0;
}

bool pages_map_file(struct pages *pages, int file, size_t offset)
{
    /* A mount that forbids execution is refused before the old pages go. */
    pages->is_file = true;
    return mmap(pages->start, pages->size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file, (off_t)offset) !=
           MAP_FAILED;
}

void pages_give_back(struct pages *pages)
{
    if (!pages)
        return;
    if (pages->is_file)
        pages->is_file =
            mmap(pages->start, pages->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED;
    (void)madvise(pages->start, pages->size, MADV_DONTNEED);
    pthread_mutex_lock(&lock);
    pages->next_free = *free_list(pages->size);
    *free_list(pages->size) = pages;
    pthread_mutex_unlock(&lock);
}
