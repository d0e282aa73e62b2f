/* The PTX primitives on global memory. */
#ifndef TILE_GPU_HW_PTX_GLOBAL_H
#define TILE_GPU_HW_PTX_GLOBAL_H

#include "compiler/gpu/hw/hw.h"

enum { PTX_GLOBAL_SPACE = 1 };

/* ".v4.b32" for 16 bytes, ".u8" for one. */
const char *ptx_access_type(int bytes);
void ptx_fence(struct hw *hw, enum ir_scope scope);
void ptx_global_load(struct hw *hw, const struct hw_access *access, LLVMValueRef *words);
void ptx_global_store(struct hw *hw, const struct hw_access *access, const LLVMValueRef *words);
LLVMValueRef ptx_global_atomic(struct hw *hw, const struct hw_access *access, enum ir_atomic atomic, enum dtype dtype,
                               LLVMValueRef value, LLVMValueRef expected, bool want_old);
void ptx_global_add(struct hw *hw, const struct hw_access *access, enum dtype dtype, const LLVMValueRef *words);

#endif
