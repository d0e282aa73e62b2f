/* Translates a lowered kernel into LLVM IR for one thread, op by op. Hardware is reached only through hw/hw.h.
 * Each file calls only those that are declared before its own. */
#ifndef TILE_GPU_EMIT_H
#define TILE_GPU_EMIT_H

#include "compiler/gpu/hw/hw.h"
#include "compiler/gpu/survey.h"
#include "compiler/llvm/lanes.h"
#include "compiler/llvm/lower.h"

struct emitter {
    struct unit *unit;
    struct arena *arena;
    LLVMBuilderRef builder;
    struct hw hw;
    const struct survey *s;
    struct launch_plan *launch;

    LLVMValueRef thread; /* within its role; a rolled loop adds its counter as further bits */
    LLVMValueRef warp;   /* known to be the same in all lanes */
    /* By id. A stage has its number and its phase; a ring and a mailbox have the stack slots of their next ones. */
    LLVMValueRef **values;
    struct map tables;
};

#define HW(e, primitive, ...) ((e)->hw.call->primitive(&(e)->hw, __VA_ARGS__))

/* scalar.c: integers of the left operand's type, and structured control flow. A NULL condition is true. */
LLVMValueRef int32(const struct emitter *e, int64_t value);
LLVMValueRef compute(const struct emitter *e, LLVMOpcode opcode, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef compute_const(const struct emitter *e, LLVMOpcode opcode, LLVMValueRef x, int64_t y);
LLVMValueRef both(const struct emitter *e, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef or_true(const struct emitter *e, LLVMValueRef condition);
LLVMValueRef smaller(const struct emitter *e, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef larger(const struct emitter *e, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef emit_map(const struct emitter *e, const struct linear_map *map, LLVMValueRef input);
/* This thread's share of the coordinate along the axis with those index bits. */
LLVMValueRef thread_coordinate(const struct emitter *e, const struct layout *layout, uint32_t axis);
/* Whether this thread holds the first copy of its elements. */
LLVMValueRef owns_elements(const struct emitter *e, const struct layout *layout);
LLVMValueRef new_variable(const struct emitter *e, LLVMValueRef first);
LLVMValueRef read_variable(const struct emitter *e, LLVMValueRef variable);
LLVMValueRef *new_values(const struct emitter *e, int count);

LLVMBasicBlockRef begin_when(const struct emitter *e, LLVMValueRef condition);
void end_when(const struct emitter *e, LLVMBasicBlockRef after);

/* Two arms that each give `count` values. */
struct branch {
    LLVMBasicBlockRef otherwise, after, then_end;
    LLVMValueRef *then_values;
};
struct branch begin_branch(const struct emitter *e, LLVMValueRef condition);
void begin_otherwise(const struct emitter *e, struct branch *branch, LLVMValueRef *then_values);
LLVMValueRef *end_branch(const struct emitter *e, struct branch *branch, LLVMValueRef *values, int count);

/* A loop that runs at least once, and carries `count` values. */
struct cycle {
    LLVMBasicBlockRef head;
    LLVMValueRef *values;
    int count;
};
struct cycle begin_cycle(const struct emitter *e, LLVMValueRef *first, int count);
void end_cycle(const struct emitter *e, const struct cycle *cycle, LLVMValueRef *next, LLVMValueRef again);

/* words.c: elements to and from the 32-bit words that the hardware moves. */
int word_count(enum dtype dtype, int elements);
void pack_words(const struct emitter *e, enum dtype dtype, const LLVMValueRef *elements, int count,
                LLVMValueRef *words);
void unpack_words(const struct emitter *e, enum dtype dtype, const LLVMValueRef *words, int count,
                  LLVMValueRef *elements);

/* values.c */
/* The registers of a value in that layout, which it must have unless it is a scalar or a constant. */
LLVMValueRef *registers_of(const struct emitter *e, const struct ir_value *value, const struct layout *layout);
LLVMValueRef scalar_of(const struct emitter *e, const struct ir_value *value);
void define(const struct emitter *e, const struct ir_value *value, LLVMValueRef *registers);
void define_scalar(const struct emitter *e, const struct ir_value *value, LLVMValueRef scalar);

/* A loop over some register bits of a layout, which inside it act as further thread bits. */
struct rolled_loop {
    struct cycle cycle;
    LLVMValueRef thread;
    int rounds;
};
struct rolled_loop begin_rolled(struct emitter *e, int thread_bits, int rounds, LLVMValueRef *carried, int count);
void end_rolled(struct emitter *e, const struct rolled_loop *loop, LLVMValueRef *carried);

/* shared.c */
/* An element's offset is `base` plus `offsets` of its index. */
struct shared_tile {
    LLVMValueRef base;
    struct linear_map offsets;
    enum dtype dtype;
};
struct shared_tile shared_tile_of(const struct emitter *e, const struct ir_value *value);

/* The registers of a transfer: those whose index has `value` in the bits of `mask`. The bits in `order` are paired
 * first, as the instruction that is to use them wants. Each goes to the element whose index differs by `flip`. */
struct selection {
    uint32_t mask, value, flip;
    uint32_t order[3];
    const struct ir_value *read; /* if given, the registers that it does not need get zeros */
};
void shared_read(struct emitter *e, const struct shared_tile *tile, const struct layout *layout,
                 const struct selection *selection, LLVMValueRef *registers);
void shared_write(struct emitter *e, const struct shared_tile *tile, const struct layout *layout,
                  const struct selection *selection, LLVMValueRef *registers);
LLVMValueRef shared_thread_offset(const struct emitter *e, const struct shared_tile *tile, const struct layout *layout);
/* The offset of one of the thread's registers, given shared_thread_offset. */
LLVMValueRef shared_register_offset(const struct emitter *e, const struct shared_tile *tile,
                                    const struct layout *layout, LLVMValueRef thread_offset, uint32_t index);
void emit_shared_op(struct emitter *e, const struct ir_op *op);

/* divide.c, pick.c, elementwise.c, fold.c */
LLVMValueRef *divide_by_reciprocal(struct emitter *e, const struct ir_op *op);
void emit_pick(struct emitter *e, const struct ir_op *op);
void emit_leaf(struct emitter *e, const struct ir_op *op);
void emit_renaming(struct emitter *e, const struct ir_op *op);
void emit_elementwise(struct emitter *e, const struct ir_op *op);
void emit_warp_reduce(struct emitter *e, const struct ir_op *op);
void emit_warp_scan(struct emitter *e, const struct ir_op *op);

/* accessor.c has a header of its own. atomic.c, access.c */
struct accessor;
LLVMValueRef *update_elements(struct accessor *a, const LLVMValueRef *expected, bool want_old);
/* With no run-time test: by the vectors that are proven. */
LLVMValueRef *load_narrowly(struct accessor *a);
void emit_access(struct emitter *e, const struct ir_op *access);

/* mma_sync.c, wgmma.c */
/* The words of one instruction's operand, whose first element has that index. */
struct mma_form;
void operand_fragment(const struct emitter *e, const struct mma_form *form, enum dtype dtype, int role,
                      const LLVMValueRef *registers, uint32_t index, LLVMValueRef *words);
void emit_mma(struct emitter *e, const struct ir_op *op);
void emit_mma_async(struct emitter *e, const struct ir_op *op);
void emit_mma_wait(struct emitter *e, const struct ir_op *op);

/* sync.c */
LLVMValueRef full_mbarrier(const struct emitter *e, const struct ir_value *stage);
/* For an op of the producer; NULL if all its threads run it. Tested apart, these let the assembler see that the code
 * around them is uniform. */
LLVMValueRef is_its_warp(const struct emitter *e, const struct ir_op *op);
LLVMValueRef is_its_lane(struct emitter *e, const struct ir_op *op);
void emit_sync_op(struct emitter *e, const struct ir_op *op);

/* copy.c, tma.c */
void emit_cp_async(struct emitter *e, const struct ir_op *copy);
void emit_tma_load(struct emitter *e, const struct ir_op *copy);
void emit_tma_store(struct emitter *e, const struct ir_op *store);

/* control.c */
void emit_block(struct emitter *e, const struct ir_block *block);

/* kernel.c: also fills in the job's launch plan. */
void emit_kernel(struct unit *unit);

#endif
