#include "compiler/gpu/hw/common.h"

#include <string.h>

enum { MAX_PARAMETER_BYTES = 32764 };

void hw_require(struct hw *hw, enum feature feature, const char *name)
{
    if (hw_has(hw, feature))
        return;
    const struct architecture *first = architectures;
    while (!((first->features | first->specific_features) & feature))
        first++;
    job_fail(hw->unit->job, NULL, "%s needs sm_%d%s, not sm_%d", name, first->sm,
             first->features & feature ? " or later" : "a", hw->unit->job->target.sm);
}

void hw_check_plan(struct hw *hw, const struct launch_plan *plan, int parameter_bytes)
{
    if (plan->cluster > 1)
        hw_require(hw, HAS_CLUSTERS, "a cluster");
    if (plan->tensor_map_count)
        hw_require(hw, HAS_TMA, "a tensor map");
    int bytes = hw_parameter_space(plan, parameter_bytes);
    if (bytes > MAX_PARAMETER_BYTES)
        job_fail(hw->unit->job, NULL, "the kernel's arguments take %d bytes, and a GPU allows %d", bytes,
                 MAX_PARAMETER_BYTES);
}

int hw_parameter_space(const struct launch_plan *plan, int parameter_bytes)
{
    if (!plan->tensor_map_count)
        return parameter_bytes;
    int padding = -parameter_bytes & (HW_TENSOR_MAP_ALIGNMENT - 1);
    return parameter_bytes + padding + plan->tensor_map_count * TENSOR_MAP_BYTES;
}

void hw_check_signal(struct hw *hw, enum hw_signal signal)
{
    if (signal == HW_WGMMA_FENCE || signal == HW_WGMMA_COMMIT)
        hw_require(hw, HAS_WGMMA, "wgmma");
    else if (signal == HW_CLUSTER_SYNC || signal == HW_FENCE_MBARRIER_INIT)
        hw_require(hw, HAS_CLUSTERS, "a cluster barrier or fence");
    else if (signal == HW_FENCE_ASYNC_PROXY || signal == HW_FENCE_GLOBAL_PROXY || signal == HW_TMA_COMMIT)
        hw_require(hw, HAS_TMA, "the asynchronous proxy");
}

void hw_check_counted(struct hw *hw, enum hw_counted counted, int count)
{
    switch (counted) {
    case HW_WGMMA_WAIT:
        hw_require(hw, HAS_WGMMA, "wgmma");
        break;
    case HW_TMA_WAIT:
    case HW_TMA_WAIT_READ:
        hw_require(hw, HAS_TMA, "TMA");
        break;
    case HW_MORE_REGISTERS:
    case HW_FEWER_REGISTERS:
        hw_require(hw, HAS_SETMAXNREG, "setmaxnreg");
        if (count < 24 || count > 256 || count % 8)
            job_fail(hw->unit->job, NULL, "setmaxnreg takes a multiple of 8 from 24 to 256, not %d", count);
        break;
    case HW_COPY_WAIT:
        break;
    }
}

void hw_check_atomic(struct hw *hw, enum ir_atomic atomic, enum dtype dtype)
{
    if (!hw_has_atomic(atomic, dtype))
        job_fail(hw->unit->job, NULL, "no instruction does this atomic on %s", dtype_name(dtype));
}

void hw_check_global_add(struct hw *hw, const struct hw_access *access, enum dtype dtype)
{
    if (dtype != DT_F16 || access->bytes > 4)
        hw_require(hw, HAS_VECTOR_ATOMICS, "an atomic addition of a vector");
}

static bool is_int8(enum dtype dtype)
{
    return dtype == DT_I8 || dtype == DT_U8;
}

static bool is_fp8(enum dtype dtype)
{
    return dtype == DT_E4M3 || dtype == DT_E5M2;
}

static bool has_instruction(const struct hw_mma *mma)
{
    enum dtype a = mma->a_dtype, b = mma->b_dtype, acc = mma->acc_dtype;
    if (is_int8(a))
        return is_int8(b) && acc == DT_I32;
    if (is_fp8(a))
        return is_fp8(b) && (acc == DT_F32 || acc == DT_F16);
    if (a == DT_F16)
        return b == a && (acc == DT_F32 || acc == DT_F16);
    if (a == DT_F64)
        return b == a && acc == a;
    return (a == DT_BF16 || a == DT_TF32) && b == a && acc == DT_F32;
}

static _Noreturn void fail_dtypes(struct hw *hw, const char *instruction, const struct hw_mma *mma)
{
    job_fail(hw->unit->job, NULL, "%s cannot multiply %s by %s into %s", instruction, dtype_name(mma->a_dtype),
             dtype_name(mma->b_dtype), dtype_name(mma->acc_dtype));
}

struct hw_fragments hw_check_mma_sync(struct hw *hw, const struct hw_mma *mma)
{
    if (!has_instruction(mma) || (is_fp8(mma->a_dtype) && !target_has(&hw->unit->job->target, HAS_FP8_MMA_SYNC)))
        fail_dtypes(hw, "mma.sync", mma);
    if (mma->a_dtype == DT_F64)
        return (struct hw_fragments){ .acc = 4, .a = 2, .b = 1, .k = 4 };
    return (
        struct hw_fragments){ .acc = dtype_size(mma->acc_dtype), .a = 4, .b = 2, .k = 32 / dtype_size(mma->a_dtype) };
}

struct hw_fragments hw_check_wgmma(struct hw *hw, const struct hw_mma *mma)
{
    hw_require(hw, HAS_WGMMA, "wgmma");
    if (!has_instruction(mma) || mma->a_dtype == DT_F64)
        fail_dtypes(hw, "wgmma", mma);
    int step = is_int8(mma->a_dtype) && mma->n > 32 ? 16 : 8;
    if (mma->n < 8 || mma->n > 256 || mma->n % step)
        job_fail(hw->unit->job, NULL, "wgmma on %s cannot have %d columns", dtype_name(mma->a_dtype), mma->n);
    if ((mma->b_mn_major || (mma->a_mn_major && !mma->a)) && dtype_size(mma->a_dtype) != 2)
        job_fail(hw->unit->job, NULL, "wgmma reads %s only K-major", dtype_name(mma->a_dtype));
    return (struct hw_fragments){ .acc = mma->n * dtype_size(mma->acc_dtype) / 8,
                                  .a = mma->a ? 4 : 0,
                                  .k = 32 / dtype_size(mma->a_dtype) };
}

LLVMValueRef hw_constant_bytes(struct hw *hw, const void *bytes, size_t size, unsigned address_space)
{
    struct unit *unit = hw->unit;
    LLVMValueRef contents = LLVMConstStringInContext2(unit->context, bytes, size, true);
    LLVMValueRef global = LLVMAddGlobalInAddressSpace(unit->module, LLVMTypeOf(contents), "__table", address_space);
    LLVMSetInitializer(global, contents);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMInternalLinkage);
    LLVMSetUnnamedAddress(global, LLVMGlobalUnnamedAddr);
    LLVMSetAlignment(global, 16);
    return LLVMConstPtrToInt(global, unit->i64);
}

static LLVMTypeRef access_type(struct unit *unit, int bytes)
{
    return bytes > 4 ? LLVMVectorType(unit->i32, bytes / 4) : LLVMIntTypeInContext(unit->context, 8 * bytes);
}

LLVMValueRef hw_load_words(struct hw *hw, LLVMValueRef pointer, int bytes, LLVMValueRef *words)
{
    LLVMBuilderRef builder = hw->unit->builder;
    LLVMValueRef load = LLVMBuildLoad2(builder, access_type(hw->unit, bytes), pointer, "");
    LLVMSetAlignment(load, bytes);
    if (bytes <= 4)
        words[0] = LLVMBuildZExtOrBitCast(builder, load, hw->unit->i32, "");
    else
        for (int i = 0; i < bytes / 4; i++)
            words[i] = LLVMBuildExtractElement(builder, load, hw_int(hw, i), "");
    return load;
}

void hw_store_words(struct hw *hw, LLVMValueRef pointer, int bytes, const LLVMValueRef *words)
{
    LLVMBuilderRef builder = hw->unit->builder;
    LLVMTypeRef type = access_type(hw->unit, bytes);
    LLVMValueRef value = LLVMGetPoison(type);
    if (bytes <= 4)
        value = LLVMBuildTruncOrBitCast(builder, words[0], type, "");
    else
        for (int i = 0; i < bytes / 4; i++)
            value = LLVMBuildInsertElement(builder, value, words[i], hw_int(hw, i), "");
    LLVMSetAlignment(LLVMBuildStore(builder, value, pointer), bytes);
}

LLVMValueRef hw_byte_at(struct hw *hw, LLVMValueRef pointer, size_t offset)
{
    LLVMValueRef index = hw_int(hw, (int)offset);
    return LLVMBuildInBoundsGEP2(hw->unit->builder, hw->unit->i8, pointer, &index, 1, "");
}

LLVMAttributeRef hw_attribute(struct hw *hw, const char *name, uint64_t value)
{
    return LLVMCreateEnumAttribute(hw->unit->context, LLVMGetEnumAttributeKindForName(name, strlen(name)), value);
}
