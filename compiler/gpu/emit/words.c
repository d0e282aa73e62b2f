/* Elements to and from the 32-bit words that the hardware moves. */
#include "compiler/gpu/emit/emit.h"

int word_count(enum dtype dtype, int elements)
{
    return (dtype_size(dtype) * elements + 3) / 4;
}

/* The word that `element` was unpacked from at that bit, or NULL. */
static LLVMValueRef source_word(const struct emitter *e, LLVMValueRef element, unsigned shift)
{
    LLVMValueRef word = LLVMIsATruncInst(element) ? LLVMGetOperand(element, 0) : NULL;
    if (!word || LLVMTypeOf(word) != e->unit->i32 || !shift)
        return word && LLVMTypeOf(word) == e->unit->i32 ? word : NULL;
    bool is_shifted = LLVMIsAInstruction(word) && LLVMGetInstructionOpcode(word) == LLVMLShr &&
                      LLVMGetOperand(word, 1) == int32(e, shift);
    return is_shifted ? LLVMGetOperand(word, 0) : NULL;
}

static LLVMValueRef pack_narrow(const struct emitter *e, enum dtype dtype, const LLVMValueRef *elements, int count)
{
    unsigned width = 8 * dtype_size(dtype);
    LLVMValueRef whole = dtype == DT_BOOL ? NULL : source_word(e, elements[0], 0);
    for (int i = 1; i < count && whole; i++)
        if (source_word(e, elements[i], i * width) != whole)
            whole = NULL;
    if (whole)
        return whole;
    if (count == 1)
        return LLVMBuildZExt(e->builder, elements[0], e->unit->i32, "");
    LLVMTypeRef cell = LLVMIntTypeInContext(e->unit->context, width);
    LLVMValueRef vector = LLVMConstNull(LLVMVectorType(cell, 32 / width));
    for (int i = 0; i < count; i++)
        vector = LLVMBuildInsertElement(e->builder, vector, LLVMBuildZExtOrBitCast(e->builder, elements[i], cell, ""),
                                        int32(e, i), "");
    return LLVMBuildBitCast(e->builder, vector, e->unit->i32, "");
}

void pack_words(const struct emitter *e, enum dtype dtype, const LLVMValueRef *elements, int count, LLVMValueRef *words)
{
    int size = dtype_size(dtype);
    for (int i = 0; i < word_count(dtype, count); i++) {
        if (size < 4) {
            words[i] = pack_narrow(e, dtype, &elements[i * 4 / size], (int)lesser(count, 4 / size));
        } else if (size == 4) {
            words[i] = LLVMBuildBitCast(e->builder, elements[i], e->unit->i32, "");
        } else {
            LLVMValueRef wide = LLVMBuildBitCast(e->builder, elements[i / 2], e->unit->i64, "");
            words[i] = LLVMBuildTrunc(e->builder, compute_const(e, LLVMLShr, wide, i % 2 * 32), e->unit->i32, "");
        }
    }
}

static LLVMValueRef join_halves(const struct emitter *e, const LLVMValueRef *words)
{
    LLVMValueRef low = LLVMBuildZExt(e->builder, words[0], e->unit->i64, "");
    LLVMValueRef high = LLVMBuildZExt(e->builder, words[1], e->unit->i64, "");
    return compute(e, LLVMOr, low, compute_const(e, LLVMShl, high, 32));
}

void unpack_words(const struct emitter *e, enum dtype dtype, const LLVMValueRef *words, int count,
                  LLVMValueRef *elements)
{
    int size = dtype_size(dtype);
    LLVMTypeRef carrier = lower_carrier(e->unit, dtype);
    for (int i = 0; i < count; i++) {
        const LLVMValueRef *word = &words[i * size / 4];
        if (size >= 4) {
            elements[i] = LLVMBuildBitCast(e->builder, size == 4 ? *word : join_halves(e, word), carrier, "");
            continue;
        }
        LLVMValueRef cell = compute_const(e, LLVMLShr, *word, i * size % 4 * 8);
        elements[i] = dtype == DT_BOOL ? compare_int(e->unit, LLVMIntNE, compute_const(e, LLVMAnd, cell, 0xff), 0)
                                       : LLVMBuildTrunc(e->builder, cell, carrier, "");
    }
}
