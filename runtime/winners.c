#include "runtime/winners.h"

enum { MAX_WINNERS = 256 };

struct transfer {
    struct wire wire;
    const tile_kernel *kernel;
    struct winners *winners;
};

static void transfer_winners(struct task *task, void *context)
{
    struct transfer *transfer = context;
    struct wire *wire = &transfer->wire;
    const struct spec_kernel *info = &transfer->kernel->info;
    struct winners *winners = transfer->winners;
    winners->items = wire_array(wire, winners->items, &winners->count, sizeof *winners->items);
    for (int i = 0; i < winners->count; i++) {
        struct winner *winner = &winners->items[i];
        int *choices = ARENA_ARRAY(&task->arena, int, info->tunable_count);
        winner->situation = wire_number(wire, (int64_t)winner->situation);
        for (int k = 0; k < info->tunable_count; k++)
            choices[k] = (int)wire_ranged(wire, winner->choices ? winner->choices[k] : 0, NO_CHOICE,
                                          info->tunables[k].count - 1);
        winner->choices = choices;
    }
}

static struct ir_hash disk_key(struct task *task, const tile_kernel *kernel, const uint64_t *words, size_t count)
{
    const tile_device *device = kernel->module->device;
    struct text key = { .arena = &task->arena };
    text_printf(&key, "winners;%s;%s;%s;%s;", tile_version(), device->backend->model, device->target_name,
                kernel->info.name);
    text_append(&key, (const char *)&kernel->module->source_hash, sizeof kernel->module->source_hash);
    text_append(&key, (const char *)words, count * sizeof *words);
    return hash_bytes(key.chars, key.length);
}

const struct winners *winners_load(struct task *task, const tile_kernel *kernel, const uint64_t *words, size_t count)
{
    const tile_device *device = kernel->module->device;
    struct transfer transfer = { .kernel = kernel, .winners = ARENA_NEW(&task->arena, struct winners) };
    bool found = device->backend && disk_load(task, &device->disk, disk_key(task, kernel, words, count), &transfer.wire,
                                              transfer_winners, &transfer);
    return found ? transfer.winners : NULL;
}

const struct winners *winners_copy(struct arena *arena, const tile_kernel *kernel, const struct winners *winners)
{
    if (!winners)
        return NULL;
    struct winners *copy = arena_copy(arena, winners, 1, sizeof *winners);
    copy->items = arena_copy(arena, winners->items, winners->count, sizeof *winners->items);
    for (int i = 0; i < winners->count; i++)
        copy->items[i].choices = arena_copy(arena, winners->items[i].choices, kernel->info.tunable_count, sizeof(int));
    return copy;
}

static void merge(struct arena *arena, struct winners *into, const struct winners *from)
{
    for (int i = 0; from && i < from->count && into->count < MAX_WINNERS; i++)
        if (!winners_find(into, from->items[i].situation))
            ARENA_PUSH(arena, into->items, into->count, from->items[i]);
}

void winners_remember(const struct pack *pack, const int *choices)
{
    struct task *task = pack->task;
    tile_kernel *kernel = pack->kernel;
    tile_device *device = kernel->module->device;
    size_t covered = 0;
    for (const struct entry *entry = pack->winners; entry; entry = entry->key.previous)
        covered += entry->key.count;

    struct winners all = { 0 };
    merge(&task->arena, &all, &(struct winners){ 1, &(struct winner){ pack->situation, (int *)choices } });
    merge(&task->arena, &all, winners_load(task, kernel, pack->key.items, covered));
    task_lock(task, &kernel->lock, &pack->generation->arena);
    merge(&task->arena, &all, pack->winners->winners);
    pack->winners->winners = winners_copy(&pack->generation->arena, kernel, &all);
    pack->generation->tunings++;
    task_release(task);

    struct transfer transfer = { wire_writer(task), kernel, &all };
    transfer_winners(task, &transfer);
    disk_store(task, &device->disk, disk_key(task, kernel, pack->key.items, covered),
               arena_printf(&task->arena, "%s %s: tuning results", device->target_name, kernel->info.name),
               transfer.wire.out);
}
