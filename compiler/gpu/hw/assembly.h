/* Inline PTX. An operand is added where the text needs it, and each such call returns its spelling. */
#ifndef TILE_GPU_HW_ASSEMBLY_H
#define TILE_GPU_HW_ASSEMBLY_H

#include "compiler/gpu/hw/common.h"

/* Set the first five fields, add the operands, then emit. */
struct assembly {
    struct hw *hw;
    LLVMValueRef *results; /* written by assembly_emit */
    int result_count;
    /* NULL if the results are read too: they then keep their types, and their values unless the text changes them. */
    LLVMTypeRef result_type;
    bool pure; /* no effect, and no dependence on memory that can change */

    LLVMValueRef *inputs;
    int input_count;
};

/* "{$0, $1}" */
const char *assembly_results(struct assembly *assembly);
/* The same for a range of the operands, among which the results come first. */
const char *assembly_registers(struct assembly *assembly, int first, int count);
/* A register. */
const char *assembly_input(struct assembly *assembly, LLVMValueRef value);
/* An immediate if the integer is constant, else a register. */
const char *assembly_integer(struct assembly *assembly, LLVMValueRef value);
/* "{$2, $3}" */
const char *assembly_inputs(struct assembly *assembly, const LLVMValueRef *values, int count);
/* "@$2 ", or "" for NULL. */
const char *assembly_guard(struct assembly *assembly, LLVMValueRef predicate);
/* "[$2+16]", for a global address and for a shared offset. */
const char *assembly_global(struct assembly *assembly, LLVMValueRef address);
const char *assembly_shared(struct assembly *assembly, LLVMValueRef offset);
PRINTF_LIKE(2, 3) void assembly_emit(struct assembly *assembly, const char *format, ...);

/* The i32 address of offset 0 in the shared window. */
LLVMValueRef assembly_shared_origin(struct hw *hw);

#endif
