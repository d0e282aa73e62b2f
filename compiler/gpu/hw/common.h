/* What both implementations of the primitives share: the rules of each target, whose checks fail the job, and a few
 * LLVM idioms. */
#ifndef TILE_GPU_HW_COMMON_H
#define TILE_GPU_HW_COMMON_H

#include "compiler/gpu/hw/hw.h"

enum { HW_TENSOR_MAP_ALIGNMENT = 64 };

/* The registers that each thread gives to one tensor-core instruction, and its depth. */
struct hw_fragments {
    int acc, a, b, k;
};

static inline bool hw_has(const struct hw *hw, enum feature feature)
{
    return target_has(&hw->unit->job->target, feature);
}

static inline int hw_word_count(int bytes)
{
    return (bytes + 3) / 4;
}

void hw_require(struct hw *hw, enum feature feature, const char *name);
void hw_check_plan(struct hw *hw, const struct launch_plan *plan, int parameter_bytes);
/* The bytes that all of the kernel's parameters take, tensor maps included. */
int hw_parameter_space(const struct launch_plan *plan, int parameter_bytes);
void hw_check_signal(struct hw *hw, enum hw_signal signal);
void hw_check_atomic(struct hw *hw, enum ir_atomic atomic, enum dtype dtype);
void hw_check_global_add(struct hw *hw, const struct hw_access *access, enum dtype dtype);
void hw_check_counted(struct hw *hw, enum hw_counted counted, int count);
struct hw_fragments hw_check_mma_sync(struct hw *hw, const struct hw_mma *mma);
struct hw_fragments hw_check_wgmma(struct hw *hw, const struct hw_mma *mma);

/* The i64 address of a constant copy of the bytes. */
LLVMValueRef hw_constant_bytes(struct hw *hw, const void *bytes, size_t size, unsigned address_space);
/* An aligned access of 1 to 16 bytes, to or from words. The load returns its instruction. */
LLVMValueRef hw_load_words(struct hw *hw, LLVMValueRef pointer, int bytes, LLVMValueRef *words);
void hw_store_words(struct hw *hw, LLVMValueRef pointer, int bytes, const LLVMValueRef *words);
LLVMValueRef hw_byte_at(struct hw *hw, LLVMValueRef pointer, size_t offset);
LLVMAttributeRef hw_attribute(struct hw *hw, const char *name, uint64_t value);

static inline LLVMValueRef hw_int(const struct hw *hw, int value)
{
    return LLVMConstInt(hw->unit->i32, (unsigned)value, false);
}

#endif
