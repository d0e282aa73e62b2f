#include "compiler/llvm/blocks.h"

#include <string.h>

enum { LONGEST_WHOLE_BLOCK = 5000, ASSEMBLER_BLOCK = 1250, IMPOSSIBLE_GRID_HEIGHT = 65536 };

/* Nothing is combined across a cut, so code that is optimized gets fewer. */
static int longest_block(const struct unit *unit)
{
    switch (unit->job->target.kind) {
    case TARGET_EMULATOR:
        return 100;
    case TARGET_PTX:
        return unit->is_huge ? 400 : 4000;
    default:
        return 800;
    }
}

/* Moves the instructions from `first` up to `end` to where the builder is. */
static void move_instructions(LLVMBuilderRef builder, LLVMValueRef first, LLVMValueRef end)
{
    for (LLVMValueRef next; first != end; first = next) {
        next = LLVMGetNextInstruction(first);
        LLVMInstructionRemoveFromParent(first);
        LLVMInsertIntoBuilder(builder, first);
    }
}

/* Puts what precedes `cut` in a block of its own. Without its terminator, `block` stays in its successors' phis. */
static void split_block(struct unit *unit, LLVMBasicBlockRef block, LLVMValueRef cut)
{
    LLVMBasicBlockRef head = LLVMInsertBasicBlockInContext(unit->context, block, "");
    LLVMValueRef terminator = LLVMGetBasicBlockTerminator(block);
    LLVMInstructionRemoveFromParent(terminator);
    LLVMReplaceAllUsesWith(LLVMBasicBlockAsValue(block), LLVMBasicBlockAsValue(head));
    LLVMPositionBuilderAtEnd(unit->builder, block);
    LLVMInsertIntoBuilder(unit->builder, terminator);
    LLVMPositionBuilderAtEnd(unit->builder, head);
    move_instructions(unit->builder, LLVMGetFirstInstruction(block), cut);
    LLVMBuildBr(unit->builder, block);
}

static void shorten_block(struct unit *unit, LLVMBasicBlockRef block, int limit)
{
    int length = 0;
    for (LLVMValueRef at = LLVMGetFirstInstruction(block); at; at = LLVMGetNextInstruction(at)) {
        if (LLVMIsAPHINode(at) || LLVMIsAAllocaInst(at) || LLVMIsATerminatorInst(at))
            length = 0;
        else if (++length % limit == 0)
            split_block(unit, block, at);
    }
}

/* The assembler joins blocks again, unless a trap parts them. This one is never taken. */
static void build_trap(struct unit *unit, int number)
{
    const char *text = arena_printf(unit->arena,
                                    "{ .reg .pred never; .reg .b32 height; mov.u32 height, %%nctaid.y; "
                                    "setp.eq.u32 never, height, %d; @never trap; }",
                                    IMPOSSIBLE_GRID_HEIGHT + number);
    LLVMTypeRef type = LLVMFunctionType(unit->void_type, NULL, 0, false);
    LLVMValueRef code = LLVMGetInlineAsm(type, text, strlen(text), "", 0, true, false, LLVMInlineAsmDialectATT, false);
    LLVMBuildCall2(unit->builder, type, code, NULL, 0, "");
}

static bool takes_an_instruction(LLVMValueRef value)
{
    return !LLVMIsAPHINode(value) && !LLVMIsAExtractValueInst(value) && !LLVMIsABitCastInst(value);
}

/* For older GPUs, the assembler's time is quadratic in a block's length too. No piece is short. */
static void part_for_assembler(struct unit *unit, LLVMBasicBlockRef block, int *traps)
{
    int left = 0;
    for (LLVMValueRef at = LLVMGetFirstInstruction(block); at; at = LLVMGetNextInstruction(at))
        left += takes_an_instruction(at);
    if (left <= LONGEST_WHOLE_BLOCK)
        return;
    int length = 0;
    for (LLVMValueRef at = LLVMGetFirstInstruction(block); left > ASSEMBLER_BLOCK; at = LLVMGetNextInstruction(at)) {
        if (!takes_an_instruction(at))
            continue;
        left--;
        if (++length % ASSEMBLER_BLOCK == 0) {
            LLVMPositionBuilderBefore(unit->builder, at);
            build_trap(unit, (*traps)++);
        }
    }
}

static void shorten_function(struct unit *unit, LLVMValueRef function, int limit)
{
    int traps = 0;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block)) {
        LLVMBasicBlockRef before = LLVMGetPreviousBasicBlock(block);
        if (unit->job->target.kind == TARGET_PTX && !target_has(&unit->job->target, HAS_LINEAR_PTXAS))
            part_for_assembler(unit, block, &traps);
        shorten_block(unit, block, limit);
        /* The code generator joins a block to its only predecessor, unless its address has been taken. */
        LLVMBasicBlockRef first = before ? LLVMGetNextBasicBlock(before) : LLVMGetFirstBasicBlock(function);
        for (LLVMBasicBlockRef piece = block; piece != first; piece = LLVMGetPreviousBasicBlock(piece))
            LLVMBlockAddress(function, piece);
    }
}

void shorten_blocks(struct unit *unit)
{
    LLVMSetCurrentDebugLocation2(unit->builder, NULL);
    for (LLVMValueRef function = LLVMGetFirstFunction(unit->module); function; function = LLVMGetNextFunction(function))
        shorten_function(unit, function, longest_block(unit));
}
