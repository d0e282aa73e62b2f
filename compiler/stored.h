/* The numbers that stand for the compiler's enums in a bundle, and in the CPU code that one holds. Each is a place in
 * a list here. A list may only grow at its end; the enums themselves may change freely. */
#ifndef TILE_COMPILER_STORED_H
#define TILE_COMPILER_STORED_H

#include "compiler/ir/ir.h"

struct numbering {
    int count;
    const int *values;
};

#define NUMBERING(...)                                                                                                 \
    {                                                                                                                  \
        sizeof((const int[]){ __VA_ARGS__ }) / sizeof(int), (const int[])                                              \
        {                                                                                                              \
            __VA_ARGS__                                                                                                \
        }                                                                                                              \
    }

/* The list's length, which no reader accepts, if it lacks the value. */
static inline int stored_number(const struct numbering *numbering, int value)
{
    int number = 0;
    while (number < numbering->count && numbering->values[number] != value)
        number++;
    return number;
}

static const struct numbering stored_dtypes =
    NUMBERING(DT_BOOL, DT_I8, DT_I16, DT_I32, DT_I64, DT_U8, DT_U16, DT_U32, DT_U64, DT_F16, DT_BF16, DT_F32, DT_F64,
              DT_TF32, DT_E4M3, DT_E5M2, DT_E8M0, DT_E5M3, DT_E2M1);

static const struct numbering stored_ops =
    NUMBERING(IR_ADD, IR_SUB, IR_MUL, IR_MUL_HIGH, IR_DIV, IR_FLOOR_DIV, IR_MOD, IR_FMA, IR_MIN, IR_MAX, IR_NEG, IR_ABS,
              IR_AND, IR_OR, IR_XOR, IR_SHL, IR_SHR, IR_EQ, IR_NE, IR_LT, IR_LE, IR_SELECT, IR_CAST, IR_BITCAST,
              IR_MATH, IR_POPCOUNT, IR_LEADING_ZEROS);

static const struct numbering stored_functions = NUMBERING(
    MATH_SQRT, MATH_RSQRT, MATH_CBRT, MATH_EXP, MATH_EXP2, MATH_EXPM1, MATH_LOG, MATH_LOG2, MATH_LOG10, MATH_LOG1P,
    MATH_SIN, MATH_COS, MATH_TAN, MATH_ASIN, MATH_ACOS, MATH_ATAN, MATH_SINH, MATH_COSH, MATH_TANH, MATH_ERF, MATH_ERFC,
    MATH_FLOOR, MATH_CEIL, MATH_TRUNC, MATH_RINT, MATH_ATAN2, MATH_HYPOT, MATH_POW, MATH_FMOD);

static const struct numbering stored_roundings =
    NUMBERING(ROUND_NEAREST, ROUND_ZERO, ROUND_DOWN, ROUND_UP, ROUND_AWAY, ROUND_APPROX, ROUND_FULL);

#endif
