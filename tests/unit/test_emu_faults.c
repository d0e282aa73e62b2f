/* Each mistake that the emulator is there to catch, made on purpose in a kernel that is otherwise right. */
#include "tests/unit/rig.h"

enum { IN, OUT, THREADS = 128, SHARED_BYTES = 16384, TILE = 0, STAGING = 8192, MBARRIER = 12288, BOX_BYTES = 8192 };

enum mistake {
    NONE,
    NO_INIT,
    TOO_MANY_BYTES,
    TOO_FEW_BYTES,
    EXTRA_ARRIVAL,
    NO_TMA_WAIT,
    STORE_UNDER_TMA,
    SOURCE_CHANGED,
    ODD_BOX_OFFSET,
    ODD_COORDINATE,
    NO_PROXY_FENCE,
    NO_WGMMA_FENCE,
    RESERVED_BIT,
    BASE_FORGOTTEN,
    STORE_UNDER_WGMMA,
    NO_WGMMA_WAIT,
    NO_PIN,
    WARP_SKIPS_WGMMA,
    NO_STORE_FENCE,
    NEGATIVE_STORE,
    STORE_UNDER_TMA_STORE,
    NO_STORE_WAIT,
    NO_BARRIER,
    NO_COPY_WAIT,
    OUT_OF_RANGE,
    ODD_SHARED,
    ODD_GLOBAL,
    LANE_EXITS,
    LANES_PART,
    WARP_SKIPS_BARRIER,
    BARRIER_COUNTS,
    TOO_MANY_REGISTERS,
    LATE_ARRIVAL,
    LOAD_LEFT_IN_FLIGHT,
};

static bool makes(const struct rig *rig, enum mistake mistake)
{
    return *(const enum mistake *)rig->options == mistake;
}

static void put_word(struct rig *rig, LLVMValueRef offset, LLVMValueRef word)
{
    HW(shared_store, offset, 4, &word, NULL);
}

static void load_tile(struct rig *rig)
{
    if (!makes(rig, NO_INIT))
        rig_mbarrier(rig, MBARRIER, 1);
    WHEN(TEST(EQ, rig->thread, INT(0))) {
        HW(mbarrier_expect, INT(MBARRIER), BOX_BYTES + 16 * (makes(rig, TOO_MANY_BYTES) - makes(rig, TOO_FEW_BYTES)));
        if (makes(rig, EXTRA_ARRIVAL))
            HW(mbarrier_arrive, INT(MBARRIER), NULL, NULL);
        HW(tma_load, &(struct hw_tma){ IN,
                                       2,
                                       { INT(makes(rig, ODD_COORDINATE)), INT(0) },
                                       INT(TILE + 16 * makes(rig, ODD_BOX_OFFSET)),
                                       INT(MBARRIER),
                                       .multicast = 0 });
        if (makes(rig, STORE_UNDER_TMA))
            put_word(rig, INT(TILE), INT(0));
        if (makes(rig, SOURCE_CHANGED))
            rig_store(rig, IN, INT(0), INT(0));
    }
    if (makes(rig, NO_TMA_WAIT))
        HW(barrier, INT(0), THREADS, true);
    else
        HW(mbarrier_wait, INT(MBARRIER), INT(0));
}

static void multiply(struct rig *rig, LLVMValueRef *acc)
{
    LLVMValueRef descriptor = rig_descriptor(rig, INT(TILE - 1024 * makes(rig, BASE_FORGOTTEN)), 16, 1024, 128);
    descriptor = OP(Or, descriptor, LLVMConstInt(rig->unit.i64, makes(rig, RESERVED_BIT) << 14, false));
    if (!makes(rig, NO_WGMMA_FENCE))
        HW(signal, HW_WGMMA_FENCE);
    struct hw_mma mma = {
        DT_BF16, DT_BF16, DT_F32, acc, .n = 8, .a_descriptor = descriptor, .b_descriptor = descriptor
    };
    HW(wgmma, &mma, 1);
    HW(signal, HW_WGMMA_COMMIT);
    if (makes(rig, STORE_UNDER_WGMMA))
        put_word(rig, INT(TILE), INT(0));
    HW(counted, HW_WGMMA_WAIT, makes(rig, NO_WGMMA_WAIT));
    if (!makes(rig, NO_PIN))
        HW(pin, acc, 4);
    WHEN(TEST(ULT, rig->thread, INT(32 * makes(rig, WARP_SKIPS_WGMMA)))) {
        HW(signal, HW_WGMMA_FENCE);
        mma.acc = (LLVMValueRef[]){ acc[0], acc[1], acc[2], acc[3] };
        HW(wgmma, &mma, 1);
    }
}

static void store_words(struct rig *rig, LLVMValueRef word)
{
    put_word(rig, rig_affine(rig, rig->thread, 4, STAGING), word);
    if (!makes(rig, NO_STORE_FENCE))
        HW(signal, HW_FENCE_ASYNC_PROXY);
    HW(barrier, INT(0), THREADS, true);
    WHEN(TEST(EQ, rig->thread, INT(0))) {
        HW(tma_store, &(struct hw_tma){ OUT, 2, { INT(0), INT(-makes(rig, NEGATIVE_STORE)) }, .offset = INT(STAGING) });
        HW(signal, HW_TMA_COMMIT);
        if (makes(rig, STORE_UNDER_TMA_STORE))
            put_word(rig, INT(STAGING), INT(0));
        HW(counted, HW_TMA_WAIT_READ, makes(rig, NO_STORE_WAIT));
    }
}

/* Multiplies a tile of ones by itself, so that each thread stores 16.0. */
static void hopper_body(struct rig *rig)
{
    LLVMValueRef zero = LLVMConstReal(rig->unit.f32, 0), acc[4] = { zero, zero, zero, zero };
    load_tile(rig);
    put_word(rig, rig_affine(rig, rig->thread, 4, TILE + 1024), INT(0x3F803F80));
    HW(barrier, INT(0), THREADS, true);
    if (!makes(rig, NO_PROXY_FENCE))
        HW(signal, HW_FENCE_ASYNC_PROXY); /* by the readers, which serves too */
    multiply(rig, acc);
    store_words(rig, LLVMBuildBitCast(rig->unit.builder, acc[0], rig->unit.i32, ""));
}

static void misuse_collectives(struct rig *rig)
{
    WHEN(TEST(ULT, rig->thread, INT(makes(rig, LANES_PART))))
        HW(shuffle, HW_SHUFFLE_XOR, rig->thread, INT(1));
    WHEN(TEST(UGE, rig->thread, INT(makes(rig, LANE_EXITS))))
        HW(signal, HW_WARP_SYNC);
    WHEN(TEST(ULT, rig->thread, INT(96 * makes(rig, WARP_SKIPS_BARRIER))))
        HW(barrier, INT(3), THREADS, true);
    if (makes(rig, BARRIER_COUNTS)) {
        HW(barrier, INT(4), 64, false);
        HW(barrier, INT(4), 96, true);
    }
}

/* Each thread stores the word that a thread of another warp has copied. */
static void ampere_body(struct rig *rig)
{
    LLVMValueRef offset = rig_affine(rig, rig->thread, 4, 0), word;
    HW(copy_async, OP(Add, offset, INT(makes(rig, OUT_OF_RANGE) ? SHARED_BYTES - 256 : 2 * makes(rig, ODD_SHARED))),
       rig_address(rig, IN, OP(Add, offset, INT(2 * makes(rig, ODD_GLOBAL)))), 4, INT(4));
    HW(signal, HW_COPY_COMMIT);
    HW(counted, HW_COPY_WAIT, makes(rig, NO_COPY_WAIT));
    if (!makes(rig, NO_BARRIER))
        HW(barrier, INT(0), THREADS, true);
    HW(shared_load, OP(Xor, offset, INT(4 * 32)), 4, &word);
    rig_store(rig, OUT, rig->thread, word);
    misuse_collectives(rig);
}

static void cluster_body(struct rig *rig)
{
    LLVMValueRef first = TEST(EQ, OP(Or, rig->thread, HW(read_register, HW_CLUSTER_RANK)), INT(0));
    rig_mbarrier(rig, MBARRIER, 1);
    HW(signal, HW_CLUSTER_SYNC);
    if (makes(rig, TOO_MANY_REGISTERS))
        HW(counted, HW_MORE_REGISTERS, 136);
    WHEN(first) {
        HW(signal, HW_CLUSTER_SYNC); /* which opens once all the others have exited */
        if (makes(rig, LATE_ARRIVAL))
            HW(mbarrier_arrive, INT(MBARRIER), INT(1), NULL);
        if (makes(rig, LOAD_LEFT_IN_FLIGHT))
            HW(tma_load, &(struct hw_tma){ IN, 2, { INT(0), INT(0) }, INT(TILE), INT(MBARRIER), .multicast = 0 });
    }
}

static _Alignas(16) uint32_t in[BOX_BYTES / 4], out[THREADS];

static struct rig_kernel kernel_with(void (*body)(struct rig *), const enum mistake *mistake)
{
    for (size_t i = 0; i < COUNT_OF(in); i++)
        in[i] = 0x3F803F80; /* two bfloat16 ones */
    memset(out, 0, sizeof out);
    bool clustered = body == cluster_body;
    return (struct rig_kernel){
        body,
        mistake,
        .plan = { .threads = clustered ? 512 : THREADS,
                  .shared_bytes = SHARED_BYTES,
                  .schedule = SCHEDULE_PERSISTENT,
                  .blocks_per_sm = 1,
                  .cluster = 1 + clustered,
                  .tensor_map_count = 2,
                  .tensor_maps = { rig_tensor_map(IN, 2, 64, 64, 64, 128), rig_tensor_map(OUT, 4, 32, 4, 32, 0) } },
        .slots = { in, out },
    };
}

static int count_wrong(void (*body)(struct rig *))
{
    int wrong = 0;
    for (int i = 0; i < THREADS; i++)
        wrong += out[i] != (body == hopper_body ? 0x41800000 : body == ampere_body ? in[0] : 0);
    return wrong;
}

START_TEST(right_kernels_pass_in_any_order)
{
    void (*const bodies[])(struct rig *) = { hopper_body, ampere_body, cluster_body };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        struct rig_kernel kernel = kernel_with(bodies[i], &(enum mistake){ NONE });
        kernel.seed = _i;
        ck_assert_str_eq(rig_emulate(&kernel), "");
        ck_assert_int_eq(count_wrong(bodies[i]), 0);
    }
}
END_TEST

/* Without a message, the mistake shows as poison in the result. */
static const struct fault {
    void (*body)(struct rig *);
    enum mistake mistake;
    const char *message;
} faults[] = {
    { hopper_body, NO_INIT, "there is no mbarrier at shared offset 12288" },
    { hopper_body, TOO_MANY_BYTES,
      "deadlock. In block (0, 0, 0), threads 0 to 127 wait at the mbarrier at shared offset 12288." },
    { hopper_body, TOO_FEW_BYTES, "deadlock" },
    { hopper_body, EXTRA_ARRIVAL, "too many arrivals" },
    { hopper_body, NO_TMA_WAIT, "while a TMA load writes it" },
    { hopper_body, STORE_UNDER_TMA, "thread 0: shared offset 0 is overwritten while a TMA load writes it" },
    { hopper_body, SOURCE_CHANGED, NULL },
    { hopper_body, ODD_BOX_OFFSET, "misaligned shared offset 16: it must be a multiple of 128" },
    { hopper_body, ODD_COORDINATE, "misaligned TMA box" },
    { hopper_body, NO_PROXY_FENCE, "wgmma reads shared offset 1024 with no proxy fence" },
    { hopper_body, NO_WGMMA_FENCE, "wgmma needs a wgmma.fence" },
    { hopper_body, RESERVED_BIT, "a reserved bit" },
    { hopper_body, BASE_FORGOTTEN, "16 bytes at shared offset -1024 are out of range" },
    { hopper_body, STORE_UNDER_WGMMA, "overwritten while a wgmma or TMA store reads it" },
    { hopper_body, NO_WGMMA_WAIT, NULL },
    { hopper_body, NO_PIN, NULL },
    { hopper_body, WARP_SKIPS_WGMMA, "wgmma needs the whole warpgroup" },
    { hopper_body, NO_STORE_FENCE, "a TMA store reads shared offset 8192 with no proxy fence" },
    { hopper_body, NEGATIVE_STORE, "negative coordinate -1" },
    { hopper_body, STORE_UNDER_TMA_STORE, "overwritten while a wgmma or TMA store reads it" },
    { hopper_body, NO_STORE_WAIT, "exits without waiting for its TMA store" },
    { ampere_body, NO_BARRIER, NULL },
    { ampere_body, NO_COPY_WAIT, NULL },
    { ampere_body, OUT_OF_RANGE, "out of range: the block has 16384" },
    { ampere_body, ODD_SHARED, "misaligned shared offset" },
    { ampere_body, ODD_GLOBAL, "misaligned access of 4 bytes at global address" },
    { ampere_body, LANE_EXITS, "bar.warp.sync needs the whole warp, but lane 0 exits without it" },
    { ampere_body, LANES_PART, "needs the whole warp, but lane" },
    { ampere_body, WARP_SKIPS_BARRIER, "threads 0 to 95 wait at barrier 3." },
    { ampere_body, BARRIER_COUNTS, "barrier 4 is counting to 64 threads, not 96" },
    { cluster_body, TOO_MANY_REGISTERS, "wait at setmaxnreg.inc 136" },
    { cluster_body, LATE_ARRIVAL, "the block of rank 1, which has exited" },
    { cluster_body, LOAD_LEFT_IN_FLIGHT, "exits with a TMA load in flight" },
};

START_TEST(mistakes_show)
{
    const struct fault *fault = &faults[_i];
    struct rig_kernel kernel = kernel_with(fault->body, &fault->mistake);
    if (fault->message) {
        ASSERT_HAS(rig_emulate(&kernel), fault->message);
    } else {
        ck_assert_str_eq(rig_emulate(&kernel), "");
        ck_assert_int_gt(count_wrong(fault->body), 0);
    }
}
END_TEST

#define ASSERT_REFUSED(field, value, message)                                                                          \
    do {                                                                                                               \
        struct rig_kernel kernel = kernel_with(hopper_body, &(enum mistake){ NONE });                                  \
        kernel.field = value;                                                                                          \
        ASSERT_HAS(rig_emulate(&kernel), message);                                                                     \
    } while (0)

START_TEST(bad_plans_are_refused)
{
    ASSERT_REFUSED(slots[IN], in + 1, "tensor map 0 is invalid: its address");
    ASSERT_REFUSED(plan.tensor_maps[1].extents[1].constant, 0, "tensor map 1 is invalid: its extents");
    ASSERT_REFUSED(plan.tensor_maps[0].strides[1].constant, 136, "its strides");
    ASSERT_REFUSED(plan.tensor_maps[0].strides[1].constant, -128, "its strides");
    ASSERT_REFUSED(plan.tensor_maps[0].box[1], 257, "its box's sides");
    ASSERT_REFUSED(plan.tensor_maps[0].box[0], 128, "as wide as its swizzle");
    ASSERT_REFUSED(plan.tensor_maps[1].extents[0].constant, 3, "a TMA store would overrun the tensor");
    ASSERT_REFUSED(plan.shared_bytes, 228 << 10, "sm_90 has 232448");
    ASSERT_REFUSED(plan.threads, 1056, "cannot have 1056 threads");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, right_kernels_pass_in_any_order, 0, 4);
    tcase_add_loop_test(tests, mistakes_show, 0, COUNT_OF(faults));
    tcase_add_test(tests, bad_plans_are_refused);
}
