/* Tensor-core instructions, fed by the encodings that an H100 is known to accept, against plain loops. */
#include "compiler/ir/fold.h"
#include "tests/unit/rig.h"

#include <stdlib.h>

enum { A, B, C };
/* Each operand is 64 rows of 128 bytes, whichever way it lies. */
enum { ROWS = 64, ROW_BYTES = 128, TILE_BYTES = ROWS * ROW_BYTES };

struct product_case {
    enum dtype a, b, acc;
    int n, swizzle;
    bool a_mn_major, b_mn_major, a_in_registers;
};

/* Small integers, so that every sum is exact even in float16. */
static int element(enum dtype dtype, int operand, int line, int k)
{
    int mixed = (int)((uint32_t)(line * 131 + k * 7 + operand * 1009) * 2654435761U >> 16);
    return dtype == DT_U8 ? mixed % 256 : dtype == DT_I8 ? mixed % 256 - 128 : mixed % 7 - 3;
}

static void *make_operand(enum dtype dtype, int operand, int lines, int depth, bool mn_major)
{
    size_t size = dtype_size(dtype);
    char *matrix = calloc((size_t)lines * depth, size);
    for (int line = 0; line < lines; line++)
        for (int k = 0; k < depth; k++) {
            uint64_t bits = fold_from_int(dtype, element(dtype, operand, line, k));
            memcpy(matrix + size * (mn_major ? k * lines + line : line * depth + k), &bits, size);
        }
    return matrix;
}

static void check_product(const struct product_case *test, const void *c, int rows, int columns, int depth, int start)
{
    size_t size = dtype_size(test->acc);
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column++) {
            int expected = start;
            for (int k = 0; k < depth; k++)
                expected += element(test->a, A, row, k) * element(test->b, B, column, k);
            uint64_t bits = 0;
            memcpy(&bits, (const char *)c + size * (row * columns + column), size);
            double got = fold_to_double(test->acc, bits);
            if (got != expected)
                ck_abort_msg("c[%d, %d] is %g, not %d", row, column, got, expected);
        }
}

static int register_count(const struct product_case *test)
{
    return test->n * dtype_size(test->acc) / 8;
}

static void fill_with_ones(struct rig *rig, const struct product_case *test, LLVMValueRef *acc)
{
    for (int i = 0; i < register_count(test); i++)
        acc[i] = test->acc == DT_F32 ? LLVMConstReal(rig->unit.f32, 1) : INT(test->acc == DT_F16 ? 0x3C003C00 : 1);
}

static LLVMValueRef first_row(struct rig *rig, LLVMValueRef thread)
{
    return OP(Add, rig_affine(rig, OP(UDiv, thread, INT(32)), 16, 0), OP(UDiv, OP(URem, thread, INT(32)), INT(4)));
}

/* Element i of lane l of warp w is at row 16w + l/4 + 8*(i/2 % 2), column 8*(i/4) + 2*(l%4) + i%2. */
static void store_accumulators(struct rig *rig, const struct product_case *test, const LLVMValueRef *acc)
{
    int per_word = 4 / dtype_size(test->acc);
    LLVMValueRef first = OP(Add, rig_affine(rig, first_row(rig, rig->thread), test->n, 0),
                            rig_affine(rig, OP(URem, rig->thread, INT(4)), 2, 0));
    for (int i = 0; i < test->n / 2; i += per_word) {
        LLVMValueRef place = OP(Add, first, INT(8 * (i / 2 % 2) * test->n + 8 * (i / 4) + i % 2));
        rig_store(rig, C, OP(UDiv, place, INT(per_word)), acc[i / per_word]);
    }
}

static int panel_width(const struct product_case *test)
{
    return test->swizzle ? test->swizzle : 16;
}

static void load_operands(struct rig *rig, const struct product_case *test)
{
    int width = panel_width(test), mbarrier = 2 * TILE_BYTES;
    rig_mbarrier(rig, mbarrier, 1);
    WHEN(TEST(EQ, rig->thread, INT(0))) {
        HW(mbarrier_expect, INT(mbarrier), 2 * TILE_BYTES);
        for (int operand = A; operand <= B; operand++)
            for (int byte = 0; byte < ROW_BYTES; byte += width)
                HW(tma_load, &(struct hw_tma){ operand,
                                               2,
                                               { INT(byte / dtype_size(test->a)), INT(0) },
                                               INT(operand * TILE_BYTES + byte * ROWS),
                                               INT(mbarrier),
                                               .multicast = 0 });
    }
    HW(mbarrier_wait, INT(mbarrier), INT(0));
}

static LLVMValueRef describe(struct rig *rig, const struct product_case *test, int operand, int step, bool mn_major)
{
    int width = panel_width(test), panel = ROWS * width, byte = 32 * step;
    int offset = operand * TILE_BYTES + (mn_major ? 16 * step * width : byte / width * panel + byte % width);
    if (!test->swizzle)
        return rig_descriptor(rig, INT(offset), mn_major ? 128 : panel, mn_major ? panel : 128, 0);
    return rig_descriptor(rig, INT(offset), mn_major ? panel : 16, 8 * width, width);
}

/* From a panel with the 128-byte swizzle: lane l addresses row l % 16, chunk 2 * step + l / 16. */
static void load_a_fragment(struct rig *rig, int step, LLVMValueRef *a)
{
    LLVMValueRef lane = OP(URem, rig->thread, INT(32));
    LLVMValueRef row = OP(Add, rig_affine(rig, OP(UDiv, rig->thread, INT(32)), 16, 0), OP(URem, lane, INT(16)));
    LLVMValueRef chunk = OP(Xor, rig_affine(rig, OP(UDiv, lane, INT(16)), 1, 2 * step), OP(URem, lane, INT(8)));
    HW(matrix_load, OP(Add, rig_affine(rig, row, ROW_BYTES, 0), rig_affine(rig, chunk, 16, 0)), 4, false, a);
}

static void wgmma_body(struct rig *rig)
{
    const struct product_case *test = rig->options;
    LLVMValueRef acc[HW_MAX_ACCUMULATORS], a[4][4];
    load_operands(rig, test);
    for (int step = 0; test->a_in_registers && step < 4; step++)
        load_a_fragment(rig, step, a[step]);
    fill_with_ones(rig, test, acc);
    HW(pin, acc, register_count(test));
    HW(signal, HW_WGMMA_FENCE);
    for (int step = 0; step < 4; step++)
        HW(wgmma,
           &(struct hw_mma){ .a_dtype = test->a,
                             .b_dtype = test->b,
                             .acc_dtype = test->acc,
                             .acc = acc,
                             .a = test->a_in_registers ? a[step] : NULL,
                             .n = test->n,
                             .a_descriptor = describe(rig, test, A, step, test->a_mn_major),
                             .b_descriptor = describe(rig, test, B, step, test->b_mn_major),
                             .a_mn_major = test->a_mn_major,
                             .b_mn_major = test->b_mn_major },
           1);
    HW(signal, HW_WGMMA_COMMIT);
    HW(counted, HW_WGMMA_WAIT, 0);
    HW(pin, acc, register_count(test));
    store_accumulators(rig, test, acc);
}

static const struct product_case wgmma_cases[] = {
    { DT_BF16, DT_BF16, DT_F32, 64, .swizzle = 128 },
    { DT_BF16, DT_BF16, DT_F32, 64, 128, .a_mn_major = true, .b_mn_major = true },
    { DT_BF16, DT_BF16, DT_F32, 64, 128, .b_mn_major = true, .a_in_registers = true },
    { DT_BF16, DT_BF16, DT_F32, 64, 64, .b_mn_major = true },
    { DT_F16, DT_F16, DT_F32, 24, 32, .a_mn_major = true },
    { DT_F16, DT_F16, DT_F16, 64, 0, .b_mn_major = true },
    { DT_TF32, DT_TF32, DT_F32, 8, 128, .a_in_registers = true },
    { DT_E4M3, DT_E5M2, DT_F32, 32, .swizzle = 64 },
    { DT_E5M2, DT_E4M3, DT_F16, 8, 128, .a_in_registers = true },
    { DT_I8, DT_U8, DT_I32, 48, .swizzle = 32 },
    { DT_U8, DT_U8, DT_I32, 16, 128, .a_in_registers = true },
};

static void run_and_check(struct rig_kernel *kernel, int rows, int columns, int depth, int start)
{
    const struct product_case *test = kernel->options;
    kernel->slots[C] = calloc((size_t)rows * columns, dtype_size(test->acc));
    rig_run(kernel);
    check_product(test, kernel->slots[C], rows, columns, depth, start);
    for (int slot = A; slot <= C; slot++)
        free(kernel->slots[slot]);
}

START_TEST(wgmma_multiplies)
{
    const struct product_case *test = &wgmma_cases[_i];
    int size = dtype_size(test->a), depth = ROW_BYTES / size;
    struct rig_kernel kernel = {
        wgmma_body,
        test,
        .plan = { .threads = 128,
                  .shared_bytes = 2 * TILE_BYTES + 8,
                  .tensor_map_count = 2,
                  .tensor_maps = { rig_tensor_map(A, size, ROWS, depth, ROWS, test->swizzle),
                                   rig_tensor_map(B, size, ROWS, depth, ROWS, test->swizzle) } },
        .slots = { make_operand(test->a, A, ROWS, depth, test->a_mn_major),
                   make_operand(test->b, B, ROWS, depth, test->b_mn_major) },
    };
    run_and_check(&kernel, ROWS, test->n, depth, 1);
}
END_TEST

/* Rows of 8 words: lane 4g + t holds words t and t + 4 of rows g and g + 8. */
static void mma_sync_body(struct rig *rig)
{
    const struct product_case *test = rig->options;
    LLVMValueRef acc[4], a[4], b[2];
    LLVMValueRef word = OP(Add, rig_affine(rig, OP(UDiv, rig->thread, INT(4)), 8, 0), OP(URem, rig->thread, INT(4)));
    for (int i = 0; i < 4; i++)
        a[i] = rig_load(rig, A, OP(Add, word, INT(i % 2 * 64 + i / 2 * 4)));
    for (int i = 0; i < 2; i++)
        b[i] = rig_load(rig, B, OP(Add, word, INT(4 * i)));
    fill_with_ones(rig, test, acc);
    HW(mma_sync, &(struct hw_mma){ test->a, test->b, test->acc, acc, a, .b = b });
    store_accumulators(rig, test, acc);
}

static void mma_doubles_body(struct rig *rig)
{
    LLVMValueRef one = LLVMConstReal(rig->unit.f64, 1), acc[4] = { one, one, one, one }, operands[3];
    LLVMTypeRef pair = LLVMVectorType(rig->unit.i32, 2);
    for (int operand = 0; operand < 3; operand++) {
        LLVMValueRef words = LLVMGetPoison(pair);
        for (int i = 0; i < 2; i++) {
            LLVMValueRef word =
                rig_load(rig, operand < 2 ? A : B, rig_affine(rig, rig->thread, 2, operand % 2 * 64 + i));
            words = LLVMBuildInsertElement(rig->unit.builder, words, word, INT(i), "");
        }
        operands[operand] = LLVMBuildBitCast(rig->unit.builder, words, rig->unit.f64, "");
    }
    HW(mma_sync, &(struct hw_mma){ DT_F64, DT_F64, DT_F64, acc, operands, .b = &operands[2] });
    for (int i = 0; i < 8; i++)
        rig_store(rig, C, rig_affine(rig, rig->thread, 4, i / 4 * 128 + i % 4),
                  OP(ExtractElement, LLVMBuildBitCast(rig->unit.builder, acc[i / 2], pair, ""), INT(i % 2)));
}

static const struct product_case mma_sync_cases[] = {
    { DT_F16, DT_F16, DT_F32, .n = 8 },   { DT_F16, DT_F16, DT_F16, .n = 8 }, { DT_BF16, DT_BF16, DT_F32, .n = 8 },
    { DT_TF32, DT_TF32, DT_F32, .n = 8 }, { DT_I8, DT_U8, DT_I32, .n = 8 },   { DT_F64, DT_F64, DT_F64, .n = 8 },
};

START_TEST(mma_sync_multiplies)
{
    const struct product_case *test = &mma_sync_cases[_i];
    int rows = 16, depth = 32 / dtype_size(test->a);
    struct rig_kernel kernel = {
        test->a == DT_F64 ? mma_doubles_body : mma_sync_body,
        test,
        .plan = { .threads = 32 },
        .sm = 80,
        .slots = { make_operand(test->a, A, rows, depth, false), make_operand(test->b, B, 8, depth, false) },
    };
    run_and_check(&kernel, rows, 8, depth, 1);
}
END_TEST

/* A persistent, warp-specialized product in clusters of two blocks, each of which loads half of B for both. */
enum { M = 8 * 128, N = 256, K = 328, STEPS = (K + 63) / 64, STAGES = 4 };
enum { A_BYTES = 128 * 128, STAGE_BYTES = A_BYTES + N * 128, FULL = STAGES * STAGE_BYTES, EMPTY = FULL + 8 * STAGES };

static LLVMValueRef stage_of(struct rig *rig, LLVMValueRef use, int bytes, int first)
{
    return rig_affine(rig, OP(URem, use, INT(STAGES)), bytes, first);
}

static LLVMValueRef phase_of(struct rig *rig, LLVMValueRef use)
{
    return OP(And, OP(UDiv, use, INT(STAGES)), INT(1));
}

static LLVMValueRef use_of(struct rig *rig, LLVMValueRef tile, LLVMValueRef step)
{
    return OP(Add, rig_affine(rig, OP(UDiv, tile, HW(read_register, HW_BLOCK_COUNT_X)), STEPS, 0), step);
}

static void produce(struct rig *rig, LLVMValueRef tile)
{
    LLVMValueRef rank = HW(read_register, HW_CLUSTER_RANK);
    LOOP(step, INT(0), INT(STEPS), INT(1)) {
        LLVMValueRef use = use_of(rig, tile, step.counter), k = rig_affine(rig, step.counter, 64, 0);
        LLVMValueRef full = stage_of(rig, use, 8, FULL), stage = stage_of(rig, use, STAGE_BYTES, 0);
        HW(mbarrier_wait, stage_of(rig, use, 8, EMPTY), OP(Xor, phase_of(rig, use), INT(1)));
        HW(mbarrier_expect, full, STAGE_BYTES);
        HW(tma_load, &(struct hw_tma){ A, 2, { k, rig_affine(rig, tile, 128, 0) }, stage, full, .multicast = 0 });
        HW(tma_load, &(struct hw_tma){ B,
                                       2,
                                       { k, rig_affine(rig, rank, N / 2, 0) },
                                       OP(Add, stage, rig_affine(rig, rank, N / 2 * 128, A_BYTES)),
                                       full,
                                       .multicast = 3 });
    }
}

static void release(struct rig *rig, LLVMValueRef use)
{
    LLVMValueRef lane = OP(URem, rig->thread, INT(32));
    HW(mbarrier_arrive, stage_of(rig, use, 8, EMPTY), lane, TEST(ULT, lane, INT(2)));
}

static void multiply_stage(struct rig *rig, LLVMValueRef use, LLVMValueRef *acc, LLVMValueRef accumulate)
{
    LLVMValueRef b = stage_of(rig, use, STAGE_BYTES, A_BYTES);
    LLVMValueRef a = OP(Add, b, rig_affine(rig, OP(UDiv, rig->thread, INT(128)), 64 * 128, -64 * 128 - A_BYTES));
    HW(mbarrier_wait, stage_of(rig, use, 8, FULL), phase_of(rig, use));
    HW(signal, HW_WGMMA_FENCE);
    for (int byte = 0; byte < 128; byte += 32)
        HW(wgmma,
           &(struct hw_mma){ DT_BF16, DT_BF16, DT_F32, acc, .n = N,
                             .a_descriptor = rig_descriptor(rig, OP(Add, a, INT(byte)), 16, 1024, 128),
                             .b_descriptor = rig_descriptor(rig, OP(Add, b, INT(byte)), 16, 1024, 128),
                             .accumulate = byte ? NULL : accumulate },
           1);
    HW(signal, HW_WGMMA_COMMIT);
    HW(counted, HW_WGMMA_WAIT, 1);
}

static void consume(struct rig *rig, LLVMValueRef tile)
{
    LLVMValueRef cells[N / 2], acc[N / 2];
    for (int i = 0; i < N / 2; i++)
        LLVMBuildStore(rig->unit.builder, LLVMGetPoison(rig->unit.f32),
                       cells[i] = unit_alloca(&rig->unit, rig->unit.f32));
    LOOP(step, INT(0), INT(STEPS), INT(1)) {
        LLVMValueRef use = use_of(rig, tile, step.counter), later = TEST(NE, step.counter, INT(0));
        for (int i = 0; i < N / 2; i++)
            acc[i] = LLVMBuildLoad2(rig->unit.builder, rig->unit.f32, cells[i], "");
        multiply_stage(rig, use, acc, later);
        for (int i = 0; i < N / 2; i++)
            LLVMBuildStore(rig->unit.builder, acc[i], cells[i]);
        WHEN(later)
            release(rig, OP(Sub, use, INT(1)));
    }
    for (int i = 0; i < N / 2; i++)
        acc[i] = LLVMBuildLoad2(rig->unit.builder, rig->unit.f32, cells[i], "");
    HW(counted, HW_WGMMA_WAIT, 0);
    HW(pin, acc, N / 2);
    release(rig, use_of(rig, tile, INT(STEPS - 1)));

    LLVMValueRef thread = rig->thread;
    rig->thread = OP(Add, thread, rig_affine(rig, tile, 256, -128));
    store_accumulators(rig, rig->options, acc);
    rig->thread = thread;
}

static void pipeline_body(struct rig *rig)
{
    LLVMValueRef block = HW(read_register, HW_BLOCK_X), blocks = HW(read_register, HW_BLOCK_COUNT_X);
    WHEN(TEST(ULT, rig->thread, INT(STAGES))) {
        HW(tma_prefetch_map, A);
        HW(mbarrier_init, stage_of(rig, rig->thread, 8, FULL), 1);
        HW(mbarrier_init, stage_of(rig, rig->thread, 8, EMPTY), 16);
        HW(signal, HW_FENCE_MBARRIER_INIT);
    }
    HW(signal, HW_CLUSTER_SYNC);
    WHEN(TEST(ULT, rig->thread, INT(128))) {
        HW(counted, HW_FEWER_REGISTERS, 40);
        LLVMValueRef elected = OP(And, ELECT(), TEST(ULT, rig->thread, INT(32)));
        LOOP(tile, block, LLVMBuildSelect(rig->unit.builder, elected, INT(M / 128), INT(0), ""), blocks)
            produce(rig, tile.counter);
    }
    WHEN(TEST(UGE, rig->thread, INT(128))) {
        HW(counted, HW_MORE_REGISTERS, 232);
        LOOP(tile, block, INT(M / 128), blocks)
            consume(rig, tile.counter);
    }
    HW(signal, HW_CLUSTER_SYNC);
}

START_TEST(pipeline_multiplies)
{
    struct rig_kernel kernel = {
        pipeline_body,
        &(struct product_case){ DT_BF16, DT_BF16, DT_F32, .n = N },
        .plan = { .threads = 384,
                  .shared_bytes = EMPTY + 8 * STAGES,
                  .schedule = SCHEDULE_PERSISTENT,
                  .blocks_per_sm = 1,
                  .cluster = 2,
                  .tensor_map_count = 2,
                  .tensor_maps = { rig_tensor_map(A, 2, M, K, 128, 128), rig_tensor_map(B, 2, N, K, N / 2, 128) } },
        .count = M / 128,
        .slots = { make_operand(DT_BF16, A, M, K, false), make_operand(DT_BF16, B, N, K, false) },
    };
    const char *ptx = rig_assemble(&kernel);
    ASSERT_HAS(ptx, ".reqntid 384");
    ASSERT_HAS(ptx, ".reqnctapercluster 2");
    ck_assert_ptr_null(strstr(ptx, ".local"));
    run_and_check(&kernel, M, N, K, 0);
}
END_TEST

START_TEST(missing_instructions_are_refused)
{
    static const struct product_case fp8 = { DT_E4M3, DT_E4M3, DT_F32, 8, 128, .b_mn_major = true };
    struct rig_kernel kernel = { mma_sync_body, &fp8, .plan = { .threads = 128 } };
    ASSERT_HAS(rig_assemble(&kernel), "mma.sync cannot multiply float8_e4m3fn by float8_e4m3fn into float32");
    kernel.body = wgmma_body;
    kernel.plan.tensor_map_count = 2;
    ASSERT_HAS(rig_assemble(&kernel), "wgmma reads float8_e4m3fn only K-major");
    kernel.sm = 120;
    ASSERT_HAS(rig_assemble(&kernel), "wgmma needs sm_90a, not sm_120");
    kernel.sm = 80;
    ASSERT_HAS(rig_emulate(&kernel), "a tensor map needs sm_90 or later, not sm_80");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, wgmma_multiplies, 0, COUNT_OF(wgmma_cases));
    tcase_add_loop_test(tests, mma_sync_multiplies, 0, COUNT_OF(mma_sync_cases));
    tcase_add_test(tests, pipeline_multiplies);
    tcase_add_test(tests, missing_instructions_are_refused);
}
