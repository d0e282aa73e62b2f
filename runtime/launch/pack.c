#include "runtime/launch/pack.h"

#include "runtime/launch/placement.h"
#include "runtime/module/value.h"
#include "runtime/stack.h"
#include "runtime/tune/select.h"

#define INLINE_WORDS(pack, storage)                                                                                    \
    ((struct words){ (pack)->storage, 0, COUNT_OF((pack)->storage), &(pack)->task->arena })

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
    pack->configs = kernel->module->device->record_path ? NULL : kernel->configs; /* a bundle will have none either */
    pack->grid = tile_default_grid();
    pack->given = count <= INLINE_PARAMETERS ? pack->inline_given : ARENA_ARRAY(&task->arena, const tile_arg *, count);
    pack->key = INLINE_WORDS(pack, inline_key);
    pack->slots = INLINE_WORDS(pack, inline_slots);
    pack->tables = INLINE_WORDS(pack, inline_tables);
    pack->lists = INLINE_WORDS(pack, inline_lists);
    pack->spans = INLINE_WORDS(pack, inline_spans);
    pack->items = INLINE_WORDS(pack, inline_items);
    pack->multiprocessors = kernel->module->device->multiprocessors;
    pack->missed = pack->ignores_addresses = false;
}

static void stop_reading(void *count)
{
    rcu_read_unlock(count, false);
}

struct pack *pack_new(struct task *task, tile_kernel *kernel)
{
    struct pack *pack = ARENA_NEW(&task->arena, struct pack);
    kernel_require(task, kernel);
    task_defer(task, stop_reading, (void *)rcu_read_lock(&kernel->module->device->rcu));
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

static _Noreturn void refuse_name(const struct pack *pack, const char *name)
{
    const struct spec_kernel *info = &pack->kernel->info;
    struct suggestion suggestion = { .wanted = name };
    for (int i = 0; i < info->parameter_count; i++)
        suggestion_offer(&suggestion, info->parameters[i].name);
    for (int hint = 0; hint < HINT_COUNT && !info->is_host; hint++)
        suggestion_offer(&suggestion, hint_name(hint));
    if (!info->is_host) {
        suggestion_offer(&suggestion, WORKER_WARPS_HINT);
        suggestion_offer(&suggestion, OPT_LEVEL_HINT);
    }
    task_fail(pack->task, TILE_EARG, "'%s' has no parameter '%s'%s", info->name, name,
              suggestion_text(&pack->task->arena, &suggestion));
}

static _Noreturn void refuse_count(const struct pack *pack)
{
    const struct spec_kernel *info = &pack->kernel->info;
    size_t positional = 0;
    while (positional < pack->nargs && !pack->args[positional].name)
        positional++;
    task_fail(pack->task, TILE_EARG, "'%s' takes %d argument%s, but was given %zu", info->name, info->parameter_count,
              info->parameter_count == 1 ? "" : "s", positional);
}

static _Noreturn void refuse_missing(const struct pack *pack)
{
    const struct spec_kernel *info = &pack->kernel->info;
    struct text needed = { .arena = &pack->task->arena };
    for (int i = 0; i < info->parameter_count; i++)
        if (!info->parameters[i].has_default)
            text_printf(&needed, "%s%s", needed.length ? ", " : "", info->parameters[i].name);
    pack_refuse(pack, "is missing; it needs %s", text_string(&needed));
}

static void set_hint(struct pack *pack, int hint, const tile_arg *value)
{
    if (value->kind == TILE_KIND_NONE)
        return;
    if (value->kind != TILE_KIND_INT || value->as.integer < 0 || value->as.integer > MAX_HINT)
        task_fail(pack->task, TILE_EARG, "the hint '%s' must be an int from 0 to %d",
                  value->name ? value->name : hint_name(hint), MAX_HINT);
    if (hint == IGNORED_HINT)
        return;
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
    if (hint_named(arg->name) < 0 || info->is_host)
        refuse_name(pack, arg->name);
    set_hint(pack, hint_named(arg->name), arg);
    return likely;
}

/* For the arguments that follow the positional ones. */
__attribute__((noinline)) static void bind_names(struct pack *pack, size_t positional)
{
    const struct spec_kernel *info = &pack->kernel->info;
    int likely = (int)positional;
    for (const tile_arg *arg = pack->args + positional; arg < pack->args + pack->nargs; arg++) {
        if (!arg->name && arg != pack->args + positional)
            task_fail(pack->task, TILE_EARG, "an argument of '%s' has no name, but follows one that has", info->name);
        if (!arg->name)
            refuse_count(pack);
        likely = bind_name(pack, arg, likely);
    }
}

static inline void empty(struct pack *pack)
{
    pack->key.count = pack->tables.count = pack->lists.count = pack->spans.count = pack->items.count = 0;
    pack->slots.count = HEADER_WORDS;
}

HOT_INLINE void bind(struct pack *pack, const tile_arg *args, size_t nargs)
{
    const tile_arg **given = pack->given;
    size_t count = pack->kernel->info.parameter_count, positional = 0;
    if (nargs && !args)
        task_fail(pack->task, TILE_EARG, "the arguments are NULL");
    pack->args = args;
    pack->nargs = nargs;
    pack->results = NULL;
    pack->hints = pack->matched = 0;
    pack->entry = NULL;
    pack->config = NULL;
    pack->needs_default_grid = pack->abstract = pack->guessed = false;
    empty(pack);
    for (size_t i = 0; i < count; i++) {
        bool next = i == positional && i < nargs && !args[i].name;
        given[i] = next ? &args[i] : NULL;
        positional += next;
    }
    if (positional < nargs)
        bind_names(pack, positional);
}

void pack_bind(struct pack *pack, const tile_arg *args, size_t nargs)
{
    bind(pack, args, nargs);
}

static inline void add_whole_number(struct words *key, enum argument_kind kind, uint64_t bits)
{
    uint64_t *words = words_extend(key, 2);
    words[0] = key_head(kind, 0, 0);
    words[1] = bits;
}

/* As pack_value, which the commonest arguments need not go through. */
HOT_INLINE void add(struct pack *pack, const struct parameter *parameter, const tile_arg *arg)
{
    struct placement placement;
    size_t slot = pack->slots.count;
    if (parameter->takes_arrays && place_if_regular(pack, arg, &pack->slots, &placement))
        add_placement(pack, arg, &placement, slot);
    else if (arg->kind == TILE_KIND_INT && parameter->takes_constant_ints && !arg->flags)
        add_whole_number(&pack->key, ARG_INT, arg->as.integer);
    else if (arg->kind == TILE_KIND_BOOL && parameter->takes_constant_bools && !arg->flags)
        add_whole_number(&pack->key, ARG_BOOL, arg->as.integer != 0);
    else
        pack_value(pack, arg);
}

HOT_INLINE bool any_spans_meet(const struct pack *pack)
{
    for (const struct array_span *a = pack_spans(pack) + 1; a < pack_spans_end(pack); a++)
        for (const struct array_span *b = pack_spans(pack); b < a; b++)
            if (a->first < b->last && b->first < a->last)
                return true;
    return false;
}

/* The next entry on the way to an instance. */
HOT_INLINE struct entry *find_next(struct pack *pack, enum entry_kind kind)
{
    size_t start = pack->matched;
    pack->matched = pack->key.count;
    return pack->entry =
               pack_find(pack, entry_key(pack->entry, kind, pack->key.items + start, pack->key.count - start));
}

static void add_default(struct pack *pack, const struct parameter *parameter)
{
    if (!parameter->reflection.has_default)
        refuse_missing(pack);
    const struct entry *entry = find_next(pack, ENTRY_DEFAULT);
    const struct host_expr *expr = entry->fallback.expr;
    const tile_arg *value = entry->fallback.value;
    uint64_t results[HOST_EXPR_MAX_RESULTS];
    struct host_inputs inputs = pack_inputs(pack);
    const char *refusal = expr ? host_expr_run(expr, &inputs, &pack->task->arena, results) : NULL;
    if (refusal)
        task_fail(pack->task, TILE_EARG, "%s", refusal);
    pack->guessed |= pack->abstract && expr;
    if (expr && value->kind == KIND_RESULT && value->as.dtype == TILE_INT64 && parameter->takes_constant_ints) {
        add_whole_number(&pack->key, ARG_INT, results[0]);
        return;
    }
    pack->results = results;
    pack_value(pack, value);
    pack->results = NULL;
}

__attribute__((noinline)) static void apply_config(struct pack *pack, const struct tuned_config *config)
{
    const tile_kernel *kernel = pack->kernel;
    pack->config = config;
    pack->needs_default_grid = config && !grid_equal(config->grid, tuning_key_grid(pack));
    empty(pack);
    for (int i = 0; config && i < kernel->info.tunable_count; i++) {
        const struct spec_tunable *tunable = &kernel->info.tunables[i];
        if (config->choices[i] == NO_CHOICE)
            continue;
        const tile_arg *choice = &kernel->candidates[i][config->choices[i]];
        if (tunable->parameter < 0)
            set_hint(pack, hint_at(tunable->hint_offset), choice);
        else if (!pack->given[tunable->parameter])
            pack->given[tunable->parameter] = choice;
    }
}

HOT_INLINE void add_all(struct pack *pack)
{
    const struct parameter *parameter = pack->kernel->parameters;
    int count = pack->kernel->info.parameter_count;
    for (int index = 0; (pack->parameter = index) < count; index++, parameter++) {
        const tile_arg *arg = pack->given[index] ? pack->given[index] : parameter->fallback;
        if (arg)
            add(pack, parameter, arg);
        else
            add_default(pack, parameter);
    }
    words_add(&pack->key, pack->hints);
    if (!pack->kernel->info.is_host && any_spans_meet(pack))
        pack_alias_classes(pack);
}

void pack_arguments(struct pack *pack, const tile_arg *args, size_t nargs)
{
    bind(pack, args, nargs);
    if (pack->configs)
        apply_config(pack, select_for_compile(pack));
    add_all(pack);
}

void pack_with(struct pack *pack, const struct tuned_config *config)
{
    apply_config(pack, config);
    add_all(pack);
}

const struct instance *pack_instance(struct pack *pack)
{
    const struct entry *entry = find_next(pack, ENTRY_INSTANCE);
    return entry ? &entry->instance : pack_untuned(pack);
}

const struct host_program *pack_program(struct pack *pack)
{
    return find_next(pack, ENTRY_PROGRAM)->program;
}

const struct instance *pack_untuned(struct pack *pack)
{
    pack->configs = NULL;
    pack_arguments(pack, pack->args, pack->nargs);
    return pack_instance(pack);
}

struct typical_call {
    const tile_instance *request;
    void (*work)(struct pack *pack, void *context);
    void *context;
    struct sampler sampler;
    bool guessed;
    struct pack *pack;
};

static void work_on_pack(struct task *task, void *context)
{
    struct typical_call *call = context;
    (void)task;
    pack_arguments(call->pack, call->request->args, call->request->nargs);
    call->guessed = call->pack->guessed;
    call->work(call->pack, call->context);
}

/* A tuning result that is refused gives way to the defaults. */
static void pack_and_work(struct task *task, void *context)
{
    struct typical_call *call = context;
    call->pack = pack_new(task, call->request->kernel);
    call->pack->sampler = &call->sampler;
    if (call->pack->configs && task_try(task, work_on_pack, call) == TILE_OK)
        return;
    call->pack->configs = NULL;
    work_on_pack(task, call);
}

tile_status pack_typical(const tile_instance *request, void (*work)(struct pack *pack, void *context), void *context,
                         tile_error *err)
{
    struct typical_call call = { request, work, context, { .value = TYPICAL_EXTENT }, false, NULL };
    tile_status status = stack_run_task(pack_and_work, &call, err);
    if (status != TILE_ECOMPILE || !call.guessed)
        return status;
    call.sampler.value = SMALL_EXTENT;
    return stack_run_task(pack_and_work, &call, err);
}
