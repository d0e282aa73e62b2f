#include "compiler/llvm/lanes.h"

#include <assert.h>
#include <string.h>

enum { MAX_ARGUMENTS = 8 };

static bool is_vector(LLVMValueRef value)
{
    return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind;
}

int lane_count(LLVMValueRef value)
{
    return is_vector(value) ? (int)LLVMGetVectorSize(LLVMTypeOf(value)) : 1;
}

LLVMTypeRef lane_type(LLVMValueRef value)
{
    return is_vector(value) ? LLVMGetElementType(LLVMTypeOf(value)) : LLVMTypeOf(value);
}

LLVMTypeRef type_like(LLVMValueRef model, LLVMTypeRef element)
{
    return is_vector(model) ? LLVMVectorType(element, (unsigned)lane_count(model)) : element;
}

static LLVMValueRef constant_vector(LLVMValueRef scalar, int count)
{
    LLVMValueRef lanes[MAX_LANES];
    assert(count <= MAX_LANES);
    for (int i = 0; i < count; i++)
        lanes[i] = scalar;
    return LLVMConstVector(lanes, (unsigned)count);
}

static LLVMValueRef constant_like(LLVMValueRef model, LLVMValueRef scalar)
{
    return is_vector(model) ? constant_vector(scalar, lane_count(model)) : scalar;
}

LLVMValueRef int_like(LLVMValueRef model, int64_t value)
{
    unsigned width = LLVMGetIntTypeWidth(lane_type(model));
    uint64_t bits = width < 64 ? (uint64_t)value & ((UINT64_C(1) << width) - 1) : (uint64_t)value;
    return constant_like(model, LLVMConstInt(lane_type(model), bits, false));
}

LLVMValueRef real_like(LLVMValueRef model, double value)
{
    return constant_like(model, LLVMConstReal(lane_type(model), value));
}

static LLVMValueRef lane_number(struct unit *unit, int lane)
{
    return LLVMConstInt(unit->i32, (uint64_t)lane, false);
}

LLVMValueRef lane_get(struct unit *unit, LLVMValueRef value, int lane)
{
    return is_vector(value) ? LLVMBuildExtractElement(unit->builder, value, lane_number(unit, lane), "") : value;
}

static LLVMValueRef insert_all(struct unit *unit, const LLVMValueRef *scalars, int count)
{
    LLVMValueRef vector = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalars[0]), (unsigned)count));
    for (int i = 0; i < count; i++)
        vector = LLVMBuildInsertElement(unit->builder, vector, scalars[i], lane_number(unit, i), "");
    return vector;
}

LLVMValueRef lanes_join(struct unit *unit, const LLVMValueRef *scalars, int count)
{
    return count == 1 ? scalars[0] : insert_all(unit, scalars, count);
}

LLVMValueRef lanes_splat(struct unit *unit, LLVMValueRef value, int count)
{
    if (count == 1 || is_vector(value))
        return value;
    if (LLVMIsConstant(value))
        return constant_vector(value, count);
    LLVMValueRef vector = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(value), (unsigned)count));
    vector = LLVMBuildInsertElement(unit->builder, vector, value, lane_number(unit, 0), "");
    return lanes_shuffle(unit, vector, NULL, (const int[MAX_LANES]){ 0 }, count);
}

LLVMValueRef lanes_shuffle(struct unit *unit, LLVMValueRef x, LLVMValueRef y, const int *picks, int count)
{
    LLVMValueRef mask[MAX_LANES];
    assert(count <= MAX_LANES);
    for (int i = 0; i < count; i++)
        mask[i] = lane_number(unit, picks[i]);
    return LLVMBuildShuffleVector(unit->builder, x, y ? y : LLVMGetPoison(LLVMTypeOf(x)),
                                  LLVMConstVector(mask, (unsigned)count), "");
}

LLVMValueRef lanes_slice(struct unit *unit, LLVMValueRef value, int first, int count)
{
    if (first == 0 && count == lane_count(value))
        return value;
    if (count == 1)
        return lane_get(unit, value, first);
    int picks[MAX_LANES];
    for (int i = 0; i < count; i++)
        picks[i] = (first + i) % lane_count(value);
    return lanes_shuffle(unit, value, NULL, picks, count);
}

LLVMValueRef lanes_concat(struct unit *unit, LLVMValueRef *parts, int count)
{
    int picks[MAX_LANES];
    for (int i = 0; i < MAX_LANES; i++)
        picks[i] = i;
    for (; count > 1; count /= 2)
        for (int i = 0; i < count; i += 2)
            parts[i / 2] = lanes_shuffle(unit, parts[i], parts[i + 1], picks, 2 * lane_count(parts[i]));
    return parts[0];
}

LLVMValueRef lanes_convert(struct unit *unit, LLVMOpcode opcode, LLVMValueRef value, LLVMTypeRef element)
{
    return LLVMBuildCast(unit->builder, opcode, value, type_like(value, element), "");
}

LLVMValueRef lanes_bits(struct unit *unit, LLVMValueRef value)
{
    LLVMTypeRef type = lane_type(value);
    if (LLVMGetTypeKind(type) == LLVMIntegerTypeKind)
        return value;
    return lanes_convert(unit, LLVMBitCast, value,
                         type == unit->f64   ? unit->i64
                         : type == unit->f32 ? unit->i32
                                             : unit->i16);
}

LLVMValueRef lanes_intrinsic(struct unit *unit, const char *name, const LLVMValueRef *args, unsigned count)
{
    LLVMTypeRef type = LLVMTypeOf(args[0]);
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    assert(id);
    LLVMValueRef function = LLVMGetIntrinsicDeclaration(unit->module, id, &type, 1);
    return LLVMBuildCall2(unit->builder, LLVMGlobalGetValueType(function), function, (LLVMValueRef *)args, count, "");
}

LLVMValueRef lanes_call_each(struct unit *unit, const char *name, LLVMTypeRef result, const LLVMValueRef *args,
                             unsigned count)
{
    assert(count <= MAX_ARGUMENTS);
    LLVMValueRef model = args[0], results[MAX_LANES] = { 0 };
    for (unsigned i = 0; i < count; i++)
        model = is_vector(args[i]) ? args[i] : model;
    for (int lane = 0; lane < lane_count(model); lane++) {
        LLVMValueRef scalars[MAX_ARGUMENTS];
        for (unsigned i = 0; i < count; i++)
            scalars[i] = lane_get(unit, args[i], lane);
        results[lane] = unit_call_pure(unit, name, result, scalars, count);
    }
    return is_vector(model) ? insert_all(unit, results, lane_count(model)) : results[0];
}
