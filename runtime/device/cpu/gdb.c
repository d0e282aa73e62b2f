/* GDB's JIT interface: a list of objects, and a function on which the debugger keeps a breakpoint. */
#include "runtime/device/cpu/debuggers.h"

#include <pthread.h>
#include <stdlib.h>

enum action { NO_ACTION, REGISTER, UNREGISTER };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct descriptor {
    uint32_t version, action;
    struct symbol_file *relevant, *first;
} descriptor = { .version = 1 };

__attribute__((noinline)) static void stop_for_debugger(void)
{
    __asm__ volatile("" ::: "memory");
}

/* Aliases, since LLVM and other compilers in the process export these names too, each for a list of its own. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
TILE_API extern struct descriptor __jit_debug_descriptor __attribute__((alias("descriptor")));
TILE_API void __jit_debug_register_code(void) __attribute__((alias("stop_for_debugger")));
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void announce(enum action action, struct symbol_file *file)
{
    descriptor.action = action;
    descriptor.relevant = file;
    stop_for_debugger();
    descriptor.action = NO_ACTION;
    descriptor.relevant = NULL;
}

struct symbol_file *symbol_file_new(const void *bytes, size_t size)
{
    struct symbol_file *file = malloc(sizeof *file + size);
    if (file)
        *file = (struct symbol_file){ .bytes = memcpy(file + 1, bytes, size), .size = size };
    return file;
}

void show_to_gdb(struct symbol_file *file)
{
    pthread_mutex_lock(&lock);
    file->next = descriptor.first;
    if (file->next)
        file->next->previous = file;
    descriptor.first = file;
    announce(REGISTER, file);
    pthread_mutex_unlock(&lock);
}

void symbol_file_free(struct symbol_file *file)
{
    pthread_mutex_lock(&lock);
    if (file && (file->previous || descriptor.first == file)) {
        *(file->previous ? &file->previous->next : &descriptor.first) = file->next;
        if (file->next)
            file->next->previous = file->previous;
        announce(UNREGISTER, file);
    }
    pthread_mutex_unlock(&lock);
    free(file);
}
