#include "compiler/llvm/bulk.h"

enum {
    HUGE_WEIGHT = 512,
    VAST_FACTOR = 8,
    MMA_FACTOR = 8,               /* the assembler serializes a wgmma whose accumulators LLVM has not kept in place */
    INSTRUCTIONS_PER_WEIGHT = 12, /* of a vast function, which may have few addresses */
    DEEP_CHAIN = 24,
    DEEP_WEIGHT = 4,
    SEARCH_BUDGET = 100,
    SLOT_SLACK_BYTES = 32,
};

static bool ends_chain(LLVMValueRef value, int length, int *budget)
{
    if (!LLVMIsAInstruction(value) || LLVMIsAPHINode(value) || --*budget < 0)
        return false;
    for (unsigned i = 0; length > 1 && i < (unsigned)LLVMGetNumOperands(value); i++)
        if (ends_chain(LLVMGetOperand(value, i), length - 1, budget))
            return true;
    return length == 1;
}

/* Addresses are 64-bit sums. Comparing two costs more the longer the way to them. */
static int weight_of(const struct unit *unit, LLVMValueRef value)
{
    int budget = SEARCH_BUDGET;
    if (LLVMGetInstructionOpcode(value) != LLVMAdd || LLVMTypeOf(value) != unit->i64)
        return 0;
    return ends_chain(value, DEEP_CHAIN, &budget) ? DEEP_WEIGHT : 1;
}

static bool has_mma(const struct ir_kernel *kernel)
{
    IR_WALK(op, kernel->body)
        if (op->code == IR_MMA || op->code == IR_MMA_ASYNC)
            return true;
    return false;
}

int bulk_frame_kib(const struct unit *unit)
{
    LLVMTargetDataRef layout = LLVMGetModuleDataLayout(unit->module);
    uint64_t bytes = 0;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(unit->function); block;
         block = LLVMGetNextBasicBlock(block)) {
        for (LLVMValueRef value = LLVMGetFirstInstruction(block); value; value = LLVMGetNextInstruction(value)) {
            LLVMTypeRef type = LLVMIsAAllocaInst(value) ? LLVMGetAllocatedType(value) : LLVMTypeOf(value);
            bytes += SLOT_SLACK_BYTES + (LLVMTypeIsSized(type) ? 2 * LLVMABISizeOfType(layout, type) : 0);
        }
    }
    return (int)(bytes >> 10);
}

enum bulk bulk_of(const struct unit *unit)
{
    int64_t weight = 0, length = 0;
    int64_t limit = has_mma(unit->job->kernel) ? HUGE_WEIGHT * MMA_FACTOR : HUGE_WEIGHT;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(unit->function); block;
         block = LLVMGetNextBasicBlock(block)) {
        weight++;
        for (LLVMValueRef value = LLVMGetFirstInstruction(block); value;
             value = LLVMGetNextInstruction(value), length++)
            weight += weight_of(unit, value);
    }
    if (weight + length / INSTRUCTIONS_PER_WEIGHT > limit * VAST_FACTOR)
        return BULK_VAST;
    return weight > limit ? BULK_HUGE : BULK_ORDINARY;
}
