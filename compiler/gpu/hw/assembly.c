#include "compiler/gpu/hw/assembly.h"

enum { SHARED_SPACE = 3, MAX_DISPLACEMENT = 1 << 23 };

const char *assembly_registers(struct assembly *assembly, int first, int count)
{
    struct text list = { .arena = assembly->hw->unit->arena };
    for (int i = 0; i < count; i++)
        text_printf(&list, "%s$%d", i ? ", " : "{", first + i);
    text_add(&list, "}");
    return text_string(&list);
}

static int add_input(struct assembly *assembly, LLVMValueRef value)
{
    ARENA_PUSH(assembly->hw->unit->arena, assembly->inputs, assembly->input_count, value);
    return assembly->result_count + assembly->input_count - 1;
}

const char *assembly_results(struct assembly *assembly)
{
    return assembly_registers(assembly, 0, assembly->result_count);
}

const char *assembly_input(struct assembly *assembly, LLVMValueRef value)
{
    return arena_printf(assembly->hw->unit->arena, "$%d", add_input(assembly, value));
}

const char *assembly_integer(struct assembly *assembly, LLVMValueRef value)
{
    if (!LLVMIsAConstantInt(value))
        return assembly_input(assembly, value);
    return arena_printf(assembly->hw->unit->arena, "%lld", LLVMConstIntGetSExtValue(value));
}

const char *assembly_inputs(struct assembly *assembly, const LLVMValueRef *values, int count)
{
    int first = assembly->result_count + assembly->input_count;
    for (int i = 0; i < count; i++)
        add_input(assembly, values[i]);
    return assembly_registers(assembly, first, count);
}

const char *assembly_guard(struct assembly *assembly, LLVMValueRef predicate)
{
    return predicate ? arena_printf(assembly->hw->unit->arena, "@$%d ", add_input(assembly, predicate)) : "";
}

/* Takes constant terms out of a sum. Left in, LLVM would turn some into `or`, which ptxas cannot fold. */
static long long take_displacement(LLVMValueRef *sum)
{
    long long displacement = 0;
    while (LLVMIsAInstruction(*sum)) {
        LLVMOpcode opcode = LLVMGetInstructionOpcode(*sum);
        if (opcode != LLVMAdd && !(opcode == LLVMOr && LLVMGetIsDisjoint(*sum)))
            break;
        int constant_at = LLVMIsAConstantInt(LLVMGetOperand(*sum, 0)) ? 0 : 1;
        LLVMValueRef constant = LLVMGetOperand(*sum, constant_at);
        if (!LLVMIsAConstantInt(constant))
            break;
        long long term = LLVMConstIntGetSExtValue(constant);
        if (term < 0 || term >= MAX_DISPLACEMENT - displacement)
            break;
        displacement += term;
        *sum = LLVMGetOperand(*sum, 1 - constant_at);
    }
    return displacement;
}

static const char *memory_operand(struct assembly *assembly, LLVMValueRef base, long long displacement)
{
    return arena_printf(assembly->hw->unit->arena, "[$%d+%lld]", add_input(assembly, base), displacement);
}

const char *assembly_global(struct assembly *assembly, LLVMValueRef address)
{
    long long displacement = take_displacement(&address);
    return memory_operand(assembly, address, displacement);
}

LLVMValueRef assembly_shared_origin(struct hw *hw)
{
    static const char name[] = "__shared";
    struct unit *unit = hw->unit;
    LLVMValueRef memory = LLVMGetNamedGlobal(unit->module, name);
    if (!memory) {
        memory = LLVMAddGlobalInAddressSpace(unit->module, LLVMArrayType2(unit->i8, 0), name, SHARED_SPACE);
        LLVMSetAlignment(memory, 1024);
    }
    return LLVMConstPtrToInt(memory, unit->i32);
}

const char *assembly_shared(struct assembly *assembly, LLVMValueRef offset)
{
    LLVMValueRef origin = assembly_shared_origin(assembly->hw);
    if (LLVMIsAConstantInt(offset))
        return memory_operand(assembly, origin, LLVMConstIntGetSExtValue(offset));
    long long displacement = take_displacement(&offset);
    LLVMBuilderRef builder = assembly->hw->unit->builder;
    offset = LLVMBuildTruncOrBitCast(builder, offset, LLVMTypeOf(origin), "");
    return memory_operand(assembly, LLVMBuildAdd(builder, offset, origin, ""), displacement);
}

static char constraint_letter(const struct unit *unit, LLVMTypeRef type)
{
    if (type == unit->i1)
        return 'b';
    if (type == unit->i16)
        return 'h';
    if (type == unit->f32)
        return 'f';
    if (type == unit->f64)
        return 'd';
    return type == unit->i64 || type == unit->ptr ? 'l' : 'r';
}

/* Results that are read too come last among the arguments, so that they do not shift the operands' numbers. */
static LLVMTypeRef build_signature(struct assembly *assembly, struct text *constraints)
{
    struct unit *unit = assembly->hw->unit;
    int results = assembly->result_count;
    LLVMTypeRef *result_types = ARENA_ARRAY(unit->arena, LLVMTypeRef, results);
    for (int i = 0; i < results; i++) {
        result_types[i] = assembly->result_type ? assembly->result_type : LLVMTypeOf(assembly->results[i]);
        text_printf(constraints, ",=&%c", constraint_letter(unit, result_types[i]));
    }
    for (int i = 0; i < assembly->input_count; i++)
        text_printf(constraints, ",%c", constraint_letter(unit, LLVMTypeOf(assembly->inputs[i])));
    for (int i = 0; i < results && !assembly->result_type; i++) {
        text_printf(constraints, ",%d", i);
        add_input(assembly, assembly->results[i]);
    }
    if (!assembly->pure)
        text_add(constraints, ",~{memory}");

    LLVMTypeRef *input_types = ARENA_ARRAY(unit->arena, LLVMTypeRef, assembly->input_count);
    for (int i = 0; i < assembly->input_count; i++)
        input_types[i] = LLVMTypeOf(assembly->inputs[i]);
    LLVMTypeRef result = results > 1 ? LLVMStructTypeInContext(unit->context, result_types, results, false)
                         : results   ? result_types[0]
                                     : unit->void_type;
    return LLVMFunctionType(result, input_types, assembly->input_count, false);
}

static void add_attribute(struct hw *hw, LLVMValueRef call, const char *name)
{
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, hw_attribute(hw, name, 0));
}

void assembly_emit(struct assembly *assembly, const char *format, ...)
{
    struct unit *unit = assembly->hw->unit;
    struct text text = { .arena = unit->arena }, constraints = { .arena = unit->arena };
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);

    LLVMTypeRef type = build_signature(assembly, &constraints);
    LLVMValueRef code =
        LLVMGetInlineAsm(type, text_string(&text), text.length, text_string(&constraints) + 1, constraints.length - 1,
                         !assembly->pure, false, LLVMInlineAsmDialectATT, false);
    LLVMValueRef call = LLVMBuildCall2(unit->builder, type, code, assembly->inputs, assembly->input_count, "");
    /* Even a pure load is convergent, which keeps it under the branches that guard it. */
    add_attribute(assembly->hw, call, "convergent");
    add_attribute(assembly->hw, call, "nounwind");
    if (assembly->pure) {
        add_attribute(assembly->hw, call, "memory");
        add_attribute(assembly->hw, call, "willreturn");
    }
    for (int i = 0; i < assembly->result_count; i++)
        assembly->results[i] = assembly->result_count > 1 ? LLVMBuildExtractValue(unit->builder, call, i, "") : call;
}
