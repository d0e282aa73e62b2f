#include "compiler/llvm/guard.h"

#include <dlfcn.h>
#include <llvm-c/ErrorHandling.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { STEP_BYTES = 2 << 20, RESERVE_BYTES = 8 << 20, BYTES_TO_SPARE = 3 * RESERVE_BYTES };

/* C++ has these hooks, and LLVM's C interface lacks them. */
#define SET_NEW_HANDLER "_ZSt15set_new_handlerPFvvE"
#define THROW_BAD_ALLOC "_ZSt17__throw_bad_allocv"
typedef void new_handler(void);
typedef void bad_alloc_handler(void *context, const char *reason, bool diagnose);
void install_bad_alloc_handler(bad_alloc_handler *handler,
                               void *context) __asm__("_ZN4llvm31install_bad_alloc_error_handlerEPFvPvPKcbES0_");

struct guard {
    jmp_buf escape;
    char *reason;
};

static _Thread_local struct guard *current;
static new_handler *hosts_handler, *throw_bad_alloc;

/* In each of these, other code in the process gets what it would have had. */

static void on_fatal_error(const char *reason)
{
    if (!current) {
        (void)fprintf(stderr, "LLVM ERROR: %s\n", reason);
        return;
    }
    (void)snprintf(current->reason, GUARD_REASON_SIZE, "%s", reason);
    longjmp(current->escape, GUARD_GAVE_UP);
}

static void on_failed_new(void)
{
    if (current)
        longjmp(current->escape, GUARD_NO_MEMORY);
    (hosts_handler ? hosts_handler : throw_bad_alloc)();
}

static void on_failed_malloc(void *context, const char *reason, bool diagnose)
{
    (void)context, (void)reason, (void)diagnose;
    if (current)
        longjmp(current->escape, GUARD_NO_MEMORY);
    throw_bad_alloc();
}

/* By name, since the plugin is not linked with the C++ library that LLVM brings. */
void guard_install(void)
{
    new_handler *(*set_new_handler)(new_handler *) = dlsym(RTLD_DEFAULT, SET_NEW_HANDLER);
    throw_bad_alloc = dlsym(RTLD_DEFAULT, THROW_BAD_ALLOC);
    LLVMInstallFatalErrorHandler(on_fatal_error);
    if (!set_new_handler || !throw_bad_alloc)
        return;
    hosts_handler = set_new_handler(on_failed_new);
    install_bad_alloc_handler(on_failed_malloc, NULL);
}

static enum guard_outcome call_within(struct guard *guard, void (*work)(void *context), void *context)
{
    switch (setjmp(guard->escape)) {
    case GUARD_RETURNED:
        work(context);
        return GUARD_RETURNED;
    case GUARD_NO_MEMORY:
        return GUARD_NO_MEMORY;
    default:
        return GUARD_GAVE_UP;
    }
}

/* What LLVM takes before it runs out is lost. So where memory can be spared, some is kept from it, for the program to
 * go on with. */
enum guard_outcome guard_call(void (*work)(void *context), void *context, char reason[GUARD_REASON_SIZE])
{
    struct guard guard;
    guard.reason = reason;
    char *reserve =
        mmap(NULL, RESERVE_BYTES + BYTES_TO_SPARE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserve != MAP_FAILED)
        (void)munmap(reserve + RESERVE_BYTES, BYTES_TO_SPARE);
    current = &guard;
    enum guard_outcome outcome = call_within(&guard, work, context);
    current = NULL;
    if (reserve != MAP_FAILED)
        (void)munmap(reserve, RESERVE_BYTES);
    return outcome;
}

bool llvm_has_room(void)
{
    void *volatile trial = malloc(STEP_BYTES);
    bool has_room = trial;
    free(trial);
    return has_room;
}
