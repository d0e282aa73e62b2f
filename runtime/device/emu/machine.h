/* The state of one emulated launch, and what the parts of the emulator ask of each other. */
#ifndef TILE_RUNTIME_DEVICE_EMU_MACHINE_H
#define TILE_RUNTIME_DEVICE_EMU_MACHINE_H

#include "runtime/device/emu/emulator.h"
#include "runtime/device/emu/fiber.h"

enum {
    WARP_LANES = 32,
    WARPGROUP_WARPS = 4,
    MAX_BLOCK_THREADS = 1024,
    MAX_CLUSTER_BLOCKS = 8,
    MAX_RESIDENT_BLOCKS = 132,
    NAMED_BARRIERS = 16,
    ACCUMULATOR_SLOTS = 64,
    MAX_MESSAGE_BYTES = 512,
    CHUNK_BYTES = 16, /* the unit of swizzles, of asynchronous accesses, and of the checks on them */
    POISON = 0xFF,    /* in every byte, a NaN of every float dtype */
};

/* An asynchronous operation that has been issued, and not yet waited for. */
struct pending {
    struct pending *next;
    struct thread *issuer;
    int64_t group;  /* how many commits of its kind came before it */
    int64_t serial; /* how many cp.asyncs its issuer had issued before it */
    int32_t offset, bytes, mbarrier;
    const void *source;                       /* cp.async */
    int32_t valid_bytes;                      /* likewise */
    const struct tensor_map *map;             /* TMA */
    int32_t coordinates[TENSOR_MAP_MAX_RANK]; /* likewise */
    bool adds;                                /* a TMA store that is a reduction */
    _Alignas(16) uint8_t data[];              /* the source as it was at issue; for a wgmma, the offsets it reads */
};

struct queue {
    struct pending *first, *last;
};

/* What an order still lacks. A release needs a barrier and then a fence; an acquire, a fence and then a barrier. */
enum order_need { NEEDS_NOTHING, NEEDS_BARRIER, NEEDS_FENCE };

typedef bool wait_test(struct thread *thread);

struct thread {
    struct emu_port port; /* first, so that the port's address is the thread's */
    struct fiber fiber;
    struct machine *machine;
    struct block *block;
    struct warp *warp;
    int lane;

    struct {
        int64_t operands[2], result; /* of the collective or wait that it is in */
        wait_test *is_over;
        const char *waits_for; /* followed, in a message, by `wait_detail` unless that is negative */
        int64_t wait_detail;
        int64_t fenced_at, global_fenced_at; /* the clock at its last proxy fence of each kind */
        enum order_need unreleased, unacquired;
        int64_t observed_address; /* of its last relaxed read whose result is used */
        int64_t copies_issued, copy_commits, store_commits;
        struct queue copies, stores_reading, stores_writing;
        int64_t polled_addresses[2], polled_progress, polls;
    } now; /* zero when a block starts */
};

struct warp {
    struct thread *lanes;
    struct accumulator *slots[ACCUMULATOR_SLOTS];
    struct {
        uint32_t runnable, waiting, gathered, exited; /* a bit per lane */
        int64_t uniform;                              /* what the gathered lanes must agree on */
        int64_t fenced_at;
        int64_t relayed_at; /* the latest proxy fence that came before an arrival that it has waited for */
        int first_unfenced, unfenced_end; /* bounds on the chunks that it has read since then */
        int registers;                    /* per thread; 0 until setmaxnreg */
        bool wgmma_fenced;
        int64_t wgmmas, wgmma_commits, wgmma_groups_done;
        struct queue wgmma_reads;
    } now;
};

/* What is known of 16 bytes of shared memory. */
struct chunk {
    int64_t written_at; /* the first clock at which a proxy fence covers its last ordinary write; else 0 */
    int64_t read_at;    /* likewise for its last ordinary read */
    int64_t relayed_at; /* of mbarriers: the latest proxy fence before an arrival */
    uint32_t unfenced;  /* a bit for each warp that has read it since its own last proxy fence */
    int32_t readers;    /* wgmmas and TMA stores in flight */
    int16_t writer;
    bool incoming; /* a TMA load is in flight */
};

struct named_barrier {
    int arrived, expected;
    int64_t generation;
};

struct block {
    struct cluster *cluster;
    struct thread *threads;
    struct warp *warps;
    void *stacks;
    uint8_t *shared;
    struct chunk *chunks;
    struct {
        int live_threads, spare_registers;
        bool has_read_only_loads;
        int64_t acquired_at; /* the clock at its last acquire */
        struct named_barrier barriers[NAMED_BARRIERS];
        struct queue signalling; /* TMA loads and cp.async arrivals, which end at an mbarrier */
    } now;
};

struct cluster {
    struct block blocks[MAX_CLUSTER_BLOCKS];
    int live_threads, arrived;
    int64_t generation;
    int64_t spins_until; /* it counts as spinning while the machine's progress is below this */
};

struct tensor_map {
    const struct tensor_map_recipe *recipe;
    uint8_t *base;
    int64_t extents[TENSOR_MAP_MAX_RANK], strides[TENSOR_MAP_MAX_RANK];
    int32_t box_bytes;
    bool is_acquired; /* by any block */
};

struct machine {
    const struct emu_program *program;
    const struct launch_plan *plan;
    struct launch_header *header;
    struct tensor_map *tensor_maps[MAX_TENSOR_MAPS]; /* one, or one for each item of a list */
    struct mma_operands *mma_operands;
    void *workspace;
    uint32_t grid[3];
    int cluster_blocks, block_warps;

    struct cluster *clusters[MAX_RESIDENT_BLOCKS];
    int cluster_count, clusters_wanted; /* those made; those to run at once */
    int64_t next_block, block_count;

    struct fiber caller, scheduler, *running;
    uint64_t random;
    int first_lane;         /* the one that runs first, and is elected */
    int64_t clock;          /* counts proxy fences and acquires */
    int64_t progress;       /* counts what could end a spin: writes to global memory, and exits */
    int64_t all_spin_until; /* while progress is below this, every running cluster spins */
    unsigned polls;
    bool has_ended;
    tile_status status;
    tile_error *err;
};

/* The calls of generated code, spread over the files below. */
#define EMU_AS_PROTOTYPE(result, name, ...) result emu_##name(struct emu_port *, __VA_ARGS__);
EMU_CALLS(EMU_AS_PROTOTYPE)

static inline struct thread *port_thread(struct emu_port *port)
{
    return (struct thread *)port;
}

static inline int thread_index(const struct thread *thread)
{
    return thread->port.registers[HW_THREAD];
}

/* Where the 16-byte chunk at a shared address goes, in a pattern `width` bytes wide; 0 and 16 move nothing. */
static inline int64_t swizzled(int64_t address, int width)
{
    return width ? address ^ (address >> 3 & (width - CHUNK_BYTES)) : address;
}

/* machine.c */
PRINTF_LIKE(2, 3) _Noreturn void machine_fail(struct machine *machine, const char *format, ...);
PRINTF_LIKE(2, 3) _Noreturn void thread_fail(struct thread *thread, const char *format, ...);
/* Now and then, lets the host interrupt the launch. */
void machine_poll(struct machine *machine);
/* Ends the launch if `memory` is NULL, and otherwise returns it. */
void *machine_check_memory(struct machine *machine, void *memory);
/* Zeroed, and never NULL. */
void *machine_allocate(struct machine *machine, size_t count, size_t size);
struct pending *queue_add(struct queue *queue, struct thread *issuer, size_t data_bytes);
void queue_append(struct queue *queue, struct pending *pending);
/* Unlinks the one after `previous`, or the first if that is NULL. */
struct pending *queue_remove(struct queue *queue, struct pending *previous);
/* Unlinks the first if it is in a group before this one; else NULL. */
struct pending *queue_take_before(struct queue *queue, int64_t group);
void queue_clear(struct queue *queue);

/* blocks.c */
/* Starts the next clusters, in the place of finished ones or as more are wanted. False once none is left running. */
bool blocks_dispatch(struct machine *machine);
void blocks_free(struct machine *machine);

/* schedule.c */
void schedule_run(struct machine *machine);
void thread_main(void *argument);
/* Lets others run until `is_over` holds, which is first asked when this warp next has a turn. */
void thread_wait(struct thread *thread, wait_test *is_over, const char *what, int64_t detail);
/* Lets others run. `polled` is the address if the thread has read it to no effect, as a spin loop does; else 0. */
void thread_yield(struct thread *thread, int64_t polled);
/* Enters an instruction that the whole warp runs together. It is true in the last lane to come, which does the work
 * for all and then calls warp_release; the others return after that. */
bool warp_gather(struct thread *thread, const char *instruction, int64_t uniform);
void warp_release(struct thread *thread);

/* memory.c */
void check_global(struct thread *thread, int64_t address, int bytes);
/* Checks range and alignment in this thread's block. */
uint8_t *shared_at(struct thread *thread, int64_t offset, int bytes, int alignment);
/* A chunk that a TMA load writes, from now until it lands. */
void shared_begin_write(struct thread *thread, struct block *block, int64_t offset);
void shared_fence_proxy(struct thread *thread);
/* An ordinary write, whose bytes the caller fills in. */
uint8_t *shared_write(struct thread *thread, int64_t offset, int bytes);
/* A chunk that `instruction` reads through the asynchronous proxy, from now until it is released. */
const uint8_t *shared_begin_read(struct thread *thread, int64_t offset, const char *instruction);
void shared_end_read(struct block *block, int64_t offset);
/* Where a source has changed since `before` was copied from it, neither value can be relied on. */
void poison_changes(uint8_t *before, const uint8_t *now, size_t bytes);

/* order.c */
void order_access(struct thread *thread, int64_t address, union emu_access access);
void order_barrier(struct thread *thread);
void order_tma_load(struct thread *thread);

/* mbarrier.c */
/* The block of that rank in the thread's cluster, which must be running and have an mbarrier at `offset`. */
struct block *mbarrier_owner(struct thread *thread, int64_t rank, int64_t offset);

/* copy.c */
void copies_wait(struct thread *thread, int64_t groups_left);
void copies_land_before(struct thread *thread, int64_t serial);

/* tma.c */
void tensor_maps_encode(struct machine *machine);
void tma_land_load(struct block *block, struct pending *load);
void tma_wait(struct thread *thread, int64_t groups_left, bool only_reads);
void tma_finish(struct thread *thread);

/* wgmma.c */
void wgmma_wait(struct thread *thread, int64_t groups_left);
void wgmma_reset(struct warp *warp);

#endif
