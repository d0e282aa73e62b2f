#include "runtime/tune/select.h"

#include "runtime/tune/validate.h"

enum {
    FREE_VALIDATIONS = 8, /* for each tuning key */
    REST_FACTOR = 100     /* later ones take a hundredth of the time at most, however often extents or scalars change */
};

static bool needs_validation(const tile_kernel *kernel, const struct tuned_config *config)
{
    return config && config_needs_validation(kernel, config->choices);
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

/* Replaces the pack's key with all that its tuning key leaves out, but for the grid and the arrays' addresses. */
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
    return entry_key(pack->tuning_entry, kind, pack->key.items, pack->key.count);
}

static void publish(struct pack *pack, const struct entry_key *key, bool agrees)
{
    struct entry *entry = generation_reserve(pack->task, pack->kernel, pack->generation, key);
    entry->agrees = agrees;
    generation_publish(pack->task, pack->kernel, pack->generation, entry);
}

static bool may_validate(const struct pack *pack, void *stream)
{
    const tile_device *device = pack->kernel->module->device;
    if (pack->tuning_entry->validations >= FREE_VALIDATIONS && seconds_now() < pack->kernel->next_validation)
        return false;
    return !device->memory || !device->memory->capturing(device->backend, stream);
}

__attribute__((cold)) static enum validation validate_and_cache(struct pack *pack, const struct tuned_config *config,
                                                                const struct entry_key *key, void *stream)
{
    static const char *const outcomes[] = {
        [VALIDATION_INCONCLUSIVE] = "cannot be tried on these arrays",
        [VALIDATION_PASSED] = "agrees with the defaults",
        [VALIDATION_FAILED] = "does not agree with the defaults here",
        [VALIDATION_NEEDS_HOST] =
            "cannot be tried, since the kernel deals with the host, or is a bundle's and unchecked"
    };
    tile_kernel *kernel = pack->kernel;
    double started = seconds_now();
    pack->tuning_entry->validations += pack->tuning_entry->validations < FREE_VALIDATIONS;
    enum validation outcome = validate_config(pack->task, &(tile_instance){ kernel, pack->args, pack->nargs },
                                              config->choices, pack->grid, stream);
    kernel->next_validation = started + REST_FACTOR * (seconds_now() - started);
    device_log(kernel->module->device, "%s: its tuning result %s", kernel->info.name, outcomes[outcome]);
    if (outcome != VALIDATION_INCONCLUSIVE)
        publish(pack, key, outcome == VALIDATION_PASSED);
    return outcome;
}

struct selection select_for_launch(struct pack *pack, void *stream)
{
    const struct tuned_config *config = tuning_key_lookup(pack);
    if (!needs_validation(pack->kernel, config))
        return (struct selection){ config, .is_cacheable = true };
    describe_exactly(pack);
    bool was_reported = !grid_equal(config->grid, pack->grid) &&
                        generation_find(pack->generation, exact_key(pack, ENTRY_REPORTED_GRID, pack->grid));
    if (was_reported)
        pack->grid = tile_default_grid();
    struct entry_key key = exact_key(pack, ENTRY_VALIDATED, pack->grid);
    const struct entry *cached = generation_find(pack->generation, key);
    enum validation outcome = cached                       ? (cached->agrees ? VALIDATION_PASSED : VALIDATION_FAILED)
                              : may_validate(pack, stream) ? validate_and_cache(pack, config, &key, stream)
                                                           : VALIDATION_INCONCLUSIVE;
    if (outcome == VALIDATION_PASSED)
        return (struct selection){ config, .is_cacheable = true };
    if (outcome == VALIDATION_INCONCLUSIVE)
        return (struct selection){ config, .is_unvalidated = true };
    return (struct selection){ .is_cacheable = !was_reported };
}

const struct tuned_config *select_for_compile(struct pack *pack)
{
    const struct tuned_config *config = tuning_key_lookup(pack);
    if (!needs_validation(pack->kernel, config))
        return config;
    describe_exactly(pack);
    const struct entry *cached = generation_find(pack->generation, exact_key(pack, ENTRY_VALIDATED, pack->grid));
    return !cached || cached->agrees ? config : NULL;
}

void select_note_grid(struct pack *pack, tile_grid grid)
{
    if (!needs_validation(pack->kernel, tuning_key_lookup(pack)))
        return;
    describe_exactly(pack);
    struct entry_key key = exact_key(pack, ENTRY_REPORTED_GRID, grid);
    if (!generation_find(pack->generation, key))
        publish(pack, &key, true);
}
