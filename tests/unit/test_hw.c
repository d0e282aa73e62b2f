/* The primitives that move data and order threads: right on the emulator, and acceptable to ptxas. */
#include "compiler/ir/fold.h"
#include "compiler/llvm/lower.h"
#include "tests/unit/rig.h"

#include <math.h>

enum { IN, OUT, WORDS = 4096 };

static _Alignas(16) uint32_t in[WORDS], out[WORDS];

static struct rig_kernel kernel_on_words(void (*body)(struct rig *), int threads, int sm)
{
    for (uint32_t i = 0; i < WORDS; i++) {
        in[i] = (2 * i + 1) << 16 | 2 * i; /* each 16-bit element holds its index */
        out[i] = 0;
    }
    return (struct rig_kernel){ body, .plan = { .threads = threads, .shared_bytes = 4096 }, .sm = sm,
                                .slots = { in, out } };
}

static const int access_sizes[] = { 1, 2, 4, 8, 16 };

/* Global to shared to global, in 512 bytes for each size. Odd lanes do not load, and every fourth does not store. */
static void accesses_body(struct rig *rig)
{
    enum ir_order order = *(const enum ir_order *)rig->options;
    for (int i = 0; i < (order == ORDER_WEAK ? 5 : 4); i++) {
        int bytes = access_sizes[i];
        LLVMValueRef offset = rig_affine(rig, rig->thread, bytes, 512 * i),
                     words[4] = { INT(-1), INT(-1), INT(-1), INT(-1) };
        struct hw_access access = {
            rig_address(rig, IN, offset),    TEST(EQ, OP(And, rig->thread, INT(1)), INT(0)), bytes, order, SCOPE_SYSTEM,
            .read_only = order == ORDER_WEAK
        };
        HW(global_load, &access, words);
        HW(shared_store, offset, bytes, words, NULL);
        HW(shared_store, offset, bytes, (LLVMValueRef[]){ INT(0), INT(0), INT(0), INT(0) },
           TEST(UGT, rig->thread, INT(99)));
        HW(shared_load, offset, bytes, words);
        access.address = rig_address(rig, OUT, offset);
        access.predicate = TEST(NE, OP(And, rig->thread, INT(3)), INT(3));
        HW(global_store, &access, words);
    }
    HW(fence, SCOPE_DEVICE);
}

START_TEST(accesses_obey_predicates)
{
    enum ir_order order = _i ? ORDER_ACQ_REL : ORDER_WEAK;
    struct rig_kernel kernel = kernel_on_words(accesses_body, 32, 80);
    kernel.options = &order;
    const char *ptx = rig_assemble(&kernel);
    ASSERT_HAS(ptx, _i ? "ld.acquire.sys.global.b64" : " ld.global.nc.v4.b32");
    ASSERT_HAS(ptx, _i ? "st.release.sys.global.u8" : " st.global.v4.b32");
    ASSERT_HAS(ptx, "+1536]");
    ASSERT_HAS(ptx, "fence.acq_rel.gpu");
    ck_assert_ptr_null(strstr(ptx, ".local"));
    ck_assert_str_eq(rig_emulate(&kernel), "");
    for (int i = 0; i < 5 - _i; i++)
        for (int byte = 0; byte < 32 * access_sizes[i]; byte++) {
            int lane = byte / access_sizes[i], at = 512 * i + byte;
            ck_assert_int_eq(((uint8_t *)out)[at], lane % 4 == 3 ? 0 : lane % 2 ? 0xFF : ((uint8_t *)in)[at]);
        }
}
END_TEST

static void shuffle_body(struct rig *rig)
{
    static const uint32_t table[4] = { 10, 20, 30, 40 };
    LLVMValueRef words[4];
    HW(signal, HW_GRID_WAIT);
    HW(global_load, &(struct hw_access){ HW(constant_data, table, sizeof table), .bytes = 16, .read_only = true },
       words);
    rig_store(rig, OUT, rig_affine(rig, rig->thread, 4, 0), HW(shuffle, HW_SHUFFLE_XOR, rig->thread, INT(5)));
    rig_store(rig, OUT, rig_affine(rig, rig->thread, 4, 1),
              HW(shuffle, HW_SHUFFLE_INDEX, rig->thread, rig_affine(rig, rig->thread, 3, 0)));
    rig_store(rig, OUT, rig_affine(rig, rig->thread, 4, 2),
              LLVMBuildZExt(rig->unit.builder, ELECT(), rig->unit.i32, ""));
    rig_store(rig, OUT, rig_affine(rig, rig->thread, 4, 3), words[2]);
    HW(signal, HW_GRID_LAUNCH_DEPENDENTS);
}

START_TEST(lanes_exchange_words)
{
    struct rig_kernel kernel = kernel_on_words(shuffle_body, 64, _i ? 80 : 0);
    rig_run(&kernel);
    uint32_t elected = 0;
    for (uint32_t thread = 0; thread < 64; thread++) {
        ck_assert_uint_eq(out[4 * thread], thread ^ 5);
        ck_assert_uint_eq(out[4 * thread + 1], thread / 32 * 32 + 3 * thread % 32);
        elected += out[4 * thread + 2];
        ck_assert_uint_eq(out[4 * thread + 3], 30);
    }
    ck_assert_uint_eq(elected, 2);
}
END_TEST

/* Four 8 x 8 matrices come in by cp.async, and go out transposed by TMA. */
static void matrices_body(struct rig *rig)
{
    LLVMValueRef row = rig_affine(rig, rig->thread, 16, 0), words[4];
    HW(copy_async, row, rig_address(rig, IN, row), 16, INT(16));
    HW(signal, HW_COPY_COMMIT);
    HW(counted, HW_COPY_WAIT, 0);
    HW(signal, HW_WARP_SYNC);
    bool on_load = *(const bool *)rig->options;
    HW(matrix_load, row, 4, on_load, words);
    HW(matrix_store, OP(Add, row, INT(1024)), 4, !on_load, words);
    HW(signal, HW_FENCE_ASYNC_PROXY);
    HW(signal, HW_WARP_SYNC);
    WHEN(ELECT()) {
        HW(tma_store, &(struct hw_tma){ 0, 2, { INT(0), INT(0) }, .offset = INT(1024) });
        HW(signal, HW_TMA_COMMIT);
        HW(counted, on_load ? HW_TMA_WAIT_READ : HW_TMA_WAIT, 0);
    }
}

START_TEST(matrices_transpose_and_stores_clip)
{
    struct rig_kernel kernel = kernel_on_words(matrices_body, 32, 0);
    kernel.options = &(bool){ _i };
    kernel.plan.tensor_map_count = 1;
    kernel.plan.tensor_maps[0] = rig_tensor_map(OUT, 2, 29, 8, 32, 0);
    rig_run(&kernel);
    uint16_t elements[256];
    memcpy(elements, out, sizeof elements);
    for (int i = 0; i < 256; i++)
        ck_assert_int_eq(elements[i], i < 29 * 8 ? i / 64 * 64 + i % 8 * 8 + i / 8 % 8 : 0);
}
END_TEST

static void box_body(struct rig *rig)
{
    LLVMValueRef word;
    rig_mbarrier(rig, 2048, 1);
    WHEN(TEST(EQ, rig->thread, INT(0))) {
        HW(mbarrier_expect, INT(2048), 1024);
        HW(tma_load, &(struct hw_tma){ 0, 2, { INT(-4), INT(-1) }, INT(0), INT(2048), .multicast = 0 });
    }
    HW(mbarrier_wait, INT(2048), INT(0));
    HW(shared_load, rig_affine(rig, rig->thread, 4, 0), 4, &word);
    rig_store(rig, OUT, rig->thread, word);
}

START_TEST(boxes_are_swizzled_and_padded)
{
    struct rig_kernel kernel = kernel_on_words(box_body, 256, 0);
    kernel.plan.tensor_map_count = 1;
    kernel.plan.tensor_maps[0] = rig_tensor_map(IN, 4, 6, 20, 8, 128);
    rig_run(&kernel);
    for (int r = 0; r < 8; r++)
        for (int c = 0; c < 32; c++) {
            bool inside = r >= 1 && r < 7 && c >= 4 && c < 24;
            ck_assert_uint_eq(out[r * 32 + (c / 4 ^ r) * 4 + c % 4], inside ? in[(r - 1) * 20 + c - 4] : 0);
        }
}
END_TEST

/* The first warp copies and exits; the second reads once the copies have arrived. */
static void copy_body(struct rig *rig)
{
    LLVMValueRef lane = OP(URem, rig->thread, INT(32)), offset = rig_affine(rig, lane, 8, 0), words[2];
    rig_mbarrier(rig, 2048, 33);
    WHEN(TEST(ULT, rig->thread, INT(32))) {
        HW(copy_async, offset, rig_address(rig, IN, offset), 8, rig_affine(rig, OP(URem, lane, INT(3)), 4, 0));
        HW(copy_arrive, INT(2048));
        HW(mbarrier_arrive, INT(2048), NULL, TEST(EQ, lane, INT(7)));
    }
    WHEN(TEST(UGE, rig->thread, INT(32))) {
        HW(mbarrier_wait, INT(2048), INT(0));
        HW(shared_load, offset, 8, words);
        for (int i = 0; i < 2; i++)
            rig_store(rig, OUT, rig_affine(rig, lane, 2, i), words[i]);
    }
}

START_TEST(copies_fill_with_zeros_and_arrive)
{
    struct rig_kernel kernel = kernel_on_words(copy_body, 64, 80);
    rig_run(&kernel);
    for (int i = 0; i < 64; i++)
        ck_assert_uint_eq(out[i], i % 2 < i / 2 % 3 ? in[i] : 0);
}
END_TEST

/* Threads 0 to 5 apply their index plus `base` to a cell that starts as `start`; cas expects `start`. */
static const struct atomic_case {
    enum ir_atomic atomic;
    enum dtype dtype;
    double start, base, result;
} atomic_cases[] = {
    { ATOMIC_ADD, DT_I32, 1, -9, -38 },        { ATOMIC_ADD, DT_U64, 0x1p40, 0, 0x1p40 + 15 },
    { ATOMIC_ADD, DT_F32, 0.25, 1, 21.25 },    { ATOMIC_ADD, DT_F64, 0.25, 1, 21.25 },
    { ATOMIC_MIN, DT_I64, 0, -3, -3 },         { ATOMIC_MAX, DT_U32, 4e9, 0, 4e9 },

    { ATOMIC_AND, DT_I32, 255, 8, 8 },         { ATOMIC_OR, DT_U64, 64, 0, 71 },
    { ATOMIC_XOR, DT_U32, 64, 0, 65 },         { ATOMIC_XCHG, DT_F32, 0, 0x1p40, 0x1p40 },
    { ATOMIC_CAS, DT_F64, 7, 0x1p60, 0x1p60 },
};

static void atomics_body(struct rig *rig)
{
    for (size_t i = 0; i < 2 * COUNT_OF(atomic_cases); i++) {
        const struct atomic_case *test = &atomic_cases[i / 2];
        LLVMValueRef value = NULL;
        for (int thread = 0; thread < 6; thread++) {
            LLVMValueRef own =
                lower_constant(&rig->unit, test->dtype, fold_from_double(test->dtype, test->base + thread));
            value =
                value ? LLVMBuildSelect(rig->unit.builder, TEST(EQ, rig->thread, INT(thread)), own, value, "") : own;
        }
        struct hw_access access = { rig_address(rig, OUT, INT(8 * i)), TEST(ULT, rig->thread, INT(6)),
                                    dtype_size(test->dtype), i % 2 ? ORDER_ACQ_REL : ORDER_RELAXED,
                                    .scope = SCOPE_BLOCK };
        LLVMValueRef expected = lower_constant(&rig->unit, test->dtype, fold_from_double(test->dtype, test->start));
        HW(global_atomic, &access, test->atomic, test->dtype, value, expected, i % 2);
    }
}

START_TEST(atomics_combine)
{
    struct rig_kernel kernel = kernel_on_words(atomics_body, 32, _i ? 80 : 0);
    uint64_t cells[2 * COUNT_OF(atomic_cases)];
    for (size_t i = 0; i < COUNT_OF(cells); i++)
        cells[i] = fold_from_double(atomic_cases[i / 2].dtype, atomic_cases[i / 2].start);
    kernel.slots[OUT] = cells;
    const char *ptx = rig_assemble(&kernel);
    ASSERT_HAS(ptx, "red.relaxed.cta.global.add.f32");
    ASSERT_HAS(ptx, "atom.acq_rel.cta.global.min.s64");
    ck_assert_str_eq(rig_emulate(&kernel), "");
    for (size_t i = 0; i < COUNT_OF(cells); i++)
        ck_assert_msg(fold_to_double(atomic_cases[i / 2].dtype, cells[i]) == atomic_cases[i / 2].result, "cell %zu", i);
}
END_TEST

/* Each block takes a ticket, then spins until all have one: they must run together. */
static void rendezvous_body(struct rig *rig)
{
    struct hw_access counter = { rig_address(rig, OUT, INT(0)), NULL, 4, ORDER_ACQUIRE, .scope = SCOPE_DEVICE };
    WHEN(TEST(EQ, rig->thread, INT(0))) {
        LLVMValueRef ticket = HW(global_atomic, &counter, ATOMIC_ADD, DT_I32, INT(1), NULL, true), seen, over;
        LOOP(spin, INT(0), INT(1), over) {
            HW(global_load, &counter, &seen);
            over = LLVMBuildZExt(rig->unit.builder, TEST(EQ, seen, INT(20)), rig->unit.i32, "");
        }
        rig_store(rig, OUT, rig_affine(rig, ticket, 1, 1), rig_affine(rig, HW(read_register, HW_BLOCK_X), 1, 1));
    }
}

START_TEST(spinning_blocks_let_others_run)
{
    struct rig_kernel kernel = kernel_on_words(rendezvous_body, 32, 80);
    kernel.count = 20;
    rig_run(&kernel);
    uint32_t blocks = 0;
    for (int ticket = 0; ticket < 20; ticket++)
        blocks |= 1U << out[1 + ticket];
    ck_assert_uint_eq(blocks, (1U << 21) - 2);

    kernel = kernel_on_words(rendezvous_body, 32, 80);
    kernel.count = 3;
    ASSERT_HAS(rig_emulate(&kernel), "deadlock: it spins on address");
}
END_TEST

/* Each block reads a zero for so many rounds; for ever if that is 0. The first word of `out` counts all the reads,
 * behind the emulator's back: a write that it saw could be what ends a spin. */
static void polling_body(struct rig *rig)
{
    int rounds = *(const int *)rig->options;
    LLVMValueRef count = LLVMConstIntToPtr(LLVMConstInt(rig->unit.i64, (uintptr_t)out, false),
                                           LLVMPointerType(rig->unit.i32, 0)),
                 seen;
    struct hw_access flag = { rig_address(rig, OUT, INT(4)), NULL, 4, ORDER_RELAXED, .scope = SCOPE_DEVICE };
    WHEN(TEST(EQ, rig->thread, INT(0)))
        LOOP(spin, INT(0), INT(rounds ? rounds : 1), INT(rounds != 0)) {
            HW(global_load, &flag, &seen);
            LLVMBuildStore(rig->unit.builder,
                           OP(Add, LLVMBuildLoad2(rig->unit.builder, rig->unit.i32, count, ""), INT(1)), count);
        }
}

static uint32_t reads_until(const char *error, int blocks, int rounds)
{
    struct rig_kernel kernel = kernel_on_words(polling_body, 32, 80);
    kernel.count = blocks;
    kernel.options = &rounds;
    ASSERT_HAS(rig_emulate(&kernel), error);
    return out[0];
}

START_TEST(a_deadlock_of_many_blocks_takes_little_longer_to_find)
{
    uint32_t alone = reads_until("deadlock: it spins", 1, 0);
    ck_assert_uint_lt(reads_until("deadlock: it spins", 200, 0), 10 * alone);
}
END_TEST

START_TEST(many_blocks_may_spin_up_to_a_limit)
{
    ck_assert_uint_eq(reads_until("", 200, 5000), 200 * 5000);
}
END_TEST

static void workspace_body(struct rig *rig)
{
    LLVMValueRef block = HW(read_register, HW_BLOCK_X), word;
    LLVMValueRef own = LLVMBuildZExt(rig->unit.builder, rig_affine(rig, block, 256, 252), rig->unit.i64, "");
    LLVMValueRef workspace = HW(parameter, offsetof(struct launch_header, workspace), rig->unit.i64);
    HW(global_load, &(struct hw_access){ OP(Add, workspace, own), .bytes = 4 }, &word);
    rig_store(rig, OUT, block, OP(And, word, HW(read_register, HW_BLOCK_COUNT_X)));
}

START_TEST(schedules_size_the_grid)
{
    static const uint32_t blocks[] = { 11, 6, 12 }; /* the grid; two for each SM; whole clusters */
    struct rig_kernel kernel = kernel_on_words(workspace_body, 32, 0);
    kernel.count = 11;
    kernel.plan.schedule = _i ? SCHEDULE_PERSISTENT : SCHEDULE_GRID;
    kernel.plan.cluster = _i == 2 ? 4 : 1;
    kernel.plan.blocks_per_sm = 2;
    kernel.plan.workspace_bytes = 256;
    rig_run(&kernel);
    for (uint32_t block = 0; block < 16; block++)
        ck_assert_uint_eq(out[block], block < blocks[_i] ? blocks[_i] : 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, accesses_obey_predicates, 0, 2);
    tcase_add_loop_test(tests, lanes_exchange_words, 0, 2);
    tcase_add_loop_test(tests, matrices_transpose_and_stores_clip, 0, 2);
    tcase_add_test(tests, boxes_are_swizzled_and_padded);
    tcase_add_test(tests, copies_fill_with_zeros_and_arrive);
    tcase_add_loop_test(tests, atomics_combine, 0, 2);
    tcase_add_test(tests, spinning_blocks_let_others_run);
    tcase_add_test(tests, a_deadlock_of_many_blocks_takes_little_longer_to_find);
    tcase_add_test(tests, many_blocks_may_spin_up_to_a_limit);
    tcase_add_loop_test(tests, schedules_size_the_grid, 0, 3);
}
