/* The scalar types that code is generated for. Complex numbers and structs are built from these by the specializer. */
#ifndef TILE_BASE_DTYPE_H
#define TILE_BASE_DTYPE_H

#include <stdbool.h>
#include <stdint.h>

enum dtype_kind { KIND_BOOL, KIND_SIGNED, KIND_UNSIGNED, KIND_FLOAT };

/* X(id, name, kind, bytes in memory, exponent bits, fraction bits) */
#define DTYPES(X)                                                                                                      \
    X(BOOL, "bool", KIND_BOOL, 1, 0, 0)                                                                                \
    X(I8, "int8", KIND_SIGNED, 1, 0, 0)                                                                                \
    X(I16, "int16", KIND_SIGNED, 2, 0, 0)                                                                              \
    X(I32, "int32", KIND_SIGNED, 4, 0, 0)                                                                              \
    X(I64, "int64", KIND_SIGNED, 8, 0, 0)                                                                              \
    X(U8, "uint8", KIND_UNSIGNED, 1, 0, 0)                                                                             \
    X(U16, "uint16", KIND_UNSIGNED, 2, 0, 0)                                                                           \
    X(U32, "uint32", KIND_UNSIGNED, 4, 0, 0)                                                                           \
    X(U64, "uint64", KIND_UNSIGNED, 8, 0, 0)                                                                           \
    X(F16, "float16", KIND_FLOAT, 2, 5, 10)                                                                            \
    X(BF16, "bfloat16", KIND_FLOAT, 2, 8, 7)                                                                           \
    X(F32, "float32", KIND_FLOAT, 4, 8, 23)                                                                            \
    X(F64, "float64", KIND_FLOAT, 8, 11, 52)                                                                           \
    X(TF32, "tfloat32", KIND_FLOAT, 4, 8, 10) /* a float32 whose low 13 bits are ignored */                            \
    X(E4M3, "float8_e4m3fn", KIND_FLOAT, 1, 4, 3)                                                                      \
    X(E5M2, "float8_e5m2", KIND_FLOAT, 1, 5, 2)                                                                        \
    X(E8M0, "float8_e8m0fnu", KIND_FLOAT, 1, 8, 0) /* a power of two, or NaN */                                        \
    X(E5M3, "float8_e5m3fnu", KIND_FLOAT, 1, 5, 3)                                                                     \
    X(E2M1, "float4_e2m1fn", KIND_FLOAT, 1, 2, 1) /* a byte whose high 4 bits are ignored */

#define DTYPE_AS_ENUM(id, ...) DT_##id,
enum dtype { DTYPES(DTYPE_AS_ENUM) };
enum { DTYPE_COUNT = DT_E2M1 + 1 };

struct dtype_info {
    const char *name;
    enum dtype_kind kind;
    int size, exponent_bits, fraction_bits;
};

extern const struct dtype_info dtype_table[DTYPE_COUNT];

static inline const char *dtype_name(enum dtype dtype)
{
    return dtype_table[dtype].name;
}

static inline int dtype_size(enum dtype dtype)
{
    return dtype_table[dtype].size;
}

static inline bool dtype_is_float(enum dtype dtype)
{
    return dtype_table[dtype].kind == KIND_FLOAT;
}

static inline int dtype_bits(enum dtype dtype)
{
    return dtype == DT_E2M1 ? 4 : 8 * dtype_size(dtype);
}

static inline bool float_has_sign(enum dtype dtype)
{
    return dtype != DT_E8M0 && dtype != DT_E5M3;
}

static inline bool float_has_infinity(enum dtype dtype)
{
    return dtype_size(dtype) > 1 || dtype == DT_E5M2;
}

/* Where there is no infinity, NaN is the one code of all ones. */
static inline bool float_has_nan(enum dtype dtype)
{
    return dtype != DT_E2M1;
}

/* The code of the largest finite value. */
static inline uint64_t float_largest_code(enum dtype dtype)
{
    const struct dtype_info *info = &dtype_table[dtype];
    uint64_t codes = UINT64_C(1) << (info->exponent_bits + info->fraction_bits);
    return codes - 1 - (float_has_infinity(dtype) ? UINT64_C(1) << info->fraction_bits : float_has_nan(dtype));
}

static inline bool dtype_is_signed(enum dtype dtype)
{
    return dtype_table[dtype].kind == KIND_SIGNED;
}

static inline bool dtype_is_integer(enum dtype dtype)
{
    return dtype_is_signed(dtype) || dtype_table[dtype].kind == KIND_UNSIGNED;
}

#endif
