/* Casts between any two dtypes. Narrow floats are reached through float32, by steps that round only once in effect. */
#include "compiler/llvm/host.h"
#include "compiler/llvm/parts.h"

#include <math.h>

enum {
    F32_FRACTION_BITS = 23,
    F32_BIAS = 127,
    F32_INFINITY = 0x7f800000,
    F32_LEAST_SCALE = 1 << (F32_FRACTION_BITS - 1), /* 2^-127 */
    F16_INFINITY = 0x7c00,
    E4M3_NAN = 0x7f,
};

LLVMTypeRef half_type(struct unit *unit, enum dtype dtype)
{
    return dtype == DT_F16 ? LLVMHalfTypeInContext(unit->context) : LLVMBFloatTypeInContext(unit->context);
}

static bool gpu_has(struct unit *unit, enum feature feature)
{
    return on_gpu(unit) && target_has(&unit->job->target, feature);
}

static bool converts_float16(struct unit *unit)
{
    return on_gpu(unit) || unit->host->converts_float16;
}

static LLVMValueRef as_float(struct unit *unit, LLVMValueRef bits)
{
    return lanes_convert(unit, LLVMBitCast, bits, unit->f32);
}

static LLVMValueRef resize(struct unit *unit, LLVMValueRef value, LLVMTypeRef element, bool is_signed)
{
    return LLVMBuildIntCast2(unit->builder, value, type_like(value, element), is_signed, "");
}

static LLVMValueRef reinterpret(struct unit *unit, LLVMValueRef value, LLVMTypeRef type)
{
    return LLVMBuildBitCast(unit->builder, value, type, "");
}

/* Applies a conversion that takes and gives two lanes. */
static LLVMValueRef in_pairs(struct unit *unit, LLVMValueRef value, enum dtype dtype,
                             LLVMValueRef (*convert)(struct unit *, LLVMValueRef pair, enum dtype))
{
    int count = lane_count(value);
    if (count == 1) {
        LLVMValueRef one = lane_get(unit, convert(unit, lanes_splat(unit, lane_get(unit, value, 0), 2), dtype), 0);
        return reinterpret(unit, one, type_like(value, LLVMTypeOf(one)));
    }
    LLVMValueRef pairs[MAX_LANES / 2];
    for (int i = 0; i < count; i += 2)
        pairs[i / 2] = convert(unit, lanes_slice(unit, value, i, 2), dtype);
    return lanes_concat(unit, pairs, count / 2);
}

static bool converts_fp8(struct unit *unit)
{
    if (gpu_has(unit, HAS_LATE_FP8_CASTS))
        unit_need_ptx(unit, 81);
    return gpu_has(unit, HAS_FP8_CASTS);
}

static LLVMValueRef widen_e4m3_pair(struct unit *unit, LLVMValueRef pair, enum dtype dtype)
{
    LLVMValueRef word = reinterpret(unit, pair, unit->i16);
    word = ptx_instruction(unit, "cvt.rn.f16x2.e4m3x2", unit->i32, &word, 1);
    return reinterpret(unit, word, LLVMVectorType(half_type(unit, dtype), 2));
}

static LLVMValueRef widen_bf16_pair(struct unit *unit, LLVMValueRef pair, enum dtype dtype)
{
    LLVMValueRef word = reinterpret(unit, pair, unit->i32);
    LLVMValueRef halves[] = { binary_int(unit, LLVMShl, word, 16), binary_int(unit, LLVMAnd, word, ~0xffff) };
    for (int i = 0; i < 2; i++)
        halves[i] = reinterpret(unit, halves[i], lower_carrier(unit, dtype));
    return lanes_join(unit, halves, 2);
}

static LLVMValueRef widen_f16(struct unit *unit, LLVMValueRef bits)
{
    if (converts_float16(unit))
        return lanes_convert(unit, LLVMFPExt, lanes_convert(unit, LLVMBitCast, bits, half_type(unit, DT_F16)),
                             unit->f32);
    bits = resize(unit, bits, unit->i32, true);
    LLVMValueRef magnitude = binary_int(unit, LLVMAnd, bits, INT16_MAX);
    /* A multiplication corrects the exponent's bias, and normalizes a subnormal too. */
    LLVMValueRef moved = binary_int(unit, LLVMShl, magnitude, F32_FRACTION_BITS - dtype_table[DT_F16].fraction_bits);
    LLVMValueRef finite = lanes_bits(unit, binary_real(unit, LLVMFMul, as_float(unit, moved), 0x1p112));
    LLVMValueRef result = choose(unit, compare_int(unit, LLVMIntULT, magnitude, F16_INFINITY), finite,
                                 binary_int(unit, LLVMOr, moved, F32_INFINITY));
    return as_float(unit, binary(unit, LLVMOr, result, binary_int(unit, LLVMAnd, bits, INT32_MIN)));
}

static LLVMValueRef widen_e4m3(struct unit *unit, LLVMValueRef bits)
{
    if (converts_fp8(unit))
        return lanes_convert(unit, LLVMFPExt, in_pairs(unit, bits, DT_F16, widen_e4m3_pair), unit->f32);
    /* As a float16 with the exponent's top bit clear, it is 256 times too small. */
    LLVMValueRef moved = binary_int(unit, LLVMShl, resize(unit, bits, unit->i16, true), 7);
    LLVMValueRef value = binary_real(unit, LLVMFMul, widen_f16(unit, binary_int(unit, LLVMAnd, moved, ~0x4000)), 256);
    LLVMValueRef is_nan = compare_int(unit, LLVMIntEQ, binary_int(unit, LLVMAnd, bits, E4M3_NAN), E4M3_NAN);
    return choose(unit, is_nan, real_like(value, NAN), value);
}

static LLVMValueRef nan_if_all_ones(struct unit *unit, LLVMValueRef code, LLVMValueRef value)
{
    return choose(unit, compare_int(unit, LLVMIntEQ, code, UINT8_MAX), real_like(value, NAN), value);
}

static LLVMValueRef widen_e8m0(struct unit *unit, LLVMValueRef bits)
{
    LLVMValueRef code = resize(unit, bits, unit->i32, false),
                 moved = binary_int(unit, LLVMShl, code, F32_FRACTION_BITS);
    moved = lanes_intrinsic(unit, "llvm.umax", VALUES(moved, int_like(moved, F32_LEAST_SCALE)));
    return nan_if_all_ones(unit, code, as_float(unit, moved));
}

static LLVMValueRef widen_e5m3(struct unit *unit, LLVMValueRef bits)
{
    /* As a float16, but that the highest exponent is finite: such a value is halved, and then doubled. */
    LLVMValueRef code = resize(unit, bits, unit->i16, false), is_high = compare_int(unit, LLVMIntUGE, code, 0xf8);
    LLVMValueRef lower = choose(unit, is_high, binary_int(unit, LLVMSub, code, 8), code);
    LLVMValueRef value = widen_f16(unit, binary_int(unit, LLVMShl, lower, 7));
    return nan_if_all_ones(unit, code, choose(unit, is_high, binary_real(unit, LLVMFMul, value, 2), value));
}

static LLVMValueRef widen_e2m1(struct unit *unit, LLVMValueRef bits)
{
    /* As a float16 with the exponent's top three bits clear, it is 2^14 times too small. */
    LLVMValueRef top = binary_int(unit, LLVMShl, resize(unit, bits, unit->i16, false), 12);
    LLVMValueRef moved = binary_int(unit, LLVMAnd, binary_int(unit, LLVMAShr, top, 3), ~0x7000);
    return binary_real(unit, LLVMFMul, widen_f16(unit, moved), 0x1p14);
}

/* Any float as a float32, or a float64 as it is. */
static LLVMValueRef widen(struct unit *unit, LLVMValueRef value, enum dtype from)
{
    switch (from) {
    case DT_F16:
        return widen_f16(unit, value);
    case DT_BF16:
        if (on_gpu(unit) && lane_count(value) > 1)
            return in_pairs(unit, value, DT_F32, widen_bf16_pair);
        return as_float(unit, binary_int(unit, LLVMShl, resize(unit, value, unit->i32, false), 16));
    case DT_TF32:
        return as_float(unit, binary_int(unit, LLVMAnd, lanes_bits(unit, value), -(1 << TF32_IGNORED_BITS)));
    case DT_E5M2:
        return widen_f16(unit, binary_int(unit, LLVMShl, resize(unit, value, unit->i16, false), 8));
    case DT_E4M3:
        return widen_e4m3(unit, value);
    case DT_E8M0:
        return widen_e8m0(unit, value);
    case DT_E5M3:
        return widen_e5m3(unit, value);
    case DT_E2M1:
        return widen_e2m1(unit, value);
    default:
        return value;
    }
}

/* Where a directed mode rounds a magnitude up. NULL for the other modes. */
static LLVMValueRef rounds_outward(struct unit *unit, LLVMValueRef bits, enum ir_rounding rounding)
{
    if (rounding == ROUND_ZERO)
        return LLVMConstNull(type_like(bits, unit->i1));
    if (!is_directed(rounding))
        return NULL;
    return compare_int(unit, rounding == ROUND_DOWN ? LLVMIntSLT : LLVMIntSGE, bits, 0);
}

static LLVMValueRef shift_rounded(struct unit *unit, LLVMValueRef magnitude, LLVMValueRef count, LLVMValueRef outward,
                                  enum ir_rounding rounding)
{
    LLVMValueRef dropped = binary_int(unit, LLVMSub, binary(unit, LLVMShl, int_like(count, 1), count), 1), bias;
    if (outward) {
        bias = choose(unit, outward, dropped, int_like(dropped, 0));
    } else {
        LLVMValueRef odd = binary_int(unit, LLVMAnd, binary(unit, LLVMLShr, magnitude, count), 1);
        bias = binary(unit, LLVMAdd, binary_int(unit, LLVMLShr, dropped, 1),
                      rounding == ROUND_AWAY ? int_like(odd, 1) : odd);
    }
    return binary(unit, LLVMLShr, binary(unit, LLVMAdd, magnitude, bias), count);
}

/* The magnitude's code in a format with fewer exponent bits than float32, but for NaN. */
static LLVMValueRef encode_short_range(struct unit *unit, LLVMValueRef magnitude, enum dtype to, LLVMValueRef outward,
                                       enum ir_rounding rounding)
{
    const struct dtype_info *info = &dtype_table[to];
    int lowest_normal = F32_BIAS + 2 - (1 << (info->exponent_bits - 1));
    LLVMValueRef exponent = binary_int(unit, LLVMLShr, magnitude, F32_FRACTION_BITS);
    exponent = lanes_intrinsic(unit, "llvm.umax", VALUES(exponent, int_like(exponent, 1)));
    exponent = lanes_intrinsic(unit, "llvm.umin", VALUES(exponent, int_like(exponent, lowest_normal)));
    /* This rebiases a normal result, and leaves a subnormal one as a bare significand. */
    LLVMValueRef excess = binary_int(unit, LLVMShl, binary_int(unit, LLVMSub, exponent, 1), F32_FRACTION_BITS);
    LLVMValueRef count =
        binary(unit, LLVMSub, int_like(exponent, F32_FRACTION_BITS - info->fraction_bits + lowest_normal), exponent);
    count = lanes_intrinsic(unit, "llvm.umin", VALUES(count, int_like(count, F32_FRACTION_BITS + 3)));
    LLVMValueRef code = shift_rounded(unit, binary(unit, LLVMSub, magnitude, excess), count, outward, rounding);

    int infinity = (int)float_largest_code(to) + 1;
    LLVMValueRef limit = int_like(code, infinity - 1);
    if (to == DT_F16)
        limit = outward ? choose(unit, outward, int_like(code, infinity), limit) : int_like(code, infinity);
    if (float_has_infinity(to))
        limit = choose(unit, compare_int(unit, LLVMIntEQ, magnitude, F32_INFINITY), int_like(code, infinity), limit);
    return lanes_intrinsic(unit, "llvm.umin", VALUES(code, limit));
}

/* A magnitude's code, but for NaN. The least value is subnormal in float32. */
static LLVMValueRef encode_e8m0(struct unit *unit, LLVMValueRef magnitude, enum ir_rounding rounding)
{
    bool is_down = rounding == ROUND_ZERO || rounding == ROUND_DOWN, is_up = rounding == ROUND_UP;
    int bias = is_down ? 0 : is_up ? 2 * F32_LEAST_SCALE - 1 : F32_LEAST_SCALE;
    LLVMValueRef code = binary_int(unit, LLVMLShr, binary_int(unit, LLVMAdd, magnitude, bias), F32_FRACTION_BITS);
    code = lanes_intrinsic(unit, "llvm.umin", VALUES(code, int_like(code, (int)float_largest_code(DT_E8M0))));
    LLVMValueRef is_least =
        compare_int(unit, LLVMIntULT, magnitude, F32_LEAST_SCALE + (is_up ? 1 : F32_LEAST_SCALE / 2));
    return choose(unit, is_least, int_like(code, 0), code);
}

static LLVMValueRef narrow_with_integers(struct unit *unit, LLVMValueRef value, enum dtype to,
                                         enum ir_rounding rounding)
{
    const struct dtype_info *info = &dtype_table[to];
    int magnitude_bits = info->exponent_bits + info->fraction_bits;
    LLVMValueRef bits = lanes_bits(unit, value);
    if (!float_has_sign(to))
        bits = binary_int(unit, LLVMAnd, bits, INT32_MAX);
    LLVMValueRef outward = rounds_outward(unit, bits, rounding), code;
    if (to == DT_E8M0) {
        code = encode_e8m0(unit, bits, rounding);
    } else if (to == DT_BF16 || to == DT_TF32) {
        code = shift_rounded(unit, bits, int_like(bits, F32_FRACTION_BITS - info->fraction_bits), outward, rounding);
    } else {
        code = encode_short_range(unit, binary_int(unit, LLVMAnd, bits, INT32_MAX), to, outward, rounding);
        code =
            binary(unit, LLVMOr, code, binary_int(unit, LLVMShl, binary_int(unit, LLVMLShr, bits, 31), magnitude_bits));
    }
    code = choose(unit, compare_real(unit, LLVMRealUNO, value, 0), int_like(code, (1 << magnitude_bits) - 1), code);
    if (to == DT_TF32)
        return as_float(unit, binary_int(unit, LLVMShl, code, TF32_IGNORED_BITS));
    return resize(unit, code, lower_carrier(unit, to), false);
}

static LLVMValueRef narrow_fp8_pair(struct unit *unit, LLVMValueRef pair, enum dtype to)
{
    const char *name = to == DT_E4M3 ? "cvt.rn.satfinite.e4m3x2.f32" : "cvt.rn.satfinite.e5m2x2.f32";
    LLVMValueRef word =
        ptx_instruction(unit, name, unit->i16, VALUES(lane_get(unit, pair, 1), lane_get(unit, pair, 0)));
    /* The instruction saturates infinity too, whose code is the next one up. */
    for (int lane = 0; lane < 2 && to == DT_E5M2; lane++) {
        LLVMValueRef size = lanes_intrinsic(unit, "llvm.fabs", VALUES(lane_get(unit, pair, lane)));
        word = choose(unit, compare_real(unit, LLVMRealOEQ, size, INFINITY),
                      binary_int(unit, LLVMAdd, word, 1 << 8 * lane), word);
    }
    return reinterpret(unit, word, LLVMVectorType(unit->i8, 2));
}

/* From float32 to any narrower float. */
static LLVMValueRef narrow(struct unit *unit, LLVMValueRef value, enum dtype to, enum ir_rounding rounding)
{
    if (is_directed(rounding) || rounding == ROUND_AWAY)
        return narrow_with_integers(unit, value, to, rounding);
    if ((to == DT_F16 && converts_float16(unit)) || (to == DT_BF16 && on_gpu(unit)))
        return lanes_bits(unit, lanes_convert(unit, LLVMFPTrunc, value, half_type(unit, to)));
    if (to == DT_TF32 && gpu_has(unit, HAS_TF32_CASTS))
        return as_float(unit, ptx_instruction(unit, "cvt.rn.tf32.f32", unit->i32, &value, 1));
    if ((to == DT_E4M3 || to == DT_E5M2) && converts_fp8(unit))
        return in_pairs(unit, value, to, narrow_fp8_pair);
    return narrow_with_integers(unit, value, to, ROUND_NEAREST);
}

static LLVMValueRef magnitude_as_double(struct unit *unit, LLVMValueRef bits)
{
    return lanes_convert(unit, LLVMFPExt, as_float(unit, binary_int(unit, LLVMAnd, bits, INT32_MAX)), unit->f64);
}

/* From float64 to float32 or anything narrower. */
static LLVMValueRef narrow_double(struct unit *unit, LLVMValueRef value, enum dtype to, enum ir_rounding rounding)
{
    LLVMValueRef nearest = lanes_convert(unit, LLVMFPTrunc, value, unit->f32);
    if (to == DT_F32 && !is_directed(rounding) && rounding != ROUND_AWAY)
        return nearest;
    LLVMValueRef bits = lanes_bits(unit, nearest), size = lanes_intrinsic(unit, "llvm.fabs", &value, 1);
    LLVMValueRef got = magnitude_as_double(unit, bits);
    LLVMValueRef inexact = LLVMBuildFCmp(unit->builder, LLVMRealONE, got, size, "");
    LLVMValueRef overshot = LLVMBuildFCmp(unit->builder, LLVMRealOGT, got, size, "");
    LLVMValueRef inner = binary(unit, LLVMSub, bits, resize(unit, overshot, unit->i32, false));
    if (to != DT_F32) {
        /* An odd last bit remembers that something was dropped, which is all that the second rounding needs. */
        LLVMValueRef odd = binary(unit, LLVMOr, inner, resize(unit, inexact, unit->i32, false));
        return narrow(unit, as_float(unit, odd), to, rounding);
    }
    LLVMValueRef outer = binary_int(unit, LLVMAdd, inner, 1), outward = rounds_outward(unit, bits, rounding);
    if (outward)
        return as_float(unit, choose(unit, binary(unit, LLVMAnd, inexact, outward), outer, inner));
    LLVMValueRef both = binary(unit, LLVMFAdd, magnitude_as_double(unit, inner), magnitude_as_double(unit, outer));
    LLVMValueRef tie = LLVMBuildFCmp(unit->builder, LLVMRealOEQ, binary_real(unit, LLVMFMul, both, 0.5), size, "");
    return as_float(unit, choose(unit, binary(unit, LLVMAnd, inexact, tie), outer, bits));
}

/* Keeps at most 53 bits of a 64-bit integer, rounding to odd. */
static LLVMValueRef fit_double(struct unit *unit, LLVMValueRef value, bool is_signed)
{
    const int64_t low = (1 << 11) - 1, exact = INT64_C(1) << 53;
    LLVMValueRef sticky = binary_int(unit, LLVMAdd, binary_int(unit, LLVMAnd, value, low), low);
    LLVMValueRef rounded = binary_int(unit, LLVMAnd, binary(unit, LLVMOr, value, sticky), ~low);
    LLVMValueRef fits = is_signed ? compare_int(unit, LLVMIntULT, binary_int(unit, LLVMAdd, value, exact), 2 * exact)
                                  : compare_int(unit, LLVMIntULT, value, exact);
    return choose(unit, fits, value, rounded);
}

static LLVMValueRef integer_to_float(struct unit *unit, LLVMValueRef value, enum dtype from, enum dtype to)
{
    LLVMOpcode opcode = dtype_is_signed(from) ? LLVMSIToFP : LLVMUIToFP;
    if (to == DT_F32 || to == DT_F64)
        return lanes_convert(unit, opcode, value, lower_carrier(unit, to));
    /* An integer that float32 must round is beyond the range of a float with fewer exponent bits. */
    if (dtype_size(from) <= 2 || dtype_table[to].exponent_bits < dtype_table[DT_F32].exponent_bits)
        return narrow(unit, lanes_convert(unit, opcode, value, unit->f32), to, ROUND_NEAREST);
    if (dtype_size(from) == 8)
        value = fit_double(unit, value, dtype_is_signed(from));
    return narrow_double(unit, lanes_convert(unit, opcode, value, unit->f64), to, ROUND_NEAREST);
}

static LLVMValueRef float_to_integer(struct unit *unit, LLVMValueRef value, enum dtype to)
{
    bool is_signed = dtype_is_signed(to);
    /* Only between these types does the instruction give 0 for NaN. */
    if (on_gpu(unit) && lane_type(value) == unit->f32 && dtype_size(to) == 4 && !LLVMIsConstant(value))
        return ptx_instruction(unit, is_signed ? "cvt.rzi.s32.f32" : "cvt.rzi.u32.f32", unit->i32, &value, 1);
    int bits = 8 * dtype_size(to) - is_signed;
    int64_t max = (int64_t)(UINT64_MAX >> (64 - bits));
    double limit = ldexp(1, bits), lowest = is_signed ? -limit : 0;
    LLVMValueRef above = compare_real(unit, LLVMRealOGE, value, limit);
    value = choose(unit, compare_real(unit, LLVMRealOLT, value, lowest), real_like(value, lowest), value);
    value = choose(unit, compare_real(unit, LLVMRealOLT, value, limit), value, real_like(value, 0));
    LLVMValueRef result = lanes_convert(unit, is_signed ? LLVMFPToSI : LLVMFPToUI, value, lower_carrier(unit, to));
    return choose(unit, above, int_like(result, max), result);
}

LLVMValueRef cast_rounded(struct unit *unit, LLVMValueRef value, enum dtype from, enum dtype to,
                          enum ir_rounding rounding)
{
    if (from == to)
        return value;
    if (!dtype_is_float(from)) {
        if (to == DT_BOOL)
            return compare_int(unit, LLVMIntNE, value, 0);
        if (dtype_is_float(to))
            return integer_to_float(unit, value, from, to);
        return resize(unit, value, lower_carrier(unit, to), dtype_is_signed(from));
    }
    value = widen(unit, value, from);
    if (to == DT_BOOL)
        return compare_real(unit, LLVMRealUNE, value, 0);
    if (!dtype_is_float(to))
        return float_to_integer(unit, value, to);
    if (from == DT_F64)
        return narrow_double(unit, value, to, rounding);
    if (to == DT_F64)
        return lanes_convert(unit, LLVMFPExt, value, unit->f64);
    return to == DT_F32 ? value : narrow(unit, value, to, rounding);
}
