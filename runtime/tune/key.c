#include "runtime/tune/key.h"

#include "runtime/module/value.h"

#include <inttypes.h>
#include <sys/param.h>

static uint64_t rounded_up(uint64_t extent)
{
    return extent > 1 ? UINT64_C(2) << (63 - __builtin_clzll(extent - 1)) : extent;
}

/* An array gives each extent; a list gives its length, and the largest extent on each axis. */
static void add_sizes(struct words *sizes, const tile_arg *arg)
{
    bool is_list = arg->kind == TILE_KIND_LIST;
    for (size_t i = 0; arg->kind == TILE_KIND_TUPLE && i < arg->as.sequence.count; i++)
        add_sizes(sizes, &arg->as.sequence.items[i]);
    if (!is_list && !arg_is_array(arg))
        return;
    const tile_arg *arrays = is_list ? arg->as.sequence.items : arg;
    size_t count = is_list ? arg->as.sequence.count : 1;
    if (is_list)
        words_add(sizes, rounded_up(count));
    for (int axis = 0; axis < array_describe(arrays).rank; axis++) {
        int64_t largest = 0;
        for (size_t i = 0; i < count; i++) {
            int64_t extent = array_describe(&arrays[i]).shape[axis];
            largest = MAX(extent, largest);
        }
        words_add(sizes, rounded_up(largest));
    }
}

/* A parameter that is left open is decoded as None. */
static void pack_given(struct pack *pack)
{
    for (pack->parameter = 0; pack->parameter < pack->kernel->info.parameter_count; pack->parameter++) {
        if (pack->given[pack->parameter])
            pack_value(pack, pack->given[pack->parameter]);
        else
            key_add_head(&pack->key, ARG_NONE, 0, 1);
    }
}

static void add_all_sizes(struct words *sizes, const struct pack *pack)
{
    for (int i = 0; i < pack->kernel->info.parameter_count; i++)
        if (pack->given[i])
            add_sizes(sizes, pack->given[i]);
}

/* An argument that is as good as its default counts as not given, so a later library may add such parameters. */
static bool is_mentioned(const struct pack *pack, int index, const struct argument *argument, const char *formatted)
{
    const struct argument *fallback = pack->kernel->info.parameters[index].default_value;
    if (!pack->given[index] || !fallback || pack->kernel->parameters[index].is_tuned)
        return pack->given[index];
    return argument->kind != ARG_SCALAR && strcmp(formatted, format_argument(&pack->task->arena, fallback)) != 0;
}

/* A tuning result serves an untyped float and a float32 alike. */
static const struct argument *by_dtype(struct arena *arena, const struct argument *arguments, int count)
{
    struct argument *copies = arena_copy(arena, arguments, count, sizeof *arguments);
    for (struct argument *copy = copies; copy < copies + count; copy++) {
        copy->is_untyped = false;
        copy->items = by_dtype(arena, copy->items, copy->item_count);
    }
    return copies;
}

const char *tuning_key_format(struct pack *pack)
{
    struct arena *arena = &pack->task->arena;
    const struct spec_kernel *info = &pack->kernel->info;
    struct pack *scratch = pack_new(pack->task, pack->kernel);
    pack_bind(scratch, pack->args, pack->nargs);
    pack_given(scratch);
    struct signature signature = pack_signature(scratch);
    task_release(pack->task);
    signature.arguments = by_dtype(arena, signature.arguments, signature.count);
    const char **values = format_signature(arena, &signature);
    struct text text = { .arena = arena };
    for (int i = 0; i < info->parameter_count; i++)
        if (is_mentioned(pack, i, &signature.arguments[i], values[i]))
            text_printf(&text, "%s=%s ", info->parameters[i].name, values[i]);
    for (int hint = 0; hint < HINT_COUNT; hint++)
        if (hint_get(pack->hints, hint))
            text_printf(&text, "%s=%d ", hint_name(hint), hint_get(pack->hints, hint));
    uint64_t first;
    struct words sizes = { &first, 0, 1, arena };
    add_all_sizes(&sizes, pack);
    text_add(&text, "for");
    for (size_t i = 0; i < sizes.count; i++)
        text_printf(&text, " %" PRIu64, sizes.items[i]);
    return text_string(&text);
}

tile_grid tuning_key_grid(const struct pack *pack)
{
    for (int i = 0; i < pack->kernel->info.parameter_count; i++)
        if (pack->kernel->parameters[i].is_tuned && !pack->given[i])
            return pack->grid;
    return tile_default_grid(); /* hints suit any grid */
}

const struct tuned_config *tuning_key_lookup(struct pack *pack)
{
    struct words *key = &pack->key;
    pack_given(pack);
    if (pack->abstract)
        return NULL;
    words_add(key, pack->hints);
    words_add(key, (uintptr_t)pack->configs);
    add_all_sizes(key, pack);
    pack->tuning_entry = pack_find(pack, entry_key(NULL, ENTRY_CONFIGS, key->items, key->count));
    tile_grid grid = tuning_key_grid(pack);
    const struct tuned_config *on_own_grid = NULL;
    for (const struct tuned_config *config = pack->tuning_entry->configs; config; config = config->earlier) {
        if (grid_equal(config->grid, grid))
            return config;
        if (!on_own_grid && grid_is_default(config->grid))
            on_own_grid = config;
    }
    return on_own_grid;
}
