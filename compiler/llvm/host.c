#include "compiler/llvm/host.h"

#include "compiler/ir/fold.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <gnu/libc-version.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct host host;
static void *libm, *libmvec;

static bool has_feature(const char *feature)
{
    size_t length = strlen(feature);
    for (const char *at = host.features; (at = strstr(at, feature)); at += length)
        if (at[length] == ',' || at[length] == '\0')
            return true;
    return false;
}

/* TILE_MAX_ISA holds the code to an older instruction set than the processor's. */
static void limit_x86(void)
{
    const char *limit = getenv("TILE_MAX_ISA");
    if (limit && strcmp(limit, "sse2") == 0) {
        host.cpu = "x86-64";
        host.features = "+sse2";
    } else if (limit && strcmp(limit, "avx2") == 0 && has_feature("+avx512f")) {
        host.cpu = "x86-64-v3";
        host.features = "+avx2,+f16c";
    }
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
    if (strncmp(host.triple, "x86_64", strlen("x86_64")) == 0)
        describe_x86();
    (void)snprintf(host.description, sizeof host.description, "%s %s glibc %s libmvec %d %s", host.triple, host.cpu,
                   gnu_get_libc_version(), host.vector_math_isa, host.features);
}

const struct host *host_get(void)
{
    pthread_once(&once, detect);
    return &host;
}

static uint64_t fold_rounded(enum ir_opcode code, enum ir_math function, enum dtype dtype, enum ir_rounding rounding,
                             uint64_t x, uint64_t y, uint64_t z)
{
    struct ir_arith arith = { .function = function, .rounding = rounding };
    return fold_elementwise(code, dtype, dtype, (const uint64_t[]){ x, y, z }, &arith);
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
