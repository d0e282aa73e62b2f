/* How emulated GPU code calls the emulator. The kernel's function is an emu_kernel, run once by each thread. */
#ifndef TILE_GPU_HW_EMULATOR_ABI_H
#define TILE_GPU_HW_EMULATOR_ABI_H

#include "compiler/gpu/hw/operands.h"

#include <stdint.h>

/* As on an H100, a block's shared memory does not start at address 0. */
enum { EMU_SHARED_BASE = 1024 };
/* Where the operands of a tensor-core instruction lie among a port's words, after the accumulators. */
enum { EMU_A_WORDS = HW_MAX_ACCUMULATORS, EMU_B_WORDS = EMU_A_WORDS + 4, EMU_PORT_WORDS = EMU_B_WORDS + 4 };

/* The part of a thread's state that its code sees. */
struct emu_port {
    _Alignas(16) uint32_t words[EMU_PORT_WORDS]; /* operands and results that are too many for a call */
    int32_t registers[HW_CLUSTER_RANK + 1];
    int32_t min_blocks; /* the kernel sets it first */
};

/* The constant operands of a tensor-core instruction. */
union emu_mma {
    struct {
        uint8_t a_dtype, b_dtype, acc_dtype;
        uint8_t a_in_registers, a_mn_major, b_mn_major;
        uint16_t n;
    };
    uint64_t bits;
};

/* The constant parts of a struct hw_access. */
union emu_access {
    struct {
        uint8_t bytes, reads, writes, order, read_only, source_order, is_observed;
        bool is_shared : 1, is_table : 1;
    };
    uint64_t bits;
};

/* X(result, name, parameters after the port). Every parameter is a 64-bit integer, whatever its meaning.
 *
 * An access returns where the code is to load or store at once; if it is not active, a place that does not matter.
 *
 * While a wgmma is in flight its accumulators are tokens, consecutive NaNs of which `wgmma` returns the first, and
 * which `pin` exchanges for the results after the wait. Both take them from the port's words unless `token` is given.
 * TMA takes its coordinates and then its list item from the words too, and `add_vector` its terms. */
#define EMU_CALLS(X)                                                                                                   \
    X(void, signal, int64_t which)                                                                                     \
    X(void, counted, int64_t which, int64_t count)                                                                     \
    X(void, barrier, int64_t id, int64_t threads, int64_t wait)                                                        \
    X(uint32_t, shuffle, int64_t mode, int64_t word, int64_t lane)                                                     \
    X(uint32_t, any, int64_t holds)                                                                                    \
    X(uint32_t, elect, int64_t mask)                                                                                   \
    X(void, fence, int64_t scope)                                                                                      \
    X(void *, global, int64_t address, int64_t access, int64_t active)                                                 \
    X(uint64_t, atomic, int64_t address, int64_t access, int64_t operation, int64_t dtype, int64_t value,              \
      int64_t expected, int64_t active)                                                                                \
    X(void, add_vector, int64_t address, int64_t access, int64_t dtype, int64_t active)                                \
    X(void *, shared_load, int64_t offset, int64_t bytes)                                                              \
    X(void *, shared_store, int64_t offset, int64_t bytes, int64_t active)                                             \
    X(void, matrix_load, int64_t offset, int64_t matrices, int64_t transpose)                                          \
    X(void, matrix_store, int64_t offset, int64_t matrices, int64_t transpose)                                         \
    X(void, mma_sync, int64_t form)                                                                                    \
    X(uint32_t, wgmma, int64_t form, int64_t a_descriptor, int64_t b_descriptor, int64_t accumulate, int64_t token)    \
    X(void, pin, int64_t count, int64_t token)                                                                         \
    X(void, mbarrier_init, int64_t offset, int64_t arrivals)                                                           \
    X(void, mbarrier_arrive, int64_t offset, int64_t rank, int64_t bytes, int64_t active)                              \
    X(void, mbarrier_announce, int64_t offset, int64_t bytes)                                                          \
    X(void, mbarrier_wait, int64_t offset, int64_t parity)                                                             \
    X(void, copy_async, int64_t offset, int64_t address, int64_t bytes, int64_t valid_bytes)                           \
    X(void, copy_arrive, int64_t mbarrier)                                                                             \
    X(void, tma_acquire_map, int64_t tensor_map, int64_t item)                                                         \
    X(void, tma_load, int64_t tensor_map, int64_t rank, int64_t offset, int64_t mbarrier, int64_t multicast)           \
    X(void, tma_store, int64_t tensor_map, int64_t rank, int64_t offset, int64_t adds)

#define EMU_AS_FIELD(result, name, ...) result (*name)(struct emu_port *, __VA_ARGS__); /* NOLINT(*-parentheses) */
struct emu_calls {
    EMU_CALLS(EMU_AS_FIELD)
};

/* `parameters` is the launch header, then the slots. */
typedef void emu_kernel(struct emu_port *port, const struct emu_calls *calls, const void *parameters);

#endif
