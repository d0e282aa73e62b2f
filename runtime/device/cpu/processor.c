#include "runtime/device/cpu/processor.h"

#if defined(__x86_64__)
#include "base/arena.h"

#include <cpuid.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

enum { BASIC, STRUCTURED, MORE_STRUCTURED, EXTENDED, LEAF_COUNT };
enum { EAX, EBX, ECX, EDX };
/* The registers that the system must save, as bits of XCR0. */
enum { YMM = 0x6, ZMM = 0xe6, APX = 1 << 19 };

/* Those that LLVM may use unasked, by its names. A bundle may list all that its maker's processor had; the others, such
 * as rdrnd, make no difference to the code. A name also stands for those that go on with a dot or a dash. */
static const struct feature_bit {
    const char *name;
    int leaf, reg, bit;
    unsigned state;
} features[] = {
    { "sse3", BASIC, ECX, 0, 0 },
    { "pclmul", BASIC, ECX, 1, 0 },
    { "ssse3", BASIC, ECX, 9, 0 },
    { "fma", BASIC, ECX, 12, YMM },
    { "cx16", BASIC, ECX, 13, 0 },
    { "sse4.1", BASIC, ECX, 19, 0 },
    { "sse4.2", BASIC, ECX, 20, 0 },
    { "movbe", BASIC, ECX, 22, 0 },
    { "popcnt", BASIC, ECX, 23, 0 },
    { "avx", BASIC, ECX, 28, YMM },
    { "f16c", BASIC, ECX, 29, YMM },
    { "bmi", STRUCTURED, EBX, 3, 0 },
    { "avx2", STRUCTURED, EBX, 5, YMM },
    { "bmi2", STRUCTURED, EBX, 8, 0 },
    { "avx512f", STRUCTURED, EBX, 16, ZMM },
    { "avx512dq", STRUCTURED, EBX, 17, ZMM },
    { "adx", STRUCTURED, EBX, 19, 0 },
    { "avx512ifma", STRUCTURED, EBX, 21, ZMM },
    { "avx512cd", STRUCTURED, EBX, 28, ZMM },
    { "avx512bw", STRUCTURED, EBX, 30, ZMM },
    { "avx512vl", STRUCTURED, EBX, 31, ZMM },
    { "avx512vbmi", STRUCTURED, ECX, 1, ZMM },
    { "avx512vbmi2", STRUCTURED, ECX, 6, ZMM },
    { "gfni", STRUCTURED, ECX, 8, 0 },
    { "vpclmulqdq", STRUCTURED, ECX, 10, YMM },
    { "avx512vnni", STRUCTURED, ECX, 11, ZMM },
    { "avx512bitalg", STRUCTURED, ECX, 12, ZMM },
    { "avx512vpopcntdq", STRUCTURED, ECX, 14, ZMM },
    { "avx512fp16", STRUCTURED, EDX, 23, ZMM },
    { "avxvnni", MORE_STRUCTURED, EAX, 4, YMM },
    { "avx512bf16", MORE_STRUCTURED, EAX, 5, ZMM },
    { "cmpccxadd", MORE_STRUCTURED, EAX, 7, 0 },
    { "avxifma", MORE_STRUCTURED, EAX, 23, YMM },
    { "avxvnniint8", MORE_STRUCTURED, EDX, 4, YMM },
    { "avxneconvert", MORE_STRUCTURED, EDX, 5, YMM },
    { "avxvnniint16", MORE_STRUCTURED, EDX, 10, YMM },
    { "avx10", MORE_STRUCTURED, EDX, 19, ZMM },
    { "egpr", MORE_STRUCTURED, EDX, 21, APX },
    { "sahf", EXTENDED, ECX, 0, 0 },
    { "lzcnt", EXTENDED, ECX, 5, 0 },
    { "sse4a", EXTENDED, ECX, 6, 0 },
    { "xop", EXTENDED, ECX, 11, YMM },
    { "fma4", EXTENDED, ECX, 16, YMM },
    { "tbm", EXTENDED, ECX, 21, 0 },
};

static unsigned leaves[LEAF_COUNT][4], saved_state;

static void detect(void)
{
    static const unsigned numbers[LEAF_COUNT][2] = { { 1, 0 }, { 7, 0 }, { 7, 1 }, { 0x80000001, 0 } };
    for (int i = 0; i < LEAF_COUNT; i++)
        __get_cpuid_count(numbers[i][0], numbers[i][1], &leaves[i][EAX], &leaves[i][EBX], &leaves[i][ECX],
                          &leaves[i][EDX]);
    if (leaves[BASIC][ECX] & bit_OSXSAVE)
        __asm__("xgetbv" : "=a"(saved_state) : "c"(0) : "edx");
}

static bool is_absent(const char *name)
{
    for (const struct feature_bit *f = features; f < features + COUNT_OF(features); f++)
        if (strncmp(name, f->name, strlen(f->name)) == 0 && strchr(",.-", name[strlen(f->name)]))
            return !(leaves[f->leaf][f->reg] >> f->bit & 1) || (saved_state & f->state) != f->state;
    return false;
}

const char *processor_lacks(const char *needs)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, detect);
    if (strncmp(needs, "x86_64 ", strlen("x86_64 ")) != 0)
        return needs;
    for (const char *at = needs; (at = strchr(at, '+')); at++)
        if (is_absent(at + 1))
            return at + 1;
    return NULL;
}
#endif
