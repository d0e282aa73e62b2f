#include "compiler/llvm/host.h"

#include "compiler/code.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct host hosts[CPU_LEVEL_COUNT];
static void *libmvec;

/* `name` ends at a comma, if there is one. */
static bool lists(const char *features, char sign, const char *name)
{
    size_t length = strcspn(name, ",");
    for (const char *at = features; (at = strchr(at, sign)); at++)
        if ((at == features || at[-1] == ',') && strcspn(at + 1, ",") == length && !memcmp(at + 1, name, length))
            return true;
    return false;
}

/* Each LLVM knows other features, so only one that is said to be absent counts. */
static bool has_level(const char *features, enum cpu_level level)
{
    for (const char *at = cpu_levels[level].features; (at = strchr(at, '+')); at++)
        if (lists(features, '-', at + 1))
            return false;
    return true;
}

static void describe_x86(struct host *host)
{
    bool avx512 = lists(host->features, '+', "avx512f") && lists(host->features, '+', "avx512bw");
    bool avx2 = lists(host->features, '+', "avx2");
    host->vector_bytes = avx512 ? 64 : avx2 ? 32 : 16;
    host->vector_registers = avx512 ? 32 : 16;
    host->converts_float16 = lists(host->features, '+', "f16c");
    host->masks_memory = avx2;
    if (libmvec)
        host->vector_math_isa = (char)(avx512 ? 'e' : avx2 ? 'd' : 'b');
}

static void describe(struct host *host, const char *triple, const char *cpu, const char *features)
{
    *host =
        (struct host){ .triple = triple, .cpu = cpu, .features = features, .vector_bytes = 16, .vector_registers = 32 };
    if (strncmp(triple, "x86_64", strlen("x86_64")) == 0)
        describe_x86(host);
    (void)snprintf(host->processor, sizeof host->processor, "%.*s %s %s", (int)strcspn(triple, "-"), triple, cpu,
                   features);
    (void)snprintf(host->description, sizeof host->description, "%s %s glibc %s libmvec %d %s", triple, cpu,
                   gnu_get_libc_version(), host->vector_math_isa, features);
}

/* Under TILE_MAX_ISA, native code is for that level, or the highest below it that this processor has: never for the
 * processor's own model, which has features beyond any level. */
static void detect(void)
{
    static const char *volatile triple, *volatile cpu, *volatile features; /* never freed */
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    libmvec = dlopen(VECTOR_MATH_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
    triple = LLVMGetDefaultTargetTriple();
    cpu = LLVMGetHostCPUName();
    features = LLVMGetHostCPUFeatures();
    for (enum cpu_level level = CPU_NATIVE; level < CPU_LEVEL_COUNT; level++)
        describe(&hosts[level], triple, level ? cpu_levels[level].model : cpu,
                 level ? cpu_levels[level].features : features);
    enum cpu_level limit = cpu_level_limit() % CPU_LEVEL_COUNT;
    while (limit > CPU_SSE2 && !has_level(features, limit))
        limit--;
    if (limit)
        describe(&hosts[CPU_NATIVE], triple, cpu_levels[limit].model, cpu_levels[limit].features);
}

const struct host *host_get(enum cpu_level level)
{
    pthread_once(&once, detect);
    return &hosts[level];
}

bool host_has_vector_function(const char *name)
{
    return libmvec && dlsym(libmvec, name);
}
