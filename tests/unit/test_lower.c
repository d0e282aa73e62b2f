/* Every element-wise op, on every dtype and in every mode: host code agrees with the constant folder, and the PTX
 * assembles. */
#include "compiler/ir/build.h"
#include "compiler/ir/fold.h"
#include "compiler/llvm/lanes.h"
#include "compiler/llvm/lower.h"
#include "runtime/device/cpu/object.h"
#include "tests/unit/rig.h"

#include <llvm/Config/llvm-config.h>
#include <math.h>
#include <stdlib.h>

enum { MAX_CASES = 256, WIDEST = 16, ROUNDS = 20000, MAX_ULPS = 4 };

struct lowering {
    enum ir_opcode code;
    enum dtype result;
    struct ir_arith arith;
};

/* Operands and results travel as rows of WIDEST zero-extended words. */
struct trial {
    enum dtype input;
    int lanes, count;
    struct lowering cases[MAX_CASES];
};

typedef uint64_t row[WIDEST];
typedef void trial_code(row *operands, row *results);

static void add_case(struct trial *t, enum ir_opcode code, enum dtype result, struct ir_arith arith)
{
    ck_assert_int_lt(t->count, MAX_CASES);
    t->cases[t->count++] = (struct lowering){ code, result, arith };
}

static void add_plain(struct trial *t, enum ir_opcode first, enum ir_opcode last)
{
    for (enum ir_opcode code = first; code <= last; code++)
        add_case(t, code, ir_is_comparison(code) ? DT_BOOL : t->input, (struct ir_arith){ 0 });
}

static void add_float_cases(struct trial *t)
{
    static const enum ir_opcode rounded[] = { IR_ADD, IR_SUB, IR_MUL, IR_DIV, IR_FMA, IR_MATH };
    bool wide = dtype_size(t->input) >= 4;
    for (int flush = 0; flush <= (t->input == DT_F32); flush++) {
        struct ir_arith arith = { .function = MATH_SQRT, .flush_to_zero = flush };
        for (arith.rounding = ROUND_NEAREST; arith.rounding <= ROUND_UP; arith.rounding++)
            for (size_t i = 0; i < COUNT_OF(rounded) - !wide; i++)
                add_case(t, rounded[i], t->input, arith);
        for (int i = 0; i < 4; i++)
            add_case(t, i & 1 ? IR_MAX : IR_MIN, t->input,
                     (struct ir_arith){ .flush_to_zero = flush, .propagate_nan = i & 2 });
        for (enum ir_math f = MATH_RSQRT; f <= MATH_FMOD && wide; f++)
            if (!flush || f == MATH_EXP2 || f == MATH_RSQRT)
                add_case(t, IR_MATH, t->input, (struct ir_arith){ .function = f, .flush_to_zero = flush });
    }
    for (enum ir_rounding mode = ROUND_APPROX; mode <= ROUND_FULL && t->input == DT_F32; mode++) {
        add_case(t, IR_DIV, DT_F32, (struct ir_arith){ .rounding = mode, .flush_to_zero = true });
        add_case(t, IR_DIV, DT_F32, (struct ir_arith){ .rounding = mode });
        add_case(t, IR_MATH, DT_F32, (struct ir_arith){ MATH_SQRT, .rounding = mode });
        add_case(t, IR_MATH, DT_F32, (struct ir_arith){ MATH_EXP, .rounding = mode });
        add_case(t, IR_MATH, DT_F32, (struct ir_arith){ MATH_TANH, .rounding = mode });
    }
    add_plain(t, IR_NEG, IR_ABS);
    add_plain(t, IR_EQ, IR_LE);
}

static void list_cases(struct trial *t)
{
    enum dtype input = t->input;
    for (int to = 0; to < DTYPE_COUNT; to++) {
        enum ir_rounding last = dtype_is_float(input) && dtype_is_float(to) ? ROUND_AWAY : ROUND_NEAREST;
        for (enum ir_rounding mode = ROUND_NEAREST; mode <= last && to != (int)input; mode++)
            add_case(t, IR_CAST, to, (struct ir_arith){ .rounding = mode });
    }
    if (dtype_is_integer(input)) {
        add_plain(t, IR_ADD, IR_MUL_HIGH);
        add_plain(t, IR_FLOOR_DIV, IR_MOD);
        add_plain(t, IR_MIN, IR_LE);
    } else if (input == DT_BOOL) {
        add_plain(t, IR_AND, IR_XOR);
        add_plain(t, IR_EQ, IR_LE);
    } else if (input != DT_TF32 && dtype_size(input) > 1) {
        add_float_cases(t);
    }
}

static LLVMValueRef row_pointer(struct unit *unit, LLVMValueRef rows, int index)
{
    LLVMValueRef offset = LLVMConstInt(unit->i64, index * sizeof(row), false);
    return LLVMBuildGEP2(unit->builder, unit->i8, rows, &offset, 1, "");
}

static LLVMValueRef read_row(struct unit *unit, const struct trial *t, LLVMValueRef pointer)
{
    LLVMTypeRef type = t->lanes == 1 ? unit->i64 : LLVMVectorType(unit->i64, t->lanes);
    LLVMValueRef words = LLVMBuildLoad2(unit->builder, type, pointer, "");
    LLVMSetAlignment(words, sizeof(uint64_t));
    words = lanes_convert(unit, LLVMTrunc, words, lane_type(lanes_bits(unit, lower_constant(unit, t->input, 0))));
    return lanes_convert(unit, LLVMBitCast, words, lower_carrier(unit, t->input));
}

static void build_cases(struct unit *unit, const struct trial *t, LLVMValueRef in, LLVMValueRef out)
{
    for (int i = 0; i < t->count; i++) {
        const struct lowering *c = &t->cases[i];
        LLVMValueRef operands[3];
        for (int k = 0; k < 3; k++)
            operands[k] = read_row(unit, t, row_pointer(unit, in, k));
        struct ir_value input = { .dtype = t->input }, result = { .dtype = c->result };
        struct ir_op op = { .code = c->code,
                            .noperands = c->code == IR_MATH ? ir_math_table[c->arith.function].operands
                                                            : ir_op_table[c->code].operands,
                            .operands = (struct ir_value *[]){ &input, &input, &input },
                            .results = (struct ir_value *[]){ &result },
                            .as.arith = c->arith };
        LLVMValueRef bits = lanes_bits(unit, lower_elementwise(unit, &op, operands));
        bits = lanes_convert(unit, LLVMZExt, bits, unit->i64);
        LLVMSetAlignment(LLVMBuildStore(unit->builder, bits, row_pointer(unit, out, i)), sizeof(uint64_t));
    }
}

static void compile_for_host(const struct trial *t, struct host_code *loaded)
{
    static jmp_buf unwind;
    static struct job job;
    struct arena arena = { .unwind = &unwind };
    job = (struct job){ .kernel = ir_kernel_new(&arena, "lower") };
    if (setjmp(unwind))
        ck_abort_msg("%s", job.error);
    struct unit unit;
    unit_open(&unit, &job);
    unit_begin_kernel(&unit, (LLVMTypeRef[]){ unit.ptr, unit.ptr }, 2);
    build_cases(&unit, t, LLVMGetParam(unit.function, 0), LLVMGetParam(unit.function, 1));
    LLVMBuildRetVoid(unit.builder);
    unit_finish(&unit, "function(instcombine<no-verify-fixpoint>)");
    unit_close(&unit);
    static tile_error err;
    ck_assert_msg(object_load(loaded, &job.code, NULL, 0, &err) == TILE_OK, "%s", err.message);
    arena_free(&arena);
}

static uint64_t next_random(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state ^ state >> 29;
}

/* Limits and ties of every format, their neighbours, and values with few bits, on which roundings go wrong. */
static uint64_t sample(enum dtype dtype)
{
    static const double special[] = {
        0,      1,       2,       0.5,     3,          7,        63,       64,        127,       255,
        448,    464,     57344,   61440,   65504,      65520,    1.0625,   88.72,     103.9,     709.78,
        745.1,  0x1p-10, 0x1p-17, 0x1p-25, 0x1p-126,   0x1p-134, 0x1p-150, 0x1p-1022, 0x1p15,    0x1p31,
        0x1p32, 0x1p63,  0x1p64,  0x1p128, 0x1.ffp127, INFINITY, NAN,      0x1p1023,  0x1.01p62, 0x1.ffffffp127
    };
    uint64_t r = next_random(), mask = dtype == DT_BOOL ? 1 : UINT64_MAX >> (64 - 8 * dtype_size(dtype));
    double sign = r >> 8 & 1 ? -1 : 1;
    int64_t nudge = r >> 9 & 1 ? 0 : (int64_t)(r >> 10 & 1) * 2 - 1;
    switch (r >> 16 & 3) {
    case 0:
        return (fold_from_double(dtype, sign * special[(r >> 32) % COUNT_OF(special)]) + nudge) & mask;
    case 1:
        return ((next_random() & UINT64_MAX << (r >> 32) % (8 * (size_t)dtype_size(dtype))) + nudge) & mask;
    case 2: {
        double few_bits = (double)(next_random() >> (36 + (r >> 20) % 28));
        return (fold_from_double(dtype, sign * ldexp(few_bits, (int)((r >> 32) % 48) - 40)) + nudge) & mask;
    }
    default:
        return next_random() & mask;
    }
}

static bool agrees(const struct lowering *c, uint64_t got, uint64_t wanted)
{
    if (got == wanted || !dtype_is_float(c->result))
        return got == wanted;
    double x = fold_to_double(c->result, got), y = fold_to_double(c->result, wanted);
    if (isnan(x) || isnan(y))
        return isnan(x) && isnan(y);
    enum ir_math f = c->arith.function;
    bool exact = c->code != IR_MATH || f == MATH_SQRT || f == MATH_FMOD || (f >= MATH_FLOOR && f <= MATH_RINT);
    return !exact && (got > wanted ? got - wanted : wanted - got) <= MAX_ULPS;
}

/* C leaves open what pow and hypot make of one. */
static bool is_signalling(enum dtype dtype, uint64_t bits)
{
    return isnan(fold_to_double(dtype, bits)) && !(bits >> (dtype_table[dtype].fraction_bits - 1) & 1);
}

static void compare_with_folder(enum dtype input, int lanes)
{
    static struct trial t;
    static row in[3], out[MAX_CASES];
    t = (struct trial){ .input = input, .lanes = lanes };
    list_cases(&t);
    struct host_code loaded;
    compile_for_host(&t, &loaded);
    for (int round = 0; round < ROUNDS; round += lanes) {
        for (int i = 0; i < 3 * lanes; i++)
            in[i % 3][i / 3] = sample(input);
        ((trial_code *)loaded.entry)(in, out);
        for (int i = 0; i < t.count * lanes; i++) {
            const struct lowering *c = &t.cases[i / lanes];
            uint64_t x[] = { in[0][i % lanes], in[1][i % lanes], in[2][i % lanes] }, got = out[i / lanes][i % lanes];
            uint64_t wanted = fold_elementwise(c->code, c->result, input, x, &c->arith);
            if (!agrees(c, got, wanted) &&
                !(c->code == IR_MATH && (is_signalling(input, x[0]) || is_signalling(input, x[1]))))
                ck_abort_msg("%s (%s) from %s to %s, rounding %d, flush %d, of %lx %lx %lx: got %lx, not %lx",
                             ir_op_table[c->code].text, ir_math_table[c->arith.function].name, dtype_name(input),
                             dtype_name(c->result), c->arith.rounding, c->arith.flush_to_zero, x[0], x[1], x[2], got,
                             wanted);
        }
    }
    object_unload(&loaded);
}

START_TEST(scalars_agree_with_the_folder)
{
    compare_with_folder(_i, 1);
}
END_TEST

START_TEST(vectors_agree_with_the_folder)
{
    compare_with_folder(_i, 8);
}
END_TEST

/* With no fma, rounding instructions or float16 conversions. Check runs each test in a process of its own. */
START_TEST(the_oldest_instruction_set_agrees_too)
{
    static const enum dtype dtypes[] = { DT_F16, DT_F32, DT_F64 };
    setenv("TILE_MAX_ISA", "sse2", true);
    compare_with_folder(dtypes[_i], 4);
}
END_TEST

static void gpu_body(struct rig *rig)
{
    static struct trial t;
    const int *lanes = rig->options;
    LLVMValueRef in = LLVMBuildIntToPtr(rig->unit.builder, rig_address(rig, 0, INT(0)), rig->unit.ptr, "");
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (*lanes > 1 && (!dtype_is_float(dtype) || dtype == DT_F64))
            continue;
        t = (struct trial){ .input = dtype, .lanes = *lanes };
        list_cases(&t);
        /* libdevice's larger functions take long to assemble, and the library's own tests cover them. */
        int kept = 0;
        for (int i = 0; i < t.count; i++)
            if (t.cases[i].code != IR_MATH || t.cases[i].arith.function <= MATH_LOG2 ||
                t.cases[i].arith.rounding != ROUND_NEAREST)
                t.cases[kept++] = t.cases[i];
        t.count = kept;
        build_cases(&rig->unit, &t, in, row_pointer(&rig->unit, in, (1 + dtype) * MAX_CASES));
    }
}

START_TEST(ptx_assembles_and_uses_the_hardware)
{
    static const int sms[] = { 80, 0, 89 }, lanes[] = { 1, 2 };
    struct rig_kernel kernel = { gpu_body, &lanes[_i > 0], .plan.threads = 32, .sm = sms[_i] };
    const char *ptx = rig_assemble(&kernel);
    if (strstr(ptx, "needs libdevice"))
        return;
    ASSERT_HAS(ptx, "ex2.approx.ftz.f32");
    ASSERT_HAS(ptx, "tanh.approx.f32");
    ASSERT_HAS(ptx, "add.rz.ftz.f32");
    ASSERT_HAS(ptx, "sqrt.rn.f32");
    ASSERT_HAS(ptx, _i == 0 ? ".version 7.0" : _i == 1 ? ".version 8.0" : ".version 8.1");
    ASSERT_HAS(ptx, _i == 0 ? "min.f16 " : "min.f16x2");
    if (_i > 0) {
        ASSERT_HAS(ptx, LLVM_VERSION_MAJOR >= 22 ? "cvt.rn.bf16x2.f32" : "cvt.rn.bf16"); /* older ones may not pair */
        ASSERT_HAS(ptx, "cvt.rn.satfinite.e4m3x2.f32");
    }
}
END_TEST

static void math_body(struct rig *rig)
{
    static struct trial t = { .input = DT_F32, .lanes = 1, .count = 1 };
    t.cases[0] = (struct lowering){ IR_MATH, DT_F32, { .function = *(const enum ir_math *)rig->options } };
    LLVMValueRef rows = LLVMBuildIntToPtr(rig->unit.builder, rig_address(rig, 0, INT(0)), rig->unit.ptr, "");
    build_cases(&rig->unit, &t, rows, rows);
}

START_TEST(only_rarer_functions_need_libdevice)
{
    static const enum ir_math common[] = { MATH_EXP, MATH_EXP2, MATH_LOG, MATH_LOG2, MATH_SQRT, MATH_RSQRT };
    struct rig_kernel kernel = { math_body, .plan.threads = 32 };
    setenv("TILE_LIBDEVICE", "no/such/file", true);
    for (size_t i = 0; i < COUNT_OF(common); i++) {
        kernel.options = &common[i];
        ASSERT_HAS(rig_assemble(&kernel), ".entry");
    }
    kernel.options = &(enum ir_math){ MATH_SIN };
    ASSERT_HAS(rig_assemble(&kernel), "needs libdevice");
    setenv("TILE_LIBDEVICE", "configure.ac", true);
    ASSERT_HAS(rig_assemble(&kernel), "cannot use configure.ac as libdevice");
}
END_TEST

START_TEST(an_unknown_target_is_an_error)
{
    struct rig_kernel kernel = { math_body, .plan.threads = 32, .sm = 75 };
    ASSERT_HAS(rig_assemble(&kernel), "no code generator for sm_75");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, scalars_agree_with_the_folder, 0, DTYPE_COUNT);
    tcase_add_loop_test(tests, vectors_agree_with_the_folder, 0, DTYPE_COUNT);
    tcase_add_loop_test(tests, the_oldest_instruction_set_agrees_too, 0, 3);
    tcase_add_loop_test(tests, ptx_assembles_and_uses_the_hardware, 0, 3);
    tcase_add_test(tests, only_rarer_functions_need_libdevice);
    tcase_add_test(tests, an_unknown_target_is_an_error);
}
