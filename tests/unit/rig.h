/* Small GPU kernels written straight on the hardware primitives, to emulate or to assemble. */
#ifndef TILE_TESTS_RIG_H
#define TILE_TESTS_RIG_H

#include "compiler/gpu/hw/hw.h"
#include "tests/unit/unit.h"

#include <string.h>

enum { RIG_SLOTS = 4 };

/* What a kernel's body builds with. */
struct rig {
    struct hw hw;
    struct unit unit;
    LLVMValueRef thread;
    const void *options;
};

struct rig_kernel {
    void (*body)(struct rig *rig);
    const void *options;
    struct launch_plan plan;
    int sm;        /* 80, or by default 90 for sm_90a */
    int32_t count; /* blocks; by default one */
    uint64_t seed;
    void *slots[RIG_SLOTS];
};

/* Each returns text that lasts until the next call. Emulating gives the error, or "". */
const char *rig_emulate(const struct rig_kernel *kernel);
/* The PTX, which ptxas must accept without complaint if it is installed; or the compiler's error. */
const char *rig_assemble(const struct rig_kernel *kernel);
/* The kernel must both assemble and run. */
void rig_run(const struct rig_kernel *kernel);

#define ASSERT_HAS(text, part)                                                                                         \
    do {                                                                                                               \
        const char *whole = (text);                                                                                    \
        ck_assert_msg(strstr(whole, part), "no \"%s\" in \"%.1500s\"", part, whole);                                   \
    } while (0)

/* These expect `rig` in scope. Integers are i32 and unsigned. */
#define HW(name, ...) rig->hw.call->name(&rig->hw, __VA_ARGS__)
#define INT(value) LLVMConstInt(rig->unit.i32, (uint32_t)(value), false)
#define OP(name, a, b) LLVMBuild##name(rig->unit.builder, a, b, "")
#define TEST(predicate, a, b) LLVMBuildICmp(rig->unit.builder, LLVMInt##predicate, a, b, "")
#define ELECT() rig->hw.call->elect(&rig->hw)
#define WHEN(condition) for (LLVMBasicBlockRef after = rig_if(rig, condition); after; after = rig_end_if(rig, after))
#define LOOP(name, first, end, step)                                                                                   \
    for (struct rig_loop name = rig_begin_loop(rig, first, end); (name).head; rig_end_loop(rig, &(name), step))

struct rig_loop {
    LLVMValueRef counter;
    LLVMBasicBlockRef head, after;
};

LLVMBasicBlockRef rig_if(struct rig *rig, LLVMValueRef condition);
LLVMBasicBlockRef rig_end_if(struct rig *rig, LLVMBasicBlockRef after);
struct rig_loop rig_begin_loop(struct rig *rig, LLVMValueRef first, LLVMValueRef end);
void rig_end_loop(struct rig *rig, struct rig_loop *loop, LLVMValueRef step);

/* value * scale + constant */
LLVMValueRef rig_affine(struct rig *rig, LLVMValueRef value, int scale, int constant);
LLVMValueRef rig_address(struct rig *rig, int slot, LLVMValueRef byte_offset);
/* Word `index` of the array in a slot. A stored value may be a float. */
LLVMValueRef rig_load(struct rig *rig, int slot, LLVMValueRef index);
void rig_store(struct rig *rig, int slot, LLVMValueRef index, LLVMValueRef value);
/* Thread 0 initializes the mbarrier, and the block waits for that. */
void rig_mbarrier(struct rig *rig, int offset, int arrivals);
LLVMValueRef rig_descriptor(struct rig *rig, LLVMValueRef offset, int leading, int stride, int swizzle);
/* For a dense matrix in a slot; a box's rows are as wide as the swizzle, or 16 bytes. */
struct tensor_map_recipe rig_tensor_map(int slot, int element_size, int rows, int columns, int box_rows, int swizzle);

#endif
