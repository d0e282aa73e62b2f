/* What code is made for, and what each GPU architecture can do. */
#ifndef TILE_COMPILER_TARGET_H
#define TILE_COMPILER_TARGET_H

#include <stdbool.h>

enum target_kind { TARGET_CPU, TARGET_PTX, TARGET_EMULATOR };

/* What host code may use: this processor's own features, or a level of x86-64. */
enum cpu_level { CPU_NATIVE, CPU_SSE2, CPU_AVX2, CPU_AVX512, CPU_LEVEL_COUNT };

#if defined(__x86_64__)
enum { HAS_CPU_LEVELS = true };
#else
enum { HAS_CPU_LEVELS = false };
#endif

struct target {
    enum target_kind kind;
    int sm;             /* 80 for sm_80; 0 on the CPU */
    bool arch_specific; /* the "a" of sm_90a */
    bool small_shared;  /* for a later GPU that has only SMALL_SHARED_BYTES */
    enum cpu_level cpu_level;
};

/* By LLVM's names. The features are all that the model lets code use, for a bundle's needs. */
extern const struct cpu_level_names {
    const char *name, *model, *features;
} cpu_levels[CPU_LEVEL_COUNT];

/* The level that TILE_MAX_ISA names: CPU_NATIVE if it is not set, and CPU_LEVEL_COUNT if it is no level. */
enum cpu_level cpu_level_limit(void);

/* The least shared memory that any GPU allows a block. sm_86, sm_89 and sm_120 have it, and run code for sm_80. */
enum { SMALL_SHARED_BYTES = 99 * 1024 };

enum feature {
    HAS_TMA = 1, /* with the async proxy, and mbarriers that count bytes */
    HAS_MULTICAST = 2,
    HAS_STMATRIX = 4,
    HAS_VECTOR_ATOMICS = 8,
    HAS_FP8_MMA_SYNC = 16, /* in hardware: the assembler emulates it elsewhere */
    HAS_WGMMA = 32,
    HAS_SETMAXNREG = 64,
    HAS_CLUSTERS = 128,
    HAS_DEPENDENT_LAUNCH = 256,
    HAS_ELECT = 512,
    HAS_TRY_WAIT = 1024,   /* on an mbarrier */
    HAS_F64_M16 = 2048,    /* mma.sync on 16 rows of float64, not just 8 */
    HAS_TF32_CASTS = 4096, /* to nearest even */
    HAS_FP8_CASTS = 8192,
    HAS_LATE_FP8_CASTS = 16384, /* they came to this architecture only with PTX 8.1 */
    HAS_LINEAR_PTXAS = 32768,   /* its time is not quadratic in a basic block's length */
};

struct architecture {
    int sm, shared_kib;
    unsigned features, specific_features;  /* of the plain target; what the one with an "a" adds */
    int ptx_version, specific_ptx_version; /* the lowest for each; 0 if there is no such target */
    int first_llvm;                        /* the first version that knows it */
};

/* In order, and ended by a row of zeros. */
extern const struct architecture architectures[];

/* A GPU that has no row counts as the one before it. */
const struct architecture *target_architecture(const struct target *target);
bool target_has(const struct target *target, enum feature feature);
/* The bytes of shared memory that one block may have. */
int target_shared_bytes(const struct target *target);

#endif
