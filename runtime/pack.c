#include "runtime/pack.h"

#include "runtime/winners.h"

#define INLINE_WORDS(pack, storage)                                                                                    \
    ((struct words){ (pack)->storage, 0, COUNT_OF((pack)->storage), &(pack)->task->arena })

void pack_reset(struct pack *pack)
{
    pack->results = NULL;
    pack->hints = pack->size_class = 0;
    pack->entry = pack->winners = NULL;
    pack->matched = 0;
    pack->key = INLINE_WORDS(pack, inline_key);
    pack->slots = INLINE_WORDS(pack, inline_slots);
    pack->slots.count = HEADER_WORDS;
    pack->tables = INLINE_WORDS(pack, inline_tables);
    pack->lists = INLINE_WORDS(pack, inline_lists);
    pack->spans = INLINE_WORDS(pack, inline_spans);
    pack->items = INLINE_WORDS(pack, inline_items);
    pack->needs_default_grid = pack->abstract = pack->guessed = pack->missed = false;
}

void pack_start(struct pack *pack, struct task *task, tile_kernel *kernel)
{
    kernel_require(task, kernel);
    int count = kernel->info.parameter_count;
    pack->task = task;
    pack->kernel = kernel;
    pack->generation = kernel->generation;
    if (!pack->generation)
        pack->generation = generation_start(task, kernel);
    pack->sampler = NULL;
    pack->grid = tile_default_grid();
    pack->ignores_winners = kernel->module->device->record_path; /* as a bundle made from the record will */
    pack->given = count <= INLINE_PARAMETERS ? pack->inline_given : ARENA_ARRAY(&task->arena, const tile_arg *, count);
    pack_reset(pack);
}

static void stop_reading(void *count)
{
    readers_leave(count, false);
}

struct pack *pack_new(struct task *task, tile_kernel *kernel)
{
    struct pack *pack = ARENA_NEW(&task->arena, struct pack);
    kernel_require(task, kernel);
    task_defer(task, stop_reading, (void *)readers_enter(&kernel->module->device->readers));
    pack_start(pack, task, kernel);
    return pack;
}

void pack_refuse(const struct pack *pack, const char *format, ...)
{
    tile_error problem;
    va_list arguments;
    va_start(arguments, format);
    error_vset(&problem, TILE_EARG, format, arguments);
    va_end(arguments);
    task_fail(pack->task, TILE_EARG, "argument #%d ('%s') of '%s' %s", pack->parameter,
              pack->kernel->info.parameters[pack->parameter].name, pack->kernel->info.name, problem.message);
}

static struct entry *find_entry(struct pack *pack, enum entry_kind kind)
{
    struct entry_key key =
        entry_key(pack->entry, kind, pack->key.items + pack->matched, pack->key.count - pack->matched);
    struct entry *entry = generation_find(pack->generation, &key);
    pack->entry = entry ? entry : pack_miss(pack, &key);
    pack->matched = pack->key.count;
    return pack->entry;
}

static _Noreturn void refuse_name(const struct pack *pack, const char *name)
{
    const struct spec_kernel *info = &pack->kernel->info;
    struct suggestion suggestion = { .wanted = name };
    for (int i = 0; i < info->parameter_count; i++)
        suggestion_offer(&suggestion, info->parameters[i].name);
    for (int hint = 0; hint < HINT_COUNT; hint++)
        suggestion_offer(&suggestion, hint_name(hint));
    task_fail(pack->task, TILE_EARG, "'%s' has no parameter '%s'%s", info->name, name,
              suggestion_text(&pack->task->arena, &suggestion));
}

static void set_hint(struct pack *pack, int hint, const tile_arg *value)
{
    if (value->kind != TILE_KIND_INT || value->as.integer < 0 || value->as.integer > MAX_HINT)
        task_fail(pack->task, TILE_EARG, "the hint '%s' must be an int from 0 to %d", hint_name(hint), MAX_HINT);
    if (hint_get(pack->hints, hint))
        task_fail(pack->task, TILE_EARG, "the hint '%s' is given twice", hint_name(hint));
    pack->hints |= (uint64_t)value->as.integer << hint * HINT_BITS;
}

/* The search starts at `likely`, since names mostly come in order. Returns where to start next. */
static int bind_name(struct pack *pack, const tile_arg *arg, int likely)
{
    const struct spec_kernel *info = &pack->kernel->info;
    for (int tried = 0; tried < info->parameter_count; tried++, likely++) {
        likely = likely < info->parameter_count ? likely : 0;
        if (strcmp(arg->name, info->parameters[likely].name) != 0)
            continue;
        pack->parameter = likely;
        if (pack->given[likely])
            pack_refuse(pack, "is given twice");
        pack->given[likely] = arg;
        return likely + 1;
    }
    if (hint_named(arg->name) < 0)
        refuse_name(pack, arg->name);
    set_hint(pack, hint_named(arg->name), arg);
    return likely;
}

static void bind(struct pack *pack, const tile_arg *args, size_t nargs)
{
    const struct spec_kernel *info = &pack->kernel->info;
    size_t count = info->parameter_count, positional = 0;
    if (nargs && !args)
        task_fail(pack->task, TILE_EARG, "the arguments are NULL");
    while (positional < nargs && !args[positional].name)
        positional++;
    if (positional > count)
        task_fail(pack->task, TILE_EARG, "'%s' takes %zu argument%s, but was given %zu", info->name, count,
                  count == 1 ? "" : "s", positional);
    for (size_t i = 0; i < count; i++)
        pack->given[i] = i < positional ? &args[i] : NULL;
    int likely = (int)positional;
    for (size_t i = positional; i < nargs; i++) {
        if (!args[i].name)
            task_fail(pack->task, TILE_EARG, "an argument of '%s' has no name, but follows one that has", info->name);
        likely = bind_name(pack, &args[i], likely);
    }
    pack->parameter = 0;
}

static void pack_default(struct pack *pack)
{
    const tile_arg *constant = pack->kernel->parameters[pack->parameter].fallback;
    if (constant) {
        pack_value(pack, constant);
        return;
    }
    if (!pack->kernel->info.parameters[pack->parameter].has_default)
        pack_refuse(pack, "is missing");
    const struct entry *entry = find_entry(pack, ENTRY_DEFAULT);
    uint64_t results[FORMULA_MAX_RESULTS];
    const char *refusal =
        entry->fallback.formula ? formula_run(entry->fallback.formula, pack_slots(pack), results) : NULL;
    if (refusal)
        task_fail(pack->task, TILE_EARG, "%s", refusal);
    pack->guessed |= pack->abstract && entry->fallback.formula;
    pack->results = results;
    pack_value(pack, entry->fallback.value);
    pack->results = NULL;
}

/* All that a winner depends on beyond its entry: rough sizes, and what is given for the parameters still to come. */
static uint64_t find_situation(struct pack *pack)
{
    struct words *lists[] = { &pack->key, &pack->slots, &pack->tables, &pack->lists, &pack->spans, &pack->items };
    size_t counts[COUNT_OF(lists)];
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        counts[i] = lists[i]->count;
    for (; pack->parameter < pack->kernel->info.parameter_count; pack->parameter++) {
        words_add(&pack->key, pack->given[pack->parameter] != NULL);
        if (pack->given[pack->parameter])
            pack_value(pack, pack->given[pack->parameter]);
    }
    words_add(&pack->key, pack->hints);
    uint64_t situation = hash_words(pack->size_class, pack->key.items + counts[0], pack->key.count - counts[0]);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        lists[i]->count = counts[i];
    pack->parameter = pack->kernel->first_tuned;
    return situation;
}

/* A caller's grid may suit only some values of the Constants that are left open. Hints suit any grid. */
static bool grid_limits_choice(const struct pack *pack)
{
    const struct spec_kernel *info = &pack->kernel->info;
    for (int i = 0; i < info->tunable_count && !grid_is_default(pack->grid); i++)
        if (info->tunables[i].parameter >= 0 && !pack->given[info->tunables[i].parameter])
            return true;
    return false;
}

static uint64_t on_grid(uint64_t situation, tile_grid grid)
{
    return hash_words(situation, (uint64_t[]){ grid.x, grid.y, grid.z }, 3);
}

static const int *find_choices(struct pack *pack, const struct winners *winners)
{
    uint64_t situation = find_situation(pack);
    bool limited = grid_limits_choice(pack);
    const int *choices = limited ? winners_find(winners, on_grid(situation, pack->grid)) : NULL;
    if (choices)
        return choices;
    choices = winners_find(winners, situation);
    pack->needs_default_grid = limited && choices;
    return choices;
}

static void apply_tuning(struct pack *pack)
{
    const tile_kernel *kernel = pack->kernel;
    const struct winners *winners = find_entry(pack, ENTRY_WINNERS)->winners;
    const int *choices = winners ? find_choices(pack, winners) : NULL;
    for (int i = 0; choices && i < kernel->info.tunable_count; i++) {
        const struct spec_tunable *tunable = &kernel->info.tunables[i];
        if (choices[i] == NO_CHOICE)
            continue;
        if (tunable->parameter >= 0)
            pack->given[tunable->parameter] = &kernel->candidates[i][choices[i]];
        else
            set_hint(pack, hint_at(tunable->hint_offset), &kernel->candidates[i][choices[i]]);
    }
}

static bool spans_meet(const uint64_t *spans, size_t a, size_t b)
{
    return spans[2 * a] < spans[2 * b + 1] && spans[2 * b] < spans[2 * a + 1];
}

struct span_range {
    const uint64_t *next, *end;
};

/* An array's span, or those of a list's items. */
static struct span_range spans_of(const struct pack *pack, size_t array)
{
    const uint64_t *list = pack->items.items;
    for (; list < pack->items.items + pack->items.count; list += 2 + 2 * list[1])
        if (list[0] == array)
            return (struct span_range){ list + 2, list + 2 + 2 * list[1] };
    return (struct span_range){ pack->spans.items + 2 * array, pack->spans.items + 2 * array + 2 };
}

static bool items_meet(const struct pack *pack, size_t first, size_t second)
{
    struct span_range a = spans_of(pack, first), b = spans_of(pack, second);
    while (a.next < a.end && b.next < b.end) {
        if (a.next[1] <= b.next[0])
            a.next += 2;
        else if (b.next[1] <= a.next[0])
            b.next += 2;
        else
            return true;
    }
    return false;
}

/* Arrays that overlap, directly or through others, share a class. Classes are numbered as they first appear. */
static void add_overlap_classes(struct pack *pack)
{
    size_t count = pack->spans.count / 2;
    uint64_t *classes = words_extend(&pack->key, count), next = 0;
    for (size_t i = 0; i < count; i++) {
        classes[i] = next++;
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (classes[earlier] == classes[i] || !spans_meet(pack->spans.items, earlier, i) ||
                !items_meet(pack, earlier, i))
                continue;
            uint64_t kept = classes[earlier] < classes[i] ? classes[earlier] : classes[i];
            uint64_t gone = classes[earlier] + classes[i] - kept;
            for (size_t k = 0; k <= i; k++)
                classes[k] = classes[k] == gone ? kept : classes[k] - (classes[k] > gone);
            next--;
        }
    }
    if (next == count)
        pack->key.count -= count;
}

static inline void pack_until(struct pack *pack, int end)
{
    for (; pack->parameter < end; pack->parameter++) {
        pack->first_slots[pack->parameter % INLINE_PARAMETERS] = (int)pack->slots.count;
        if (pack->given[pack->parameter])
            pack_value(pack, pack->given[pack->parameter]);
        else
            pack_default(pack);
    }
}

void pack_situation(struct pack *pack, const tile_arg *args, size_t nargs)
{
    bind(pack, args, nargs);
    if (pack->kernel->first_tuned < 0)
        return;
    pack_until(pack, pack->kernel->first_tuned);
    pack->winners = find_entry(pack, ENTRY_WINNERS);
    pack->situation = find_situation(pack);
    if (grid_limits_choice(pack))
        pack->situation = on_grid(pack->situation, pack->grid);
}

void pack_arguments(struct pack *pack, const tile_arg *args, size_t nargs)
{
    bind(pack, args, nargs);
    if (pack->kernel->first_tuned >= 0 && !pack->ignores_winners) {
        pack_until(pack, pack->kernel->first_tuned);
        apply_tuning(pack);
    }
    pack_until(pack, pack->kernel->info.parameter_count);
    words_add(&pack->key, pack->hints);
    add_overlap_classes(pack);
}

const struct instance *pack_instance(struct pack *pack)
{
    return &find_entry(pack, ENTRY_INSTANCE)->instance;
}

struct typical_call {
    const tile_instance *request;
    void (*work)(struct pack *pack, void *context);
    void *context;
    struct sampler sampler;
    bool guessed;
};

static void pack_and_work(struct task *task, void *context)
{
    struct typical_call *call = context;
    struct pack *pack = pack_new(task, call->request->kernel);
    pack->sampler = &call->sampler;
    pack_arguments(pack, call->request->args, call->request->nargs);
    call->guessed = pack->guessed;
    call->work(pack, call->context);
}

tile_status pack_typical(const tile_instance *request, void (*work)(struct pack *pack, void *context), void *context,
                         tile_error *err)
{
    struct typical_call call = { request, work, context, { .value = TYPICAL_EXTENT }, false };
    tile_status status = task_run(pack_and_work, &call, err);
    if (status != TILE_ECOMPILE || !call.guessed)
        return status;
    call.sampler.value = SMALL_EXTENT;
    return task_run(pack_and_work, &call, err);
}
