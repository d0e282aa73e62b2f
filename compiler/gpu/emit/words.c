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

/* A half that is `(word >> shift & mask) ^ flip`. */
struct field {
    LLVMValueRef word;
    uint32_t shift, mask, flip;
};

static struct field field_of(const struct emitter *e, LLVMValueRef value, int depth)
{
    if (!LLVMIsAInstruction(value) || LLVMGetTypeKind(LLVMTypeOf(value)) != LLVMIntegerTypeKind || !depth)
        return (struct field){ 0 };
    unsigned width = LLVMGetIntTypeWidth(LLVMTypeOf(value));
    LLVMOpcode opcode = LLVMGetInstructionOpcode(value);
    if (opcode == LLVMSelect && LLVMIsAConstantInt(LLVMGetOperand(value, 0)))
        return field_of(e, LLVMGetOperand(value, LLVMIsNull(LLVMGetOperand(value, 0)) ? 2 : 1), depth - 1);
    LLVMValueRef constant = LLVMGetNumOperands(value) == 2 ? LLVMIsAConstantInt(LLVMGetOperand(value, 1)) : NULL;
    uint32_t k = constant ? (uint32_t)LLVMConstIntGetZExtValue(constant) : 0;
    bool is_step = opcode == LLVMTrunc || opcode == LLVMZExt ||
                   (constant && (opcode == LLVMAnd || opcode == LLVMXor || (opcode == LLVMLShr && k < width)));
    struct field x = is_step && width <= 32 ? field_of(e, LLVMGetOperand(value, 0), depth - 1) : (struct field){ 0 };
    if (!x.word)
        return (struct field){ width == 32 ? value : NULL, 0, UINT32_MAX, 0 };
    if (opcode == LLVMLShr)
        return (struct field){ x.shift + k < 32 ? x.word : NULL, x.shift + k, x.mask >> k, x.flip >> k };
    if (opcode == LLVMXor)
        return (struct field){ x.word, x.shift, x.mask, x.flip ^ k };
    k = opcode == LLVMAnd ? k : UINT32_MAX >> (32 - width);
    return (struct field){ x.word, x.shift, x.mask & k, x.flip & k };
}

/* Weights that were unpacked from bytes: one permute and one logic instruction make both halves. Else NULL. */
static LLVMValueRef pack_fields(const struct emitter *e, const LLVMValueRef *halves)
{
    enum { MAX_STEPS = 12 };
    struct field fields[2];
    LLVMValueRef sources[2], picks[4];
    for (int i = 0; i < 2; i++) {
        fields[i] = field_of(e, halves[i], MAX_STEPS);
        if (!fields[i].word || !fields[i].flip || fields[i].mask > UINT8_MAX)
            return NULL;
    }
    for (int i = 0; i < 2; i++) {
        LLVMValueRef word = compute_const(e, LLVMLShr, fields[i].word, fields[i].shift % 8);
        sources[i] = LLVMBuildBitCast(e->builder, word, LLVMVectorType(e->unit->i8, 4), "");
        picks[2 * i] = picks[2 * i + 1] = int32(e, 4 * i + fields[i].shift / 8);
    }
    LLVMValueRef bytes = LLVMBuildShuffleVector(e->builder, sources[0], sources[1], LLVMConstVector(picks, 4), "");
    return e->hw.call->mask_and_flip((struct hw *)&e->hw, LLVMBuildBitCast(e->builder, bytes, e->unit->i32, ""),
                                     fields[0].mask | fields[1].mask << 16, fields[0].flip | fields[1].flip << 16);
}

static LLVMValueRef pack_narrow(const struct emitter *e, enum dtype dtype, const LLVMValueRef *elements, int count)
{
    unsigned width = 8 * dtype_size(dtype);
    LLVMValueRef whole = dtype == DT_BOOL ? NULL : source_word(e, elements[0], 0);
    for (int i = 1; i < count && whole; i++)
        if (source_word(e, elements[i], i * width) != whole)
            whole = NULL;
    if (!whole && count == 2 && width == 16)
        whole = pack_fields(e, elements);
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
