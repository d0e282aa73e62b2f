#include "compiler/target.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define V3_FEATURES "+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16,+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe"

const struct cpu_level_names cpu_levels[CPU_LEVEL_COUNT] = {
    [CPU_NATIVE] = { "", "", "" },
    [CPU_SSE2] = { "sse2", "x86-64", "+sse2" },
    [CPU_AVX2] = { "avx2", "x86-64-v3", V3_FEATURES },
    [CPU_AVX512] = { "avx512", "x86-64-v4", V3_FEATURES ",+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl" },
};

enum cpu_level cpu_level_limit(void)
{
    enum cpu_level level = CPU_NATIVE;
    const char *limit = HAS_CPU_LEVELS ? getenv("TILE_MAX_ISA") : NULL;
    while (limit && level < CPU_LEVEL_COUNT && strcmp(cpu_levels[level].name, limit) != 0)
        level++;
    return level;
}

enum {
    SM90 = HAS_TMA | HAS_STMATRIX | HAS_VECTOR_ATOMICS | HAS_CLUSTERS | HAS_DEPENDENT_LAUNCH | HAS_ELECT |
           HAS_TRY_WAIT | HAS_F64_M16 | HAS_TF32_CASTS | HAS_FP8_CASTS | HAS_LINEAR_PTXAS,
    NO_LLVM = INT_MAX, /* it runs the code of the row before */
};

const struct architecture architectures[] = {
    { 80, 163, 0, 0, 70, 0, 0 },
    { 86, 99, 0, 0, 71, 0, 0 },
    { 87, 163, 0, 0, 74, 0, 0 },
    { 88, 99, 0, 0, 74, 0, NO_LLVM },
    { 89, 99, HAS_FP8_MMA_SYNC | HAS_FP8_CASTS | HAS_LATE_FP8_CASTS, 0, 78, 0, 0 },
    { 90, 227, SM90 | HAS_MULTICAST, HAS_WGMMA | HAS_SETMAXNREG, 78, 80, 0 },
    { 100, 227, SM90 | HAS_MULTICAST, HAS_SETMAXNREG, 86, 86, 20 },
    { 101, 227, SM90 | HAS_MULTICAST, HAS_SETMAXNREG, 86, 86, NO_LLVM },
    { 103, 227, SM90 | HAS_MULTICAST, HAS_SETMAXNREG, 88, 88, 21 },
    { 110, 227, SM90 | HAS_MULTICAST, HAS_SETMAXNREG, 90, 90, 22 },
    { 120, 99, SM90 | HAS_FP8_MMA_SYNC, HAS_SETMAXNREG, 87, 87, 20 },
    { 121, 99, SM90 | HAS_FP8_MMA_SYNC, HAS_SETMAXNREG, 88, 88, 21 },
    { 0 },
};

const struct architecture *target_architecture(const struct target *target)
{
    const struct architecture *row = architectures;
    while (row[1].sm && row[1].sm <= target->sm)
        row++;
    return row;
}

bool target_has(const struct target *target, enum feature feature)
{
    const struct architecture *row = target_architecture(target);
    return (row->features | (target->arch_specific ? row->specific_features : 0)) & feature;
}

int target_shared_bytes(const struct target *target)
{
    return target->small_shared ? SMALL_SHARED_BYTES : target_architecture(target)->shared_kib * 1024;
}
