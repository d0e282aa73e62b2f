#include "runtime/tune/select.h"

#include "runtime/tune/trial.h"

enum {
    FREE_TRIALS = 8,  /* for each situation */
    REST_FACTOR = 100 /* later ones take a hundredth of the time at most, however often extents or scalars change */
};

static bool needs_trial(const tile_kernel *kernel, const struct winner *winner)
{
    return winner && winner_needs_trial(kernel, winner->choices);
}

static void clear_addresses(const struct pack *pack, uint64_t *slots, uint64_t *tables)
{
    for (const struct array_span *span = pack_spans(pack); span < pack_spans_end(pack); span++) {
        const tile_arg *arg = span->arg;
        for (size_t i = 0; arg->kind == TILE_KIND_LIST && i < arg->as.sequence.count; i++)
            tables[slots[span->slot] / sizeof *tables + i * (1 + 2 * array_describe(arg->as.sequence.items).rank)] = 0;
        slots[span->slot] = 0;
    }
}

/* Replaces the pack's key with all that its situation leaves out, but for the grid and the arrays' addresses. */
static void describe_exactly(struct pack *pack)
{
    struct words *key = &pack->key;
    key->count = 0;
    uint64_t *slots = words_extend(key, pack->slots.count + pack->tables.count);
    uint64_t *tables = mempcpy(slots, pack->slots.items, pack->slots.count * sizeof *slots);
    memcpy(tables, pack->tables.items, pack->tables.count * sizeof *tables);
    memset(slots, 0, HEADER_WORDS * sizeof *slots);
    clear_addresses(pack, slots, tables);
    for (const struct array_span *a = pack_spans(pack); a < pack_spans_end(pack); a++)
        for (const struct array_span *b = pack_spans(pack); b < a; b++)
            if (a->first < b->last && b->first < a->last) {
                words_add(key, a->slot << 32 | b->slot);
                words_add(key, a->first - b->first);
            }
}

/* The grid goes where a launch's header would be. */
static struct entry_key exact_key(struct pack *pack, enum entry_kind kind, tile_grid grid)
{
    memcpy(pack->key.items, &grid, sizeof grid);
    return entry_key(pack->situation, kind, pack->key.items, pack->key.count);
}

static void publish(struct pack *pack, const struct entry_key *key, bool agrees)
{
    struct entry *entry = generation_reserve(pack->task, pack->kernel, pack->generation, key);
    entry->agrees = agrees;
    generation_publish(pack->task, pack->kernel, pack->generation, entry);
}

static bool may_try(const struct pack *pack, void *stream)
{
    const tile_device *device = pack->kernel->module->device;
    if (pack->situation->trials >= FREE_TRIALS && seconds_now() < pack->kernel->next_trial)
        return false;
    return !device->memory || !device->memory->capturing(device->backend, stream);
}

__attribute__((cold)) static enum finding try_winner(struct pack *pack, const struct winner *winner,
                                                     const struct entry_key *key, void *stream)
{
    static const char *const findings[] = { [FOUND_NOTHING] = "cannot be tried on these arrays",
                                            [FOUND_AGREEMENT] = "agrees with the defaults",
                                            [FOUND_DIFFERENCE] = "does not agree with the defaults here",
                                            [FOUND_HOST] = "cannot be tried, since the kernel deals with the host" };
    tile_kernel *kernel = pack->kernel;
    double started = seconds_now();
    pack->situation->trials += pack->situation->trials < FREE_TRIALS;
    enum finding finding =
        trial_run(pack->task, &(tile_instance){ kernel, pack->args, pack->nargs }, winner->choices, pack->grid, stream);
    kernel->next_trial = started + REST_FACTOR * (seconds_now() - started);
    device_log(kernel->module->device, "%s: its tuning result %s", kernel->info.name, findings[finding]);
    if (finding != FOUND_NOTHING)
        publish(pack, key, finding == FOUND_AGREEMENT);
    return finding;
}

struct choice verdict_choose(struct pack *pack, void *stream)
{
    const struct winner *winner = situation_winner(pack);
    if (!needs_trial(pack->kernel, winner))
        return (struct choice){ winner, .is_lasting = true };
    describe_exactly(pack);
    bool was_offered = !grid_equal(winner->grid, pack->grid) &&
                       generation_find(pack->generation, exact_key(pack, ENTRY_OFFER, pack->grid));
    if (was_offered)
        pack->grid = tile_default_grid();
    struct entry_key key = exact_key(pack, ENTRY_VERDICT, pack->grid);
    const struct entry *verdict = generation_find(pack->generation, key);
    enum finding finding = verdict                 ? (verdict->agrees ? FOUND_AGREEMENT : FOUND_DIFFERENCE)
                           : may_try(pack, stream) ? try_winner(pack, winner, &key, stream)
                                                   : FOUND_NOTHING;
    if (finding == FOUND_AGREEMENT)
        return (struct choice){ winner, .is_lasting = true };
    if (finding == FOUND_NOTHING)
        return (struct choice){ winner, .is_doubtful = true };
    return (struct choice){ .is_lasting = !was_offered };
}

const struct winner *verdict_presume(struct pack *pack)
{
    const struct winner *winner = situation_winner(pack);
    if (!needs_trial(pack->kernel, winner))
        return winner;
    describe_exactly(pack);
    const struct entry *verdict = generation_find(pack->generation, exact_key(pack, ENTRY_VERDICT, pack->grid));
    return !verdict || verdict->agrees ? winner : NULL;
}

void verdict_offer(struct pack *pack, tile_grid grid)
{
    if (!needs_trial(pack->kernel, situation_winner(pack)))
        return;
    describe_exactly(pack);
    struct entry_key key = exact_key(pack, ENTRY_OFFER, grid);
    if (!generation_find(pack->generation, key))
        publish(pack, &key, true);
}
