#include "compiler/llvm/bulk.h"

#include <llvm-c/DebugInfo.h>
#include <stdlib.h>

enum {
    HUGE_WEIGHT = 512,
    VAST_FACTOR = 8,
    MMA_FACTOR = 8,               /* such kernels have many addresses, and lose more without optimization */
    INSTRUCTIONS_PER_WEIGHT = 12, /* of a vast function, which may have few addresses */
    HUGE_LOOP_WORK = 500000,      /* loops times instructions: CodeGenPrepare starts afresh after each loop */
    MAX_ALIKE_SUMS = 100,
    MAX_SUMS_OF_VARIABLE = 31,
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

bool bulk_has_mma(const struct ir_kernel *kernel)
{
    IR_WALK(op, kernel->body)
        if (op->code == IR_MMA || op->code == IR_MMA_ASYNC)
            return true;
    return false;
}

static int count_loops(const struct ir_kernel *kernel)
{
    int count = 0;
    IR_WALK(op, kernel->body)
        count += ir_is_loop(op);
    return count;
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
    int64_t limit = bulk_has_mma(unit->job->kernel) ? HUGE_WEIGHT * MMA_FACTOR : HUGE_WEIGHT;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(unit->function); block;
         block = LLVMGetNextBasicBlock(block)) {
        weight++;
        for (LLVMValueRef value = LLVMGetFirstInstruction(block); value;
             value = LLVMGetNextInstruction(value), length++)
            weight += weight_of(unit, value);
    }
    if (weight + length / INSTRUCTIONS_PER_WEIGHT > limit * VAST_FACTOR)
        return BULK_VAST;
    return weight > limit || length * count_loops(unit->job->kernel) > HUGE_LOOP_WORK ? BULK_HUGE : BULK_ORDINARY;
}

struct sum {
    LLVMValueRef instruction;
    int shared;    /* the operand that other sums may have too */
    uintptr_t key; /* its address, at first */
};

static int by_key(const void *a, const void *b)
{
    uintptr_t x = ((const struct sum *)a)->key, y = ((const struct sum *)b)->key;
    return (x > y) - (x < y);
}

static void spell_as_difference(struct unit *unit, const struct sum *sum)
{
    LLVMValueRef old = sum->instruction;
    LLVMPositionBuilderBefore(unit->builder, old);
    LLVMSetCurrentDebugLocation2(unit->builder, LLVMInstructionGetDebugLoc(old));
    LLVMValueRef negated = LLVMBuildNeg(unit->builder, LLVMGetOperand(old, sum->shared), "");
    LLVMReplaceAllUsesWith(old, LLVMBuildSub(unit->builder, LLVMGetOperand(old, 1 - sum->shared), negated, ""));
    LLVMInstructionEraseFromParent(old);
}

/* Addresses, which have 64 bits, do gain from it. */
static void note_sum(struct unit *unit, LLVMValueRef value, struct sum **sums, int *count)
{
    int shared = LLVMIsConstant(LLVMGetOperand(value, 1));
    if (shared || LLVMTypeOf(value) == unit->i32)
        ARENA_PUSH(unit->arena, *sums, *count,
                   ((struct sum){ value, shared, (uintptr_t)LLVMGetOperand(value, shared) }));
}

void bulk_hide_alike_sums(struct unit *unit)
{
    struct sum *sums = NULL;
    int count = 0;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(unit->function); block; block = LLVMGetNextBasicBlock(block))
        for (LLVMValueRef value = LLVMGetFirstInstruction(block); value; value = LLVMGetNextInstruction(value))
            if (LLVMGetInstructionOpcode(value) == LLVMAdd)
                note_sum(unit, value, &sums, &count);
    if (!count)
        return;
    qsort(sums, count, sizeof *sums, by_key);
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && sums[end].key == sums[first].key)
            end++;
        for (int i = first; i < end && end - first > (sums[i].shared ? MAX_ALIKE_SUMS : MAX_SUMS_OF_VARIABLE); i++)
            spell_as_difference(unit, &sums[i]);
    }
}
