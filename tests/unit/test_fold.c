#include "compiler/ir/fold.h"
#include "tests/unit/unit.h"

#include <fenv.h>
#include <math.h>
#include <string.h>

static const enum dtype narrow_floats[] = { DT_F16, DT_BF16, DT_E4M3, DT_E5M2 };
static const uint64_t largest_codes[] = { 0x7bff, 0x7f7f, 0x7e, 0x7b };

static double value_of_code(enum dtype dtype, uint64_t code)
{
    const struct dtype_info *info = &dtype_table[dtype];
    int field = (int)(code >> info->fraction_bits);
    double fraction = ldexp((double)(code & ((1U << info->fraction_bits) - 1)), -info->fraction_bits);
    int bias = (1 << (info->exponent_bits - 1)) - 1;
    return field ? ldexp(1 + fraction, field - bias) : ldexp(fraction, 1 - bias);
}

static uint64_t rounded(enum dtype dtype, double value, enum ir_rounding rounding)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return fold_cast(DT_F64, dtype, bits, rounding);
}

static bool rounds_between(enum dtype dtype, uint64_t code)
{
    uint64_t sign = UINT64_C(1) << (8 * dtype_size(dtype) - 1);
    double low = value_of_code(dtype, code);
    double tie = (low + value_of_code(dtype, code + 1)) / 2;
    return fold_to_double(dtype, code) == low && rounded(dtype, low, ROUND_UP) == code &&
           rounded(dtype, tie, ROUND_NEAREST) == code + (code & 1) && rounded(dtype, tie, ROUND_AWAY) == code + 1 &&
           rounded(dtype, nextafter(tie, 0), ROUND_NEAREST) == code &&
           rounded(dtype, nextafter(tie, INFINITY), ROUND_NEAREST) == code + 1 &&
           rounded(dtype, -tie, ROUND_ZERO) == (sign | code) && rounded(dtype, -tie, ROUND_UP) == (sign | code) &&
           rounded(dtype, -tie, ROUND_DOWN) == (sign | (code + 1)) &&
           rounded(dtype, nextafter(low, INFINITY), ROUND_UP) == code + 1;
}

START_TEST(every_narrow_float_rounds_once)
{
    for (uint64_t code = 0; code < largest_codes[_i]; code++)
        if (!rounds_between(narrow_floats[_i], code))
            ck_abort_msg("%s, code %#x", dtype_name(narrow_floats[_i]), (unsigned)code);
}
END_TEST

static const struct {
    enum dtype dtype;
    double value;
    uint64_t bits;
} conversions[] = {
    { DT_E4M3, 1e9, 0x7e },
    { DT_E4M3, -INFINITY, 0xfe },
    { DT_E4M3, NAN, 0x7f },
    { DT_E5M2, 1e9, 0x7b },
    { DT_E5M2, INFINITY, 0x7c },
    { DT_F16, 65520, 0x7c00 },
    { DT_F16, 65519, 0x7bff },
    { DT_TF32, 1 + 0x3p-11, 0x3f804000 },
    { DT_I8, -128.9, 0x80 },
    { DT_I8, 1e300, 0x7f },
    { DT_U8, -1.5, 0 },
    { DT_I32, NAN, 0 },
    { DT_I32, -2.9, 0xfffffffe },
    { DT_I64, 0x1p63, INT64_MAX },
    { DT_U64, 0x1p63, 1ULL << 63 },
    { DT_U64, INFINITY, UINT64_MAX },
    { DT_BOOL, NAN, 1 },
    { DT_BOOL, -0.0, 0 },
    { DT_BOOL, 0x1p-1074, 1 },
    { DT_F32, -0x1p-1074, 0x80000000 },
};

START_TEST(conversions_saturate_as_the_language_says)
{
    ck_assert_uint_eq(fold_from_double(conversions[_i].dtype, conversions[_i].value), conversions[_i].bits);
}
END_TEST

START_TEST(an_integer_becomes_a_float_in_one_rounding)
{
    /* Through float64 this would land on a tie, and then go down. */
    ck_assert_uint_eq(fold_from_int(DT_F32, (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1), 0x5d800001);
    ck_assert_uint_eq(fold_cast(DT_U64, DT_F32, UINT64_MAX, ROUND_NEAREST), 0x5f800000);
}
END_TEST

static const struct {
    enum ir_opcode code;
    enum dtype dtype;
    int64_t x, y, result;
} integer_cases[] = {
    { IR_FLOOR_DIV, DT_I32, -7, 2, -4 }, { IR_FLOOR_DIV, DT_I64, INT64_MIN, -1, INT64_MIN },
    { IR_FLOOR_DIV, DT_I8, 5, 0, 0 },    { IR_FLOOR_DIV, DT_U64, -2, 2, INT64_MAX },
    { IR_MOD, DT_I32, 7, -2, -1 },       { IR_MOD, DT_I32, -7, 2, 1 },
    { IR_MOD, DT_I16, 7, 0, 0 },         { IR_SHL, DT_U8, 48, 4, 0 },
    { IR_SHL, DT_I64, 1, 64, 0 },        { IR_SHR, DT_I32, -5, -1, -1 },
    { IR_SHR, DT_U64, -1, 64, 0 },       { IR_MUL_HIGH, DT_U64, -1, -1, -2 },
    { IR_MUL_HIGH, DT_I32, -1, 5, -1 },  { IR_MIN, DT_U32, -1, 3, 3 },
    { IR_ABS, DT_I8, -128, 0, -128 },
};

START_TEST(integers_wrap_and_never_trap)
{
    enum dtype dtype = integer_cases[_i].dtype;
    uint64_t operands[] = { fold_from_int(dtype, integer_cases[_i].x), fold_from_int(dtype, integer_cases[_i].y) };
    ck_assert_int_eq(fold_to_int(dtype, fold_elementwise(integer_cases[_i].code, dtype, dtype, operands, NULL)),
                     integer_cases[_i].result);
}
END_TEST

static const struct {
    enum ir_opcode code;
    struct ir_arith arith;
    double operands[3], result;
} float_cases[] = {
    { IR_ADD, { .rounding = ROUND_UP }, { 1, 0x1p-100 }, 1 + 0x1p-23 },
    { IR_SUB, { .rounding = ROUND_ZERO }, { 1, 0x1p-100 }, 1 - 0x1p-24 },
    { IR_SUB, { .rounding = ROUND_DOWN }, { 1, 1 }, -0.0 },
    { IR_MUL, { .rounding = ROUND_ZERO }, { 0x1p100, 0x1p100 }, 0x1.fffffep127 },
    { IR_DIV, { .rounding = ROUND_DOWN }, { 1, 3 }, 0x1.555554p-2 },
    { IR_FMA, { 0 }, { 1 + 0x1p-12, 1 + 0x1p-12, 0x1p-100 }, 1 + 0x1p-11 + 0x1p-23 },
    { IR_MATH, { .function = MATH_SQRT, .rounding = ROUND_UP }, { 2 }, 0x1.6a09e8p0 },
    { IR_MATH, { .function = MATH_RINT }, { -0.5 }, -0.0 },
    { IR_MUL, { .flush_to_zero = true }, { -0x1p-126, 0.5 }, -0.0 },
    { IR_MUL, { .flush_to_zero = true }, { 0x1p-130, 0x1p20 }, 0 },
    { IR_MIN, { 0 }, { 0.0, -0.0 }, -0.0 },
    { IR_MAX, { 0 }, { -0.0, 0.0 }, 0.0 },
    { IR_MAX, { 0 }, { NAN, -3 }, -3 },
    { IR_MIN, { .propagate_nan = true }, { -3, NAN }, NAN },
};

START_TEST(floats_heed_their_flags_and_not_the_hosts)
{
    uint64_t operands[3];
    for (int i = 0; i < 3; i++)
        operands[i] = fold_from_double(DT_F32, float_cases[_i].operands[i]);
    (void)fesetround(FE_UPWARD);
    uint64_t bits = fold_elementwise(float_cases[_i].code, DT_F32, DT_F32, operands, &float_cases[_i].arith);
    ck_assert_int_eq(fegetround(), FE_UPWARD);
    (void)fesetround(FE_TONEAREST);
    ck_assert_uint_eq(bits, fold_from_double(DT_F32, float_cases[_i].result));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_narrow_float_rounds_once, 0, COUNT_OF(narrow_floats));
    tcase_add_loop_test(tests, conversions_saturate_as_the_language_says, 0, COUNT_OF(conversions));
    tcase_add_test(tests, an_integer_becomes_a_float_in_one_rounding);
    tcase_add_loop_test(tests, integers_wrap_and_never_trap, 0, COUNT_OF(integer_cases));
    tcase_add_loop_test(tests, floats_heed_their_flags_and_not_the_hosts, 0, COUNT_OF(float_cases));
}
