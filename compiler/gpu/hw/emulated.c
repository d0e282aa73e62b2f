/* The primitives as calls into the emulator. Only loads and stores of data are inline, and no primitive branches. */
#include "compiler/gpu/hw/common.h"
#include "compiler/gpu/hw/emulator_abi.h"

#include <stddef.h>

enum { PORT, CALLS, PARAMETERS, KERNEL_PARAMETERS };
enum { MAX_CALL_OPERANDS = 7 };

static LLVMValueRef kernel_parameter(struct hw *hw, int index, size_t byte_offset)
{
    return hw_byte_at(hw, LLVMGetParam(hw->unit->function, index), byte_offset);
}

static LLVMValueRef wide(struct hw *hw, uint64_t value)
{
    return LLVMConstInt(hw->unit->i64, value, false);
}

static LLVMValueRef active(struct hw *hw, LLVMValueRef predicate)
{
    return predicate ? predicate : wide(hw, 1);
}

static LLVMValueRef call(struct hw *hw, size_t entry, LLVMTypeRef result, const LLVMValueRef *operands, unsigned count)
{
    struct unit *unit = hw->unit;
    LLVMValueRef arguments[1 + MAX_CALL_OPERANDS] = { LLVMGetParam(unit->function, PORT) };
    LLVMTypeRef types[1 + MAX_CALL_OPERANDS] = { unit->ptr };
    for (unsigned i = 0; i < count; i++) {
        /* Frozen, since an operand that does not matter may be poison. */
        LLVMValueRef operand =
            LLVMIsAConstantInt(operands[i]) ? operands[i] : LLVMBuildFreeze(unit->builder, operands[i], "");
        arguments[1 + i] = LLVMBuildZExtOrBitCast(unit->builder, operand, unit->i64, "");
        types[1 + i] = unit->i64;
    }
    LLVMValueRef callee = LLVMBuildLoad2(unit->builder, unit->ptr, kernel_parameter(hw, CALLS, entry), "");
    return LLVMBuildCall2(unit->builder, LLVMFunctionType(result, types, 1 + count, false), callee, arguments,
                          1 + count, "");
}

#define CALL(hw, result, name, ...) call(hw, offsetof(struct emu_calls, name), (hw)->unit->result, VALUES(__VA_ARGS__))

static LLVMValueRef port_word(struct hw *hw, int index)
{
    return kernel_parameter(hw, PORT, offsetof(struct emu_port, words) + sizeof(uint32_t) * index);
}

static int words_in(struct hw *hw, LLVMTypeRef type)
{
    return type == hw->unit->f64 || type == hw->unit->i64 ? 2 : 1;
}

static void put_values(struct hw *hw, int word, const LLVMValueRef *values, int count)
{
    for (int i = 0; i < count; word += words_in(hw, LLVMTypeOf(values[i++])))
        LLVMSetAlignment(LLVMBuildStore(hw->unit->builder, values[i], port_word(hw, word)), sizeof(uint32_t));
}

/* Replaces each value with one of its type from the port. */
static void take_values(struct hw *hw, LLVMValueRef *values, int count)
{
    for (int i = 0, word = 0; i < count; word += words_in(hw, LLVMTypeOf(values[i++]))) {
        values[i] = LLVMBuildLoad2(hw->unit->builder, LLVMTypeOf(values[i]), port_word(hw, word), "");
        LLVMSetAlignment(values[i], sizeof(uint32_t));
    }
}

static void begin_kernel(struct hw *hw, const struct launch_plan *plan, int parameter_bytes, int min_blocks)
{
    struct unit *unit = hw->unit;
    hw_check_plan(hw, plan, parameter_bytes);
    unit_begin_kernel(unit, (LLVMTypeRef[]){ unit->ptr, unit->ptr, unit->ptr }, KERNEL_PARAMETERS);
    LLVMBuildStore(unit->builder, hw_int(hw, min_blocks ? min_blocks : 1),
                   kernel_parameter(hw, PORT, offsetof(struct emu_port, min_blocks)));
}

static LLVMValueRef parameter(struct hw *hw, int byte_offset, LLVMTypeRef type)
{
    return LLVMBuildLoad2(hw->unit->builder, type, kernel_parameter(hw, PARAMETERS, byte_offset), "");
}

static LLVMValueRef constant_data(struct hw *hw, const void *bytes, size_t size)
{
    return hw_constant_bytes(hw, bytes, size, 0);
}

static LLVMValueRef read_register(struct hw *hw, enum hw_register which)
{
    size_t offset = offsetof(struct emu_port, registers) + sizeof(int32_t) * which;
    return LLVMBuildLoad2(hw->unit->builder, hw->unit->i32, kernel_parameter(hw, PORT, offset), "");
}

static void send_signal(struct hw *hw, enum hw_signal which)
{
    hw_check_signal(hw, which);
    CALL(hw, void_type, signal, wide(hw, which));
}

static void counted(struct hw *hw, enum hw_counted which, int count)
{
    hw_check_counted(hw, which, count);
    CALL(hw, void_type, counted, wide(hw, which), wide(hw, count));
}

static void fence(struct hw *hw, enum ir_scope scope)
{
    CALL(hw, void_type, fence, wide(hw, scope));
}

static void barrier(struct hw *hw, LLVMValueRef id, int threads, bool wait)
{
    CALL(hw, void_type, barrier, id, wide(hw, threads), wide(hw, wait));
}

static LLVMValueRef shuffle(struct hw *hw, enum hw_shuffle mode, LLVMValueRef word, LLVMValueRef lane)
{
    return CALL(hw, i32, shuffle, wide(hw, mode), word, lane);
}

/* The emulator has no time to pass. */
static void sleep_for(struct hw *hw, LLVMValueRef nanoseconds)
{
    (void)hw;
    (void)nanoseconds;
}

static LLVMValueRef any(struct hw *hw, LLVMValueRef holds)
{
    return LLVMBuildIsNotNull(hw->unit->builder, CALL(hw, i32, any, active(hw, holds)), "");
}

static LLVMValueRef elect(struct hw *hw)
{
    return LLVMBuildIsNotNull(hw->unit->builder, CALL(hw, i32, elect, wide(hw, UINT32_MAX)), "");
}

static LLVMValueRef access_bits(struct hw *hw, const struct hw_access *access, bool reads, bool writes)
{
    union emu_access constants = { .bits = 0 };
    constants.bytes = (uint8_t)access->bytes;
    constants.reads = reads;
    constants.writes = writes;
    constants.order = access->order;
    constants.read_only = access->read_only;
    constants.source_order = access->source_order;
    constants.is_observed = access->is_observed;
    constants.is_shared = access->is_shared;
    constants.is_table = access->is_table;
    return wide(hw, constants.bits);
}

static LLVMValueRef global_pointer(struct hw *hw, const struct hw_access *access, bool writes)
{
    return CALL(hw, ptr, global, access->address, access_bits(hw, access, !writes, writes),
                active(hw, access->predicate));
}

static void global_load(struct hw *hw, const struct hw_access *access, LLVMValueRef *words)
{
    LLVMValueRef loaded[4];
    hw_load_words(hw, global_pointer(hw, access, false), access->bytes, loaded);
    for (int i = 0; i < hw_word_count(access->bytes); i++)
        words[i] = access->predicate ? LLVMBuildSelect(hw->unit->builder, access->predicate, loaded[i], words[i], "")
                                     : loaded[i];
}

static void global_store(struct hw *hw, const struct hw_access *access, const LLVMValueRef *words)
{
    hw_store_words(hw, global_pointer(hw, access, true), access->bytes, words);
}

static LLVMValueRef global_atomic(struct hw *hw, const struct hw_access *access, enum ir_atomic atomic,
                                  enum dtype dtype, LLVMValueRef value, LLVMValueRef expected, bool want_old)
{
    LLVMBuilderRef builder = hw->unit->builder;
    hw_check_atomic(hw, atomic, dtype);
    LLVMTypeRef bits = LLVMIntTypeInContext(hw->unit->context, 8 * dtype_size(dtype));
    LLVMValueRef value_bits = LLVMBuildBitCast(builder, value, bits, "");
    LLVMValueRef expected_bits = expected ? LLVMBuildBitCast(builder, expected, bits, "") : wide(hw, 0);
    LLVMValueRef old = CALL(hw, i64, atomic, access->address, access_bits(hw, access, want_old, true), wide(hw, atomic),
                            wide(hw, dtype), value_bits, expected_bits, active(hw, access->predicate));
    if (!want_old)
        return NULL;
    return LLVMBuildBitCast(builder, LLVMBuildTruncOrBitCast(builder, old, bits, ""), LLVMTypeOf(value), "");
}

static void global_add(struct hw *hw, const struct hw_access *access, enum dtype dtype, const LLVMValueRef *words)
{
    hw_check_global_add(hw, access, dtype);
    put_values(hw, 0, words, hw_word_count(access->bytes));
    CALL(hw, void_type, add_vector, access->address, access_bits(hw, access, false, true), wide(hw, dtype),
         active(hw, access->predicate));
}

static void shared_load(struct hw *hw, LLVMValueRef offset, int bytes, LLVMValueRef *words)
{
    hw_load_words(hw, CALL(hw, ptr, shared_load, offset, wide(hw, bytes)), bytes, words);
}

static void shared_store(struct hw *hw, LLVMValueRef offset, int bytes, const LLVMValueRef *words,
                         LLVMValueRef predicate)
{
    hw_store_words(hw, CALL(hw, ptr, shared_store, offset, wide(hw, bytes), active(hw, predicate)), bytes, words);
}

/* No other thread runs between the load and the store. */
static void shared_add(struct hw *hw, LLVMValueRef offset, LLVMValueRef word, LLVMValueRef predicate)
{
    LLVMValueRef cell = CALL(hw, ptr, shared_store, offset, wide(hw, sizeof(uint32_t)), active(hw, predicate)), sum;
    hw_load_words(hw, cell, sizeof(uint32_t), &sum);
    sum = LLVMBuildAdd(hw->unit->builder, sum, word, "");
    hw_store_words(hw, cell, sizeof(uint32_t), &sum);
}

static void matrix_load(struct hw *hw, LLVMValueRef offset, int matrices, bool transpose, LLVMValueRef *words)
{
    CALL(hw, void_type, matrix_load, offset, wide(hw, matrices), wide(hw, transpose));
    hw_load_words(hw, port_word(hw, 0), 4 * matrices, words);
}

static void matrix_store(struct hw *hw, LLVMValueRef offset, int matrices, bool transpose, const LLVMValueRef *words)
{
    hw_require(hw, HAS_STMATRIX, "stmatrix");
    put_values(hw, 0, words, matrices);
    CALL(hw, void_type, matrix_store, offset, wide(hw, matrices), wide(hw, transpose));
}

static LLVMValueRef shared_base(struct hw *hw)
{
    return hw_int(hw, EMU_SHARED_BASE);
}

static void mma_sync(struct hw *hw, const struct hw_mma *mma)
{
    struct hw_fragments fragments = hw_check_mma_sync(hw, mma);
    union emu_mma form = { { mma->a_dtype, mma->b_dtype, mma->acc_dtype, .a_in_registers = true, .n = 8 } };
    put_values(hw, 0, mma->acc, fragments.acc);
    put_values(hw, EMU_A_WORDS, mma->a, fragments.a);
    put_values(hw, EMU_B_WORDS, mma->b, fragments.b);
    CALL(hw, void_type, mma_sync, wide(hw, form.bits));
    take_values(hw, mma->acc, fragments.acc);
}

static bool is_instruction(LLVMValueRef value, LLVMOpcode opcode)
{
    return LLVMIsAInstruction(value) && LLVMGetInstructionOpcode(value) == opcode;
}

/* The call that the register comes from, if it is that call's result plus `index`. */
static LLVMValueRef token_origin(struct hw *hw, LLVMValueRef value, int index)
{
    if (is_instruction(value, LLVMBitCast))
        value = LLVMGetOperand(value, 0);
    if (!is_instruction(value, LLVMAdd) || LLVMGetOperand(value, 1) != hw_int(hw, index))
        return NULL;
    return is_instruction(LLVMGetOperand(value, 0), LLVMCall) ? LLVMGetOperand(value, 0) : NULL;
}

/* Hands registers to the emulator. The tokens of one wgmma, in order, go as their first alone, which is returned:
 * that leaves nothing of a chain of wgmmas but its calls. */
static LLVMValueRef put_accumulators(struct hw *hw, const LLVMValueRef *registers, int count)
{
    LLVMValueRef token = count > 1 ? token_origin(hw, registers[0], 0) : NULL;
    for (int i = 1; token && i < count; i++)
        if (token_origin(hw, registers[i], i) != token)
            token = NULL;
    if (token)
        return token;
    put_values(hw, 0, registers, count);
    return wide(hw, 0);
}

static void one_wgmma(struct hw *hw, const struct hw_mma *mma)
{
    LLVMBuilderRef builder = hw->unit->builder;
    struct hw_fragments fragments = hw_check_wgmma(hw, mma);
    union emu_mma form = { { mma->a_dtype, mma->b_dtype, mma->acc_dtype, mma->a != NULL, mma->a_mn_major,
                             mma->b_mn_major, (uint16_t)mma->n } };
    LLVMValueRef token = put_accumulators(hw, mma->acc, fragments.acc);
    put_values(hw, EMU_A_WORDS, mma->a, fragments.a);
    token = CALL(hw, i32, wgmma, wide(hw, form.bits), mma->a ? wide(hw, 0) : mma->a_descriptor, mma->b_descriptor,
                 active(hw, mma->accumulate), token);
    for (int i = 0; i < fragments.acc; i++)
        mma->acc[i] =
            LLVMBuildBitCast(builder, LLVMBuildAdd(builder, token, hw_int(hw, i), ""), LLVMTypeOf(mma->acc[i]), "");
}

static void wgmma(struct hw *hw, const struct hw_mma *mmas, int count)
{
    for (int i = 0; i < count; i++)
        one_wgmma(hw, &mmas[i]);
}

/* There is no assembler to mislead. */
static void renew(struct hw *hw, LLVMValueRef *words, int count)
{
    (void)hw, (void)words, (void)count;
}

static void pin(struct hw *hw, LLVMValueRef *registers, int count)
{
    for (int first = 0; first < count; first += HW_MAX_ACCUMULATORS) {
        int part = count - first < HW_MAX_ACCUMULATORS ? count - first : HW_MAX_ACCUMULATORS;
        if (words_in(hw, LLVMTypeOf(registers[first])) > 1)
            continue; /* no wgmma writes these */
        LLVMValueRef token = put_accumulators(hw, registers + first, part);
        CALL(hw, void_type, pin, wide(hw, part), token);
        take_values(hw, registers + first, part);
    }
}

static LLVMValueRef mask_and_flip(struct hw *hw, LLVMValueRef word, uint32_t mask, uint32_t flip)
{
    LLVMBuilderRef builder = hw->unit->builder;
    return LLVMBuildXor(builder, LLVMBuildAnd(builder, word, hw_int(hw, (int)mask), ""), hw_int(hw, (int)flip), "");
}

static void mbarrier_init(struct hw *hw, LLVMValueRef offset, int arrivals)
{
    CALL(hw, void_type, mbarrier_init, offset, wide(hw, arrivals));
}

static void mbarrier_arrive(struct hw *hw, LLVMValueRef offset, LLVMValueRef cluster_rank, LLVMValueRef predicate)
{
    if (cluster_rank)
        hw_require(hw, HAS_CLUSTERS, "an arrival in another block");
    else
        cluster_rank = read_register(hw, HW_CLUSTER_RANK);
    CALL(hw, void_type, mbarrier_arrive, offset, cluster_rank, wide(hw, 0), active(hw, predicate));
}

static void mbarrier_expect(struct hw *hw, LLVMValueRef offset, int bytes)
{
    hw_require(hw, HAS_TMA, "an mbarrier's transaction count");
    CALL(hw, void_type, mbarrier_arrive, offset, read_register(hw, HW_CLUSTER_RANK), wide(hw, bytes), active(hw, NULL));
}

static void mbarrier_announce(struct hw *hw, LLVMValueRef offset, int bytes)
{
    hw_require(hw, HAS_TMA, "an mbarrier's transaction count");
    CALL(hw, void_type, mbarrier_announce, offset, wide(hw, bytes));
}

static void mbarrier_wait(struct hw *hw, LLVMValueRef offset, LLVMValueRef parity)
{
    CALL(hw, void_type, mbarrier_wait, offset, parity);
}

static void copy_async(struct hw *hw, LLVMValueRef offset, LLVMValueRef address, int bytes, LLVMValueRef valid_bytes)
{
    CALL(hw, void_type, copy_async, offset, address, wide(hw, bytes), valid_bytes);
}

static void copy_arrive(struct hw *hw, LLVMValueRef mbarrier)
{
    CALL(hw, void_type, copy_arrive, mbarrier);
}

static void tma_prefetch_map(struct hw *hw, int tensor_map)
{
    (void)tensor_map; /* a hint, with no effect to model */
    hw_require(hw, HAS_TMA, "TMA");
}

static void tma_acquire_map(struct hw *hw, int tensor_map, LLVMValueRef item)
{
    CALL(hw, void_type, tma_acquire_map, wide(hw, tensor_map), item);
}

static void put_box(struct hw *hw, const struct hw_tma *tma)
{
    LLVMValueRef item = tma->item ? tma->item : hw_int(hw, 0);
    put_values(hw, 0, tma->coordinates, tma->rank);
    put_values(hw, tma->rank, &item, 1);
}

static void tma_load(struct hw *hw, const struct hw_tma *tma)
{
    put_box(hw, tma);
    CALL(hw, void_type, tma_load, wide(hw, tma->tensor_map), wide(hw, tma->rank), tma->offset, tma->mbarrier,
         wide(hw, tma->multicast));
}

static void tma_store(struct hw *hw, const struct hw_tma *tma)
{
    put_box(hw, tma);
    CALL(hw, void_type, tma_store, wide(hw, tma->tensor_map), wide(hw, tma->rank), tma->offset, wide(hw, tma->adds));
}

const struct hw_primitives hw_emulated = {
    .fence = fence,
    .global_load = global_load,
    .global_store = global_store,
    .global_atomic = global_atomic,
    .global_add = global_add,
    .begin_kernel = begin_kernel,
    .parameter = parameter,
    .constant_data = constant_data,
    .read_register = read_register,
    .signal = send_signal,
    .counted = counted,
    .barrier = barrier,
    .shuffle = shuffle,
    .sleep = sleep_for,
    .any = any,
    .elect = elect,
    .shared_load = shared_load,
    .shared_load_wide = shared_load,
    .shared_store = shared_store,
    .shared_add = shared_add,
    .matrix_load = matrix_load,
    .matrix_store = matrix_store,
    .shared_base = shared_base,
    .mma_sync = mma_sync,
    .wgmma = wgmma,
    .pin = pin,
    .renew = renew,
    .mask_and_flip = mask_and_flip,
    .mbarrier_init = mbarrier_init,
    .mbarrier_arrive = mbarrier_arrive,
    .mbarrier_expect = mbarrier_expect,
    .mbarrier_announce = mbarrier_announce,
    .mbarrier_wait = mbarrier_wait,
    .copy_async = copy_async,
    .copy_arrive = copy_arrive,
    .tma_prefetch_map = tma_prefetch_map,
    .tma_acquire_map = tma_acquire_map,
    .tma_load = tma_load,
    .tma_store = tma_store,
};
