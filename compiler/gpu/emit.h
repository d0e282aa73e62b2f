/* Turns a planned kernel into LLVM IR for one thread. Hardware is reached only through hw/hw.h. */
#ifndef TILE_GPU_EMIT_H
#define TILE_GPU_EMIT_H

#include "compiler/gpu/hw/hw.h"
#include "compiler/gpu/plan.h"
#include "compiler/llvm/lanes.h"
#include "compiler/llvm/lower.h"

enum { MAX_UNSYNCED = 32, MAX_RUNNING = 4 };
enum { BARRIER_START, BARRIER_CONSUMERS, BARRIER_FIRST_TURN };

/* A tile in shared memory: an element's offset is `base` plus `offsets` of its index. */
struct shared_tile {
    LLVMValueRef base;
    struct linear_map offsets;
    enum dtype dtype;
};

/* An operand of a product, in shared memory. */
struct shared_operand {
    LLVMValueRef base;
    struct panels panels;
    struct batch *batch; /* if it is in a ring */
    int claim;           /* else the offset to give back, or -1 if that is someone else's to do */
};

/* One way in which a value is at hand. Forms last until the region that made them ends. */
struct form {
    int id;
    struct layout layout;
    LLVMValueRef *registers; /* NULL for a copy in shared memory */
    struct shared_operand copy;
    const struct ir_op *copy_for; /* the product, and which of its operands */
    int copy_role;
    struct form *older_of_value, *older;
};

/* A wgmma that has been issued and not waited for. */
struct running_product {
    const struct ir_op *op;
    LLVMValueRef *registers;
    struct shared_operand operands[2];
};

/* Accesses that other threads may not have finished. */
struct unsynced {
    const struct ir_op *ops[MAX_UNSYNCED];
    int count;
};

struct shared_claim {
    int offset, bytes;
    struct shared_claim *next; /* in order of offset */
};

struct ring_cursor {
    LLVMValueRef stage, phase; /* stack slots */
};

struct batch_state {
    LLVMValueRef stage, phase;
    LLVMValueRef previous_stage; /* a stack slot, under a product that stays running */
    bool is_finished;            /* past its last user, and not yet given back */
};

struct emitter {
    struct unit *unit;
    struct arena *arena;
    LLVMBuilderRef builder;
    struct hw hw;
    struct plan *plan;

    bool is_producer;
    LLVMValueRef thread; /* within its role; a rolled loop adds its counter as further bits */
    LLVMValueRef warp;   /* known to be the same in all lanes */
    LLVMValueRef bids[3];
    int loop_depth;

    struct form **forms, *newest_form;
    LLVMValueRef *loose_values; /* by id: the scalars of a combiner, and the addresses of tables */

    struct shared_claim *claims;
    int shared_bytes, warp_staging, tally;
    bool shared_was_read; /* since the last barrier */
    struct unsynced unsynced;

    struct running_product running[MAX_RUNNING];
    int running_count;
    bool has_turn;
    struct ring_cursor *cursors;
    struct batch_state *batches;
    LLVMValueRef mailbox_phase; /* a stack slot */
    struct waiting_store *waiting_stores;
};

#define HW(e, primitive, ...) ((e)->hw.call->primitive(&(e)->hw, __VA_ARGS__))

/* emit_scalar.c: integers of the left operand's type, and structured control flow. A NULL condition is true. */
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
uint32_t coordinate_of(uint32_t index, uint32_t axis);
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

/* emit_words.c: elements to and from the 32-bit words that the hardware moves. */
int word_count(enum dtype dtype, int elements);
void pack_words(const struct emitter *e, enum dtype dtype, const LLVMValueRef *elements, int count,
                LLVMValueRef *words);
void unpack_words(const struct emitter *e, enum dtype dtype, const LLVMValueRef *words, int count,
                  LLVMValueRef *elements);

/* emit_values.c */
LLVMValueRef *tile_in(struct emitter *e, const struct ir_value *value, const struct layout *layout);
LLVMValueRef scalar_of(struct emitter *e, const struct ir_value *value);
const struct layout *layout_of(const struct emitter *e, const struct ir_value *value);
struct form *add_form(struct emitter *e, const struct ir_value *value);
/* Defines `value` from registers in any layout. */
void define(struct emitter *e, const struct ir_value *value, LLVMValueRef *registers, const struct layout *layout);
void forget_forms(struct emitter *e, const struct form *keep);
LLVMValueRef *compute_tile(struct emitter *e, const struct ir_op *op, const struct layout *layout);

/* A loop over some register bits of a layout, which inside it act as further thread bits. */
struct rolled_loop {
    struct cycle cycle;
    LLVMValueRef thread;
    const struct form *scope;
    int bits;
};
void roll_register_bits(struct layout *layout, uint32_t index_bits);
struct rolled_loop begin_rolled(struct emitter *e, int thread_bits, int bits, LLVMValueRef *carried, int count);
void end_rolled(struct emitter *e, const struct rolled_loop *loop, LLVMValueRef *carried);

/* emit_shared.c */
/* Memory that every consumer may write at once; and its return. */
int claim_shared(struct emitter *e, int bytes, int alignment);
void release_shared(struct emitter *e, int offset);
int warp_staging(struct emitter *e);

/* The registers of a transfer: those whose index has `value` in the bits of `mask`. The bits in `order` are paired
 * first, as the instruction that is to use them wants. */
struct selection {
    uint32_t mask, value;
    uint32_t order[3];
};
void shared_read(struct emitter *e, const struct shared_tile *tile, const struct layout *layout,
                 const struct selection *selection, LLVMValueRef *registers);
void shared_write(struct emitter *e, const struct shared_tile *tile, const struct layout *layout,
                  const struct selection *selection, LLVMValueRef *registers);
LLVMValueRef shared_thread_offset(const struct emitter *e, const struct shared_tile *tile, const struct layout *layout);
/* The offset of one of the thread's registers, given shared_thread_offset. */
LLVMValueRef shared_register_offset(const struct emitter *e, const struct shared_tile *tile,
                                    const struct layout *layout, LLVMValueRef thread_offset, uint32_t index);
/* Through shared memory, from the threads that hold the first copy. */
LLVMValueRef *exchange(struct emitter *e, enum dtype dtype, LLVMValueRef *registers, const struct layout *from,
                       const struct layout *to);

/* emit_order.c */
void emit_barrier(struct emitter *e);
void order_access(struct emitter *e, const struct ir_op *access);
void order_before_loop_body(struct emitter *e, const struct ir_op *loop);
void merge_unsynced(struct emitter *e, const struct unsynced *other);

/* emit_access.c */
LLVMValueRef *emit_load(struct emitter *e, const struct ir_op *load, const struct layout *layout);
void emit_thread_access(struct emitter *e, const struct ir_op *access);

/* emit_divide.c */
bool divides_by_few(const struct emitter *e, const struct ir_op *op, const struct layout *layout);
LLVMValueRef *emit_division(struct emitter *e, const struct ir_op *op, const struct layout *layout);

/* emit_fold.c, emit_pick.c */
void emit_reduction(struct emitter *e, const struct ir_op *op);
void emit_prefix_scan(struct emitter *e, const struct ir_op *op);
void emit_extract(struct emitter *e, const struct ir_op *op);
LLVMValueRef *emit_take(struct emitter *e, const struct ir_op *op, const struct layout *layout);
LLVMValueRef *emit_table(struct emitter *e, const struct ir_op *op, const struct layout *layout);

/* emit_operands.c */
/* Whether the product reads that operand from shared memory, and if so where. */
bool operand_in_shared(struct emitter *e, const struct ir_op *mma, int role, struct shared_operand *operand);
void hoist_operands(struct emitter *e, const struct ir_op *loop);
void release_operand(struct emitter *e, const struct shared_operand *operand);
/* Whether the product is the last to read the registers of its left operand. */
bool left_operand_dies(const struct plan *plan, const struct ir_op *op);
/* The words of one instruction's operand, whose first element has that index. */
void operand_fragment(const struct emitter *e, const struct ir_op *mma, int role, const LLVMValueRef *registers,
                      uint32_t index, LLVMValueRef *words);
/* The registers that an instruction accumulates into, in its order. */
int accumulator_register(const struct mma_plan *mma, uint32_t first_index, int position);

/* emit_mma.c, emit_wgmma.c */
void emit_register_mma(struct emitter *e, const struct ir_op *op);
void emit_wgmma(struct emitter *e, const struct ir_op *op);
void wait_for_value(struct emitter *e, const struct ir_value *value);
/* A loop's next left operand takes over the registers that a running product may still be reading. */
void wait_before_defining(struct emitter *e, const struct ir_value *value);
/* Waits until only the newest `keep` products may be running. */
void wait_for_products(struct emitter *e, int keep);
void wait_before_control(struct emitter *e, const struct ir_op *op);
void finish_running_loop(struct emitter *e, const struct ir_op *mma, LLVMValueRef *registers);
void start_turns(struct emitter *e);
void pass_turn(struct emitter *e);

/* emit_rings.c */
void emit_ring_setup(struct emitter *e);
void emit_staged_load(struct emitter *e, const struct ir_op *load);
void drain_rings(struct emitter *e);
void await_batches(struct emitter *e, const struct ir_op *user);
void finish_batches(struct emitter *e, const struct ir_op *user);
void release_finished_batches(struct emitter *e);
void release_slot(struct emitter *e, const struct ring *ring, LLVMValueRef stage, LLVMValueRef predicate);
struct shared_operand staged_operand(struct emitter *e, const struct ir_op *load);

/* emit_fill.c */
/* Before the producer enters a loop. */
void hoist_indices(struct emitter *e, const struct ir_op *loop);
void fill_with_threads(struct emitter *e, const struct ir_op *load);

/* emit_mailbox.c */
void prepare_mailbox(struct emitter *e);
/* The consumers post the op's results, and the producer takes them. */
void hand_over(struct emitter *e, const struct ir_op *op);

/* emit_atomic.c */
struct accessor;
LLVMValueRef *update_elements(struct accessor *a, const LLVMValueRef *expected, bool want_old);

/* emit_tally.c */
void begin_tally(struct emitter *e);
/* Returns whether the additions have still to be made, in global memory. */
LLVMValueRef add_to_tally(struct accessor *a);
void end_tally(struct emitter *e);

/* emit_tma.c */
void emit_tma_load(struct emitter *e, const struct ir_op *load, LLVMValueRef offset, LLVMValueRef mbarrier);
void prepare_tma_stores(struct emitter *e);
void emit_tma_store(struct emitter *e, const struct ir_op *store);
void advance_waiting_store(struct emitter *e, const struct ir_op *store);
void flush_waiting_store(struct emitter *e, const struct ir_op *store);
void finish_tma_stores(struct emitter *e);

/* emit_control.c, emit_kernel.c */
void emit_body(struct emitter *e);
/* Returns the shared memory that the code needs. */
int emit_kernel(struct unit *unit, struct plan *plan);

#endif
