#include "compiler/llvm/host.h"

#include "compiler/ir/fold.h"
#include "compiler/stored.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <gnu/libc-version.h>
#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct host host;
static const char *all_features; /* whatever TILE_MAX_ISA says */
static void *libm, *libmvec;

/* The levels of TILE_MAX_ISA, from the lowest. Each lists all that its model lets code use, for a bundle's needs. */
#define V3_FEATURES "+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16,+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe"
static const struct isa_level {
    const char *name, *cpu, *features;
} isa_levels[] = {
    { "sse2", "x86-64", "+sse2" },
    { "avx2", "x86-64-v3", V3_FEATURES },
    { "avx512", "x86-64-v4", V3_FEATURES ",+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl" },
};

static bool has_feature(const char *feature)
{
    size_t length = strlen(feature);
    for (const char *at = host.features; (at = strstr(at, feature)); at += length)
        if (at[length] == ',' || at[length] == '\0')
            return true;
    return false;
}

static bool is_absent(const char *feature, size_t length)
{
    for (const char *at = all_features; (at = strchr(at, '-')); at++)
        if ((at == all_features || at[-1] == ',') && strcspn(at + 1, ",") == length && !memcmp(at + 1, feature, length))
            return true;
    return false;
}

/* Each LLVM knows other features, so only one that is said to be absent counts. */
static const char *first_absent(const char *features)
{
    for (const char *at = features; (at = strchr(at, '+')); at++)
        if (is_absent(at + 1, strcspn(at + 1, ",")))
            return at + 1;
    return NULL;
}

/* To the level that is asked for, or the highest below it that this processor has: never to the processor's own model,
 * which has features beyond any level. */
static void limit_x86(void)
{
    const char *limit = getenv("TILE_MAX_ISA");
    if (!limit || !*limit)
        return;
    const struct isa_level *level = isa_levels;
    while (level < isa_levels + COUNT_OF(isa_levels) && strcmp(level->name, limit) != 0)
        level++;
    if (level == isa_levels + COUNT_OF(isa_levels)) {
        (void)snprintf(host.bad_setting, sizeof host.bad_setting,
                       "TILE_MAX_ISA must be sse2, avx2 or avx512, not '%.40s'", limit);
        return;
    }
    while (level > isa_levels && first_absent(level->features))
        level--;
    LLVMDisposeMessage((char *)host.cpu);
    host.cpu = level->cpu;
    host.features = level->features;
}

static void describe_x86(void)
{
    limit_x86();
    bool avx512 = has_feature("+avx512f") && has_feature("+avx512bw"), avx2 = has_feature("+avx2");
    host.vector_bytes = avx512 ? 64 : avx2 ? 32 : 16;
    host.vector_registers = avx512 ? 32 : 16;
    host.converts_float16 = has_feature("+f16c");
    host.masks_memory = avx2;
    libmvec = dlopen("libmvec.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (libmvec)
        host.vector_math_isa = (char)(avx512 ? 'e' : avx2 ? 'd' : 'b');
}

static bool is_x86(void)
{
    return strncmp(host.triple, "x86_64", strlen("x86_64")) == 0;
}

static void detect(void)
{
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    libm = dlopen(LIBM_SO, RTLD_LAZY | RTLD_LOCAL);
    host = (struct host){ .triple = LLVMGetDefaultTargetTriple(),
                          .cpu = LLVMGetHostCPUName(),
                          .features = LLVMGetHostCPUFeatures(),
                          .vector_bytes = 16,
                          .vector_registers = 32 };
    all_features = host.features;
    if (is_x86())
        describe_x86();
    (void)snprintf(host.processor, sizeof host.processor, "%.*s %s %s", (int)strcspn(host.triple, "-"), host.triple,
                   host.cpu, host.features);
    (void)snprintf(host.description, sizeof host.description, "%s %s glibc %s libmvec %d %s", host.triple, host.cpu,
                   gnu_get_libc_version(), host.vector_math_isa, host.features);
}

const struct host *host_get(void)
{
    pthread_once(&once, detect);
    return &host;
}

/* Beyond x86, a model implies more than its features say. */
const char *host_lacks(const char *processor)
{
    const char *own = host_get()->processor;
    for (int word = 0; word < 2; word++) {
        size_t length = strcspn(processor, " ");
        if (!processor[length] || ((word == 0 || !is_x86()) && strncmp(processor, own, length + 1) != 0))
            return processor;
        processor += length + 1;
        own += strcspn(own, " ") + 1;
    }
    return first_absent(processor);
}

static uint64_t fold_rounded(int op, int function, int dtype, int rounding, uint64_t x, uint64_t y, uint64_t z)
{
    struct ir_arith arith = { .function = stored_functions.values[function],
                              .rounding = stored_roundings.values[rounding] };
    enum dtype type = stored_dtypes.values[dtype];
    return fold_elementwise(stored_ops.values[op], type, type, (const uint64_t[]){ x, y, z }, &arith);
}

void *host_find_function(const char *name)
{
    host_get();
    if (strcmp(name, HOST_FOLD_HELPER) == 0)
        return (void *)fold_rounded;
    /* A search of libm takes in libc, which it depends on. */
    void *library = strncmp(name, "_ZGV", strlen("_ZGV")) == 0 ? libmvec : libm;
    return library ? dlsym(library, name) : NULL;
}
