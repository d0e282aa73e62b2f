/* Tensor maps, and the loads and stores of their boxes. A destination is poison from issue until the wait. */
#include "runtime/device/emu/machine.h"

#include "compiler/ir/fold.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_BOX_SIDE = 256, BOX_ALIGNMENT = 128, STRIDE_BITS = 40, EXTENT_BITS = 32 };

static bool is_power_of_two_up_to(int value, int limit)
{
    return value > 0 && value <= limit && !(value & (value - 1));
}

/* What an addition takes the elements for; bool if there is none on them. */
static enum dtype added_dtype(const struct tensor_map_recipe *recipe)
{
    static const enum dtype dtypes[][2] = { [TENSOR_MAP_BITS] = { DT_BOOL, DT_U32 },
                                            [TENSOR_MAP_TF32] = { DT_BOOL, DT_BOOL },
                                            [TENSOR_MAP_FLOAT] = { DT_F16, DT_F32 },
                                            [TENSOR_MAP_BFLOAT] = { DT_BF16, DT_BOOL } };
    return recipe->element_size == 2 || recipe->element_size == 4 ? dtypes[recipe->type][recipe->element_size / 4]
                                                                  : DT_BOOL;
}

/* The first of cuTensorMapEncodeTiled's rules that the map breaks, or NULL. */
static const char *broken_rule(const struct tensor_map *map)
{
    const struct tensor_map_recipe *recipe = map->recipe;
    if (recipe->rank < 1 || recipe->rank > TENSOR_MAP_MAX_RANK)
        return "its rank must be 1 to 5";
    if (!is_power_of_two_up_to(recipe->element_size, 8) ||
        (recipe->type == TENSOR_MAP_TF32 && recipe->element_size != 4) ||
        (recipe->type > TENSOR_MAP_TF32 && added_dtype(recipe) == DT_BOOL))
        return "no data type has its element size";
    if ((uintptr_t)map->base % CHUNK_BYTES)
        return "its address must be a multiple of 16";
    for (int axis = 0; axis < recipe->rank; axis++) {
        if (map->extents[axis] < 1 || map->extents[axis] > INT64_C(1) << EXTENT_BITS)
            return "its extents must be 1 to 2^32";
        if (axis && ((uint64_t)map->strides[axis] >> STRIDE_BITS || map->strides[axis] % CHUNK_BYTES))
            return "its strides must be multiples of 16 below 2^40";
        if (recipe->box[axis] < 1 || recipe->box[axis] > MAX_BOX_SIDE)
            return "its box's sides must be 1 to 256";
    }
    int row_bytes = recipe->box[0] * recipe->element_size;
    if (row_bytes % CHUNK_BYTES)
        return "its box's rows must be a multiple of 16 bytes";
    if (recipe->swizzle && (recipe->swizzle < 32 || !is_power_of_two_up_to(recipe->swizzle, 128)))
        return "its swizzle must be 32, 64 or 128 bytes";
    /* The driver allows narrower rows too, but the ISA does not say how they lie. */
    if (recipe->swizzle && row_bytes != recipe->swizzle)
        return "its box's rows must be as wide as its swizzle";
    return NULL;
}

static void encode(struct machine *machine, int index, const struct tensor_map_recipe *recipe, struct tensor_map *map)
{
    map->recipe = &machine->plan->tensor_maps[index];
    map->base = (uint8_t *)(uintptr_t)launch_value_get(machine->header, recipe->address);
    int64_t box_bytes = recipe->element_size;
    for (int axis = 0; axis < recipe->rank && axis < TENSOR_MAP_MAX_RANK; axis++) {
        map->extents[axis] = launch_value_get(machine->header, recipe->extents[axis]);
        map->strides[axis] = axis ? launch_value_get(machine->header, recipe->strides[axis]) : recipe->element_size;
        box_bytes *= recipe->box[axis];
    }
    const char *rule = broken_rule(map);
    if (!rule && box_bytes > machine->plan->shared_bytes)
        rule = "its box must fit in shared memory";
    if (rule)
        machine_fail(machine, "tensor map %d is invalid: %s", index, rule);
    map->box_bytes = (int32_t)box_bytes;
}

static int64_t item_count(const struct machine *machine, const struct tensor_map_recipe *recipe)
{
    return recipe->item_words ? launch_list_length(machine->header, recipe) : 1;
}

void tensor_maps_encode(struct machine *machine)
{
    for (int i = 0; i < machine->plan->tensor_map_count; i++) {
        const struct tensor_map_recipe *recipe = &machine->plan->tensor_maps[i];
        const uint64_t *table = (uint64_t *)(uintptr_t)launch_value_get(machine->header, recipe->address);
        machine->tensor_maps[i] = machine_allocate(machine, item_count(machine, recipe), sizeof(struct tensor_map));
        for (int64_t item = 0; item < item_count(machine, recipe); item++) {
            struct tensor_map_recipe own = recipe->item_words ? item_recipe(recipe, table, item) : *recipe;
            encode(machine, i, &own, &machine->tensor_maps[i][item]);
        }
    }
}

static struct tensor_map *find_map(struct thread *thread, int64_t index, uint32_t item)
{
    struct machine *machine = thread->machine;
    if (index >= machine->plan->tensor_map_count || item >= item_count(machine, &machine->plan->tensor_maps[index]))
        thread_fail(thread, "there is no tensor map %d for item %u", (int)index, item);
    return &machine->tensor_maps[index][item];
}

void emu_tma_acquire_map(struct emu_port *port, int64_t tensor_map, int64_t item)
{
    find_map(port_thread(port), tensor_map, (uint32_t)item)->is_acquired = true;
}

/* The part of a box's row that is inside the tensor. */
struct row {
    uint8_t *global;
    size_t at, bytes; /* `at` counts from the start of the box, laid out densely */
};

static int row_count(const struct tensor_map *map)
{
    return map->box_bytes / (map->recipe->box[0] * map->recipe->element_size);
}

static struct row box_row(const struct pending *transfer, int index)
{
    const struct tensor_map *map = transfer->map;
    const int32_t *box = map->recipe->box;
    int64_t start = transfer->coordinates[0], first = MAX(start, 0);
    int64_t end = MIN(start + box[0], map->extents[0]);
    struct row outside = { .global = map->base };
    if (end <= first)
        return outside;
    int64_t size = map->recipe->element_size;
    uint64_t address = (uintptr_t)map->base + first * size; /* it wraps */
    for (int axis = 1, rest = index; axis < map->recipe->rank; rest /= box[axis++]) {
        int64_t coordinate = (int64_t)transfer->coordinates[axis] + rest % box[axis];
        if (coordinate < 0 || coordinate >= map->extents[axis])
            return outside;
        address += (uint64_t)coordinate * map->strides[axis];
    }
    return (struct row){ (uint8_t *)(uintptr_t)address, ((int64_t)index * box[0] + first - start) * size,
                         (end - first) * size };
}

/* The pattern follows the shared address, not the place in the box. */
static int64_t chunk_offset(const struct pending *transfer, int at)
{
    return swizzled(EMU_SHARED_BASE + transfer->offset + at, transfer->map->recipe->swizzle) - EMU_SHARED_BASE;
}

static struct pending *issue(struct thread *thread, struct queue *queue, int64_t tensor_map, int64_t rank,
                             int64_t offset)
{
    struct machine *machine = thread->machine;
    if (tensor_map >= machine->plan->tensor_map_count || machine->plan->tensor_maps[tensor_map].rank != rank)
        thread_fail(thread, "there is no tensor map %d of rank %d", (int)tensor_map, (int)rank);
    const struct tensor_map *map = find_map(thread, tensor_map, thread->port.words[rank]);
    if (map->recipe->item_words && !map->is_acquired)
        thread_fail(thread, "a list item's tensor map is used with no proxy fence");
    shared_at(thread, offset, map->box_bytes, BOX_ALIGNMENT);

    struct pending *transfer = queue_add(queue, thread, map->box_bytes);
    transfer->map = map;
    transfer->offset = (int32_t)offset;
    transfer->bytes = map->box_bytes;
    memcpy(transfer->coordinates, thread->port.words, rank * sizeof(int32_t));
    if ((int64_t)transfer->coordinates[0] * map->recipe->element_size % CHUNK_BYTES)
        thread_fail(thread, "misaligned TMA box: its innermost coordinate %d is not at a multiple of 16 bytes",
                    transfer->coordinates[0]);
    return transfer;
}

static void issue_load(struct thread *thread, struct block *block, struct pending *load)
{
    memset(load->data, 0, load->bytes);
    for (int i = 0; i < row_count(load->map); i++) {
        struct row row = box_row(load, i);
        memcpy(load->data + row.at, row.global, row.bytes);
    }
    for (int at = 0; at < load->bytes; at += CHUNK_BYTES) {
        int64_t offset = chunk_offset(load, at);
        shared_at(thread, offset, CHUNK_BYTES, CHUNK_BYTES);
        shared_begin_write(thread, block, offset);
        memset(block->shared + offset, POISON, CHUNK_BYTES);
    }
}

void emu_tma_load(struct emu_port *port, int64_t tensor_map, int64_t rank, int64_t offset, int64_t mbarrier,
                  int64_t multicast)
{
    struct thread *thread = port_thread(port);
    order_tma_load(thread);
    for (uint64_t ranks = multicast ? multicast : 1 << port->registers[HW_CLUSTER_RANK]; ranks; ranks &= ranks - 1) {
        struct block *block = mbarrier_owner(thread, __builtin_ctzll(ranks), mbarrier);
        struct pending *load = issue(thread, &block->now.signalling, tensor_map, rank, offset);
        load->mbarrier = (int32_t)mbarrier;
        issue_load(thread, block, load);
    }
}

static void round_to_tf32(uint8_t *data, int bytes)
{
    for (uint32_t word, at = 0; (int)at < bytes; at += sizeof word) {
        memcpy(&word, data + at, sizeof word);
        word = (uint32_t)fold_cast(DT_F32, DT_TF32, word, ROUND_NEAREST);
        memcpy(data + at, &word, sizeof word);
    }
}

void tma_land_load(struct block *block, struct pending *load)
{
    for (int i = 0; i < row_count(load->map); i++) {
        struct row row = box_row(load, i);
        poison_changes(load->data + row.at, row.global, row.bytes);
    }
    if (load->map->recipe->type == TENSOR_MAP_TF32)
        round_to_tf32(load->data, load->bytes);
    for (int at = 0; at < load->bytes; at += CHUNK_BYTES) {
        int64_t offset = chunk_offset(load, at);
        block->chunks[offset / CHUNK_BYTES].incoming = false;
        memcpy(block->shared + offset, load->data + at, CHUNK_BYTES);
    }
}

void emu_tma_store(struct emu_port *port, int64_t tensor_map, int64_t rank, int64_t offset, int64_t adds)
{
    struct thread *thread = port_thread(port);
    struct pending *store = issue(thread, &thread->now.stores_reading, tensor_map, rank, offset);
    store->group = thread->now.store_commits;
    store->adds = adds;
    if (adds && added_dtype(store->map->recipe) == DT_BOOL)
        thread_fail(thread, "TMA cannot add the elements of tensor map %d", (int)tensor_map);
    for (int axis = 0; axis < rank; axis++)
        if (store->coordinates[axis] < 0)
            thread_fail(thread, "a TMA store cannot start at the negative coordinate %d", store->coordinates[axis]);
    for (int at = 0; at < store->bytes; at += CHUNK_BYTES)
        memcpy(store->data + at, shared_begin_read(thread, chunk_offset(store, at), "a TMA store"), CHUNK_BYTES);
    for (int i = 0; i < row_count(store->map); i++) {
        struct row row = box_row(store, i);
        if (row.bytes % CHUNK_BYTES)
            thread_fail(thread, "a TMA store would overrun the tensor, whose rows end within 16 bytes that it writes");
        if (!adds)
            memset(row.global, POISON, row.bytes);
    }
}

static void add_row(enum dtype dtype, uint8_t *sums, const uint8_t *terms, size_t bytes)
{
    size_t size = dtype_size(dtype);
    for (size_t at = 0; at < bytes; at += size) {
        uint64_t operands[2] = { 0 };
        memcpy(&operands[0], sums + at, size);
        memcpy(&operands[1], terms + at, size);
        uint64_t sum = fold_elementwise(IR_ADD, dtype, dtype, operands, NULL);
        memcpy(sums + at, &sum, size);
    }
}

static void land_stores(struct thread *thread, int64_t group)
{
    for (struct pending *store; (store = queue_take_before(&thread->now.stores_writing, group)); free(store))
        for (int i = 0; i < row_count(store->map); i++) {
            struct row row = box_row(store, i);
            if (store->adds)
                add_row(added_dtype(store->map->recipe), row.global, store->data + row.at, row.bytes);
            else
                memcpy(row.global, store->data + row.at, row.bytes);
        }
}

void tma_wait(struct thread *thread, int64_t groups_left, bool only_reads)
{
    int64_t group = thread->now.store_commits - groups_left;
    for (struct pending *store; (store = queue_take_before(&thread->now.stores_reading, group));) {
        for (int at = 0; at < store->bytes; at += CHUNK_BYTES)
            shared_end_read(thread->block, chunk_offset(store, at));
        queue_append(&thread->now.stores_writing, store);
    }
    if (!only_reads)
        land_stores(thread, group);
}

void tma_finish(struct thread *thread)
{
    if (thread->now.stores_reading.first)
        thread_fail(thread, "it exits without waiting for its TMA store to read shared offset %d",
                    thread->now.stores_reading.first->offset);
    land_stores(thread, INT64_MAX);
}
