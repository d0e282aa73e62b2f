#include "runtime/launch/launch.h"

#include "runtime/abi_struct.h"
#include "runtime/host/call.h"
#include "runtime/launch/reports.h"
#include "runtime/tune/select.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

enum { MAX_OUTER_BLOCKS = 65535, MAX_PIECE_BLOCKS = 1 << 30, MAX_PIECE_WORKSPACE = 1 << 30, FREE_PINS = 1024 };

struct launch_call {
    tile_instance request;
    tile_grid grid;
    tile_launch_opts options;
    bool hit, has_instance;
    struct repeat_lookup lookup;
};

static void require_slot(struct pack *pack, const struct spec_requirement *requirement, int64_t value)
{
    if (value < requirement->min || value > requirement->max)
        task_fail(pack->task, TILE_EARG, "%s", requirement->message);
}

static void check_requirements(struct pack *pack, const struct contract *contract)
{
    const uint64_t *slots = pack_slots(pack);
    for (int i = 0; i < contract->requirement_count; i++) {
        const struct spec_requirement *requirement = &contract->requirements[i];
        if (requirement->list_slot < 0) {
            require_slot(pack, requirement, (int64_t)slots[requirement->slot]);
            continue;
        }
        size_t start = slots[requirement->list_slot] / sizeof *slots, end = pack->tables.count;
        for (size_t list = pack->lists.count; pack->lists.items[--list] != (uint64_t)requirement->list_slot;)
            end = slots[pack->lists.items[list]] / sizeof *slots;
        size_t step = (end - start) / slots[requirement->list_slot + 1];
        for (size_t word = start + requirement->slot; word < end; word += step)
            require_slot(pack, requirement, (int64_t)pack->tables.items[word]);
    }
}

static tile_grid default_grid(struct pack *pack, const struct contract *contract)
{
    uint64_t results[HOST_EXPR_MAX_RESULTS];
    if (!contract->grid)
        return tile_blocks(1, 1, 1);
    struct host_inputs inputs = pack_inputs(pack);
    const char *refusal = host_expr_run(contract->grid, &inputs, &pack->task->arena, results);
    if (refusal)
        task_fail(pack->task, TILE_EARG, "%s", refusal);
    return tile_blocks((int64_t)results[0], (int64_t)results[1], (int64_t)results[2]);
}

static void add_externs(struct pack *pack, const struct contract *contract)
{
    for (int i = 0; i < contract->extern_count; i++) {
        const struct extern_binding *binding = map_get(&pack->kernel->module->bindings, contract->externs[i]);
        tile_callback function = binding ? binding->function : NULL;
        if (!function)
            task_fail(pack->task, TILE_EARG,
                      "the extern def '%s' is not bound: give it a function with tile_module_bind",
                      contract->externs[i]);
        words_add(&pack->slots, (uintptr_t)function);
    }
}

static void notify_writes(const struct pack *pack, const struct contract *contract, tile_write_observer observer)
{
    for (const struct array_span *span = pack_spans(pack); observer.notice && span < pack_spans_end(pack); span++)
        if (contract->written_slots[span->slot - HEADER_WORDS])
            observer.notice(observer.context, span->arg);
}

static void notify_repeat_writes(const struct repeat_lookup *lookup, const struct contract *contract,
                                 tile_write_observer observer)
{
    for (size_t i = 0; i < lookup->array_count; i++)
        if (contract->written_slots[lookup->slots[i] - HEADER_WORDS])
            observer.notice(observer.context, lookup->arrays[i]);
}

/* The extents of the largest piece of the header's grid. */
static void choose_piece(const tile_device *device, const struct launch_plan *plan, const int32_t grid[3],
                         int64_t piece[3])
{
    int64_t room = plan->cluster > 1 ? MAX_PIECE_BLOCKS / plan->cluster : MAX_PIECE_BLOCKS;
    if (plan->workspace_bytes && plan->schedule == SCHEDULE_GRID && device->target.kind != TARGET_CPU)
        room = MIN(room, MAX_PIECE_WORKSPACE / plan->workspace_bytes + 1);
    int64_t blocks = 1;
    for (int axis = 0; axis < 3; axis++) {
        piece[axis] = axis ? MIN(grid[axis], MAX_OUTER_BLOCKS) : grid[axis];
        if (blocks * piece[axis] > room)
            piece[axis] = room / blocks;
        blocks *= piece[axis];
    }
}

__attribute__((noinline)) static tile_status launch_in_pieces(const tile_device *device, const struct cached_code *code,
                                                              struct launch *launch, tile_error *err)
{
    struct launch_header *header = launch->header;
    int64_t piece[3];
    choose_piece(device, &code->code.plan, header->grid, piece);
    for (;;) {
        for (int axis = 0; axis < 3; axis++)
            header->count[axis] = (int32_t)MIN(piece[axis], header->grid[axis] - header->first[axis]);
        TRY(device->backend->ops->launch(device->backend, code->program, launch, err));
        launch->dependent = false;
        int axis = 0;
        for (; axis < 3 && header->first[axis] + header->count[axis] == header->grid[axis]; axis++)
            header->first[axis] = 0;
        if (axis == 3)
            return TILE_OK;
        header->first[axis] += header->count[axis];
    }
}

HOT_INLINE tile_status launch_grid(const struct cached_code *code, struct launch *launch, tile_error *err)
{
    const tile_device *device = code->device;
    struct launch_header *header = launch->header;
    const int32_t *grid = header->grid;
    if ((grid[1] | grid[2]) > MAX_OUTER_BLOCKS ||
        (int64_t)grid[0] * grid[1] * grid[2] > MAX_PIECE_BLOCKS / MAX_CLUSTER || code->code.plan.workspace_bytes)
        return launch_in_pieces(device, code, launch, err);
    memcpy(header->count, grid, sizeof header->count);
    return device->backend->ops->launch(device->backend, code->program, launch, err);
}

static void point_at_tables(struct pack *pack, uint64_t address)
{
    for (size_t i = 0; i < pack->lists.count; i++)
        pack_slots(pack)[pack->lists.items[i]] += address;
}

/* Asking the driver slows every launch, so the first pieces of code are pinned unasked. */
static void pin_if_captured(struct cached_code *code, void *stream)
{
    tile_device *device = code->device;
    if (device->pinned_count >= FREE_PINS && !device->memory->capturing(device->backend, stream))
        return;
    device->pinned_count += !atomic_exchange(&code->pinned, true);
}

/* For a device that queues launches. */
HOT_INLINE void attach(struct cached_code *code, struct launch *launch)
{
    if (launch->stream && !atomic_load_explicit(&code->pinned, memory_order_relaxed))
        pin_if_captured(code, launch->stream);
    if (code->report_buffer) {
        if (!atomic_load_explicit(&code->watched, memory_order_relaxed))
            reports_watch(code);
        launch->reports = code->report_buffer;
        launch->report_bytes = reports_size(&code->reports);
    }
}

/* Puts them after the tables, so that one upload takes both. Returns where they start, in bytes. */
static uint64_t add_item_maps(struct pack *pack, const struct cached_code *code, const struct launch *launch)
{
    enum { MAP_WORDS = TENSOR_MAP_BYTES / sizeof(uint64_t) };
    const struct launch_plan *plan = &code->code.plan;
    const tile_device *device = code->device;
    size_t start = roundup(pack->tables.count, MAP_WORDS);
    for (const struct tensor_map_recipe *map = plan->tensor_maps; map < plan->tensor_maps + plan->tensor_map_count;
         map++) {
        if (!map->item_words)
            continue;
        size_t count = launch_list_length(launch->header, map), padding = -pack->tables.count % MAP_WORDS;
        memset(words_extend(&pack->tables, padding), 0, padding * sizeof(uint64_t));
        uint64_t *maps = words_extend(&pack->tables, count * MAP_WORDS);
        const uint64_t *table = pack->tables.items + pack_slots(pack)[map->address.slot] / sizeof(uint64_t);
        task_check(pack->task, device->memory->map_items(device->backend, map, table, count, maps, launch->stream,
                                                         pack->task->err));
    }
    return start * sizeof(uint64_t);
}

HOT_INLINE void queue(struct pack *pack, struct cached_code *code, struct launch *launch)
{
    struct task *task = pack->task;
    const tile_device *device = code->device;
    uint64_t tables = 0;
    attach(code, launch);
    if (pack->tables.count) {
        uint64_t maps = add_item_maps(pack, code, launch);
        task_check(task, device->memory->upload(device->backend, pack->tables.items, pack->tables.count, launch->stream,
                                                &tables, task->err));
        point_at_tables(pack, tables);
        launch->item_maps = tables + maps;
        launch->dependent = false; /* the kernel before it is now the upload */
    }
    tile_status status = launch_grid(code, launch, task->err);
    if (tables)
        device->memory->discard(device->backend, tables, launch->stream);
    task_check(task, status);
}

static void run_now(struct pack *pack, const struct cached_code *code, struct launch *launch, bool quietly)
{
    struct task *task = pack->task;
    struct report_header failures, *reports = &failures;
    if (code->reports.prints)
        task_defer(task, free, reports = reports_allocate(task, &code->reports));
    else if (code->reports.count)
        failures = (struct report_header){ 0 };
    launch->header->reports = (uintptr_t)reports;
    point_at_tables(pack, (uintptr_t)pack->tables.items);
    task_check(task, launch_grid(code, launch, task->err));
    if (code->reports.count)
        reports_deliver(task, code, reports, quietly);
}

/* The launch has no header if the grid is empty. */
HOT_INLINE tile_status set_up(const struct launch_call *call, uint64_t *words, size_t count, struct launch *launch,
                              tile_error *err)
{
    const tile_grid *grid = &call->grid;
    if (((uint64_t)grid->x | (uint64_t)grid->y | (uint64_t)grid->z) > INT32_MAX)
        return FAIL(err, TILE_EARG,
                    "the grid of '%s' is (%" PRId64 ", %" PRId64 ", %" PRId64 "), but each extent must be from 0 to %d",
                    call->request.kernel->info.name, grid->x, grid->y, grid->z, INT32_MAX);
    struct launch_header *header = (struct launch_header *)words;
    *header = (struct launch_header){ .grid = { (int32_t)grid->x, (int32_t)grid->y, (int32_t)grid->z } };
    *launch = (struct launch){ .header = grid->x && grid->y && grid->z ? header : NULL,
                               .bytes = count * sizeof *words,
                               .stream = call->options.stream,
                               .dependent = call->options.dependent };
    return TILE_OK;
}

/* A launch on the slow path. */
struct preparation {
    struct launch_call *call;
    struct pack *pack;
    const struct instance *instance;
};

/* All that may refuse the launch, once the arguments are packed. */
HOT_INLINE void prepare(struct preparation *preparation)
{
    struct pack *pack = preparation->pack;
    const struct instance *instance = pack_instance(pack);
    if (pack->needs_default_grid && !grid_equal(default_grid(pack, &instance->contract), pack->grid))
        instance = pack_untuned(pack);
    const struct contract *contract = &instance->contract;
    check_requirements(pack, contract);
    add_externs(pack, contract);
    preparation->instance = instance;
    preparation->call->grid = pack->grid;
    if (grid_is_default(pack->grid))
        preparation->call->grid = default_grid(pack, contract);
    else if (contract->grid && contract->grid->refusals.count)
        default_grid(pack, contract); /* for its asserts */
}

static void prepare_defaults(struct task *task, void *context)
{
    struct preparation *preparation = context;
    (void)task;
    pack_with(preparation->pack, NULL);
    prepare(preparation);
}

/* Returns whether the next launch like it may do the same. */
__attribute__((noinline)) static bool prepare_tuned(struct preparation *preparation)
{
    struct pack *pack = preparation->pack;
    const tile_instance *request = &preparation->call->request;
    pack_bind(pack, request->args, request->nargs);
    struct selection selection = select_for_launch(pack, preparation->call->options.stream);
    if (selection.is_unvalidated && task_try(pack->task, prepare_defaults, preparation) == TILE_OK)
        return false;
    if (selection.is_unvalidated)
        pack_bind(pack, request->args, request->nargs);
    pack_with(pack, selection.config);
    prepare(preparation);
    return selection.is_cacheable;
}

HOT_INLINE void start(const struct preparation *preparation, bool quietly)
{
    struct pack *pack = preparation->pack;
    const struct instance *instance = preparation->instance;
    struct launch launch;
    task_check(pack->task, set_up(preparation->call, pack->slots.items, pack->slots.count, &launch, pack->task->err));
    if (!launch.header)
        return;
    notify_writes(pack, &instance->contract, preparation->call->options.writes);
    if (instance->code->device->memory)
        queue(pack, instance->code, &launch);
    else
        run_now(pack, instance->code, &launch, quietly);
}

static void launch_slow_path(struct task *task, void *context)
{
    struct launch_call *call = context;
    struct pack pack;
    struct preparation preparation = { .call = call, .pack = &pack };
    bool is_cacheable = true;
    pack_start(&pack, task, call->request.kernel);
    pack.grid = call->grid;
    if (pack.configs) {
        is_cacheable = prepare_tuned(&preparation);
    } else {
        pack_arguments(&pack, call->request.args, call->request.nargs);
        prepare(&preparation);
    }
    const struct instance *instance = preparation.instance;
    call->has_instance = true;
    call->hit = !pack.missed;
    /* The rest is more than launch_repeat can do. */
    if (is_cacheable && !instance->contract.extern_count &&
        (instance->code->device->memory || !instance->code->reports.count))
        repeat_cache_insert(&call->lookup, &pack, instance, call->grid);
    start(&preparation, false);
}

struct untuned_call {
    struct launch_call call;
    bool quietly;
};

static void launch_untuned_task(struct task *task, void *context)
{
    struct untuned_call *untuned = context;
    struct launch_call *call = &untuned->call;
    struct preparation preparation = { .call = call, .pack = pack_new(task, call->request.kernel) };
    preparation.pack->grid = call->grid;
    pack_bind(preparation.pack, call->request.args, call->request.nargs);
    prepare_defaults(task, &preparation);
    start(&preparation, untuned->quietly);
    const struct cached_code *code = preparation.instance->code;
    if (!untuned->quietly || !code->device->memory)
        return;
    task_check(task, code->device->memory->synchronize(code->device->backend, call->options.stream, false, task->err));
    if (code->report_buffer)
        reports_deliver(task, code, code->report_buffer, true);
}

tile_status launch_untuned(const tile_instance *request, tile_grid grid, const tile_launch_opts *options,
                           tile_error *err)
{
    struct untuned_call untuned = { .call = { .request = *request, .grid = grid, .options = *options } };
    return task_run(launch_untuned_task, &untuned, err);
}

tile_status launch_quietly(const tile_instance *request, tile_grid grid, void *stream)
{
    struct untuned_call untuned = { { .request = *request, .grid = grid, .options.stream = stream }, true };
    return task_run(launch_untuned_task, &untuned, NULL);
}

HOT_INLINE tile_status launch_repeat(const struct launch_call *call, const struct instance *instance,
                                     struct repeat_slots *slots, tile_error *err)
{
    struct cached_code *code = instance->code;
    struct launch launch;
    TRY(set_up(call, slots->words, slots->count, &launch, err));
    if (!launch.header)
        return TILE_OK;
    if (call->options.writes.notice)
        notify_repeat_writes(&call->lookup, &instance->contract, call->options.writes);
    if (code->device->memory)
        attach(code, &launch);
    return launch_grid(code, &launch, err);
}

tile_status tile_launch(tile_kernel *kernel, tile_grid grid, const tile_arg *args, size_t nargs,
                        const tile_launch_opts *opts, tile_error *err)
{
    if (!kernel)
        return FAIL(err, TILE_EARG, "the kernel is NULL");
    tile_device *device = kernel->module->device;
    if (!device->backend)
        return device_require_real(device, err);
    if (kernel->info.is_host)
        return host_launch(&(tile_instance){ kernel, args, nargs }, grid, opts, err);
    struct launch_call call; /* too large to zero */
    call.request = (tile_instance){ kernel, args, nargs };
    call.grid = grid;
    if (!opts || opts->size == sizeof *opts)
        call.options = opts ? *opts : (tile_launch_opts){ 0 };
    else
        TRY(abi_struct_read(&call.options, sizeof call.options, opts, err));

    if (atomic_load_explicit(&device->failure_poll.count, memory_order_relaxed))
        TRY(reports_check(device, call.options.stream, "\nThat was in an earlier launch; this one was not queued.",
                          err));

    struct repeat_slots slots;
    rcu_counter *count = rcu_read_lock(&device->rcu);
    const struct instance *repeated = repeat_cache_find(&call.lookup, &call.request, &slots, &call.grid);
    call.hit = call.has_instance = repeated;
    tile_status status =
        repeated ? launch_repeat(&call, repeated, &slots, err) : task_run(launch_slow_path, &call, err);
    rcu_read_unlock(count, call.hit);
    if (status == TILE_ENOMEM && !call.has_instance && generations_evict(device))
        return tile_launch(kernel, grid, args, nargs, opts, err);
    return status;
}

struct compile_call {
    tile_instance request;
    tile_compile_info info;
};

static void compile_only(struct pack *pack, void *context)
{
    struct compile_call *call = context;
    const struct contract *contract = &pack_instance(pack)->contract;
    if (!pack->abstract)
        check_requirements(pack, contract);
    call->info.grid = pack->abstract ? tile_default_grid() : default_grid(pack, contract);
    notify_writes(pack, contract, call->info.writes);
    for (size_t i = 0; call->info.access && i < pack->nargs; i++) {
        call->info.access[i] = 0;
        for (int parameter = 0; parameter < pack->kernel->info.parameter_count; parameter++)
            call->info.access[i] |= pack->given[parameter] == &pack->args[i] ? contract->access[parameter] : 0;
    }
}

static void compile_and_note_grid(struct pack *pack, void *context)
{
    const struct compile_call *call = context;
    compile_only(pack, context);
    if (!pack->config)
        return;
    pack_bind(pack, pack->args, pack->nargs);
    select_note_grid(pack, call->info.grid);
}

tile_status compile_for_access(const tile_instance *request, unsigned char *access, tile_error *err)
{
    if (request->kernel && request->kernel->info.is_host)
        return host_compile(request, &(tile_compile_info){ .access = access }, err);
    return pack_typical(request, compile_only, &(struct compile_call){ .info.access = access }, err);
}

static void compile_untuned_task(struct task *task, void *context)
{
    struct compile_call *call = context;
    struct pack *pack = pack_new(task, call->request.kernel);
    pack_bind(pack, call->request.args, call->request.nargs);
    pack_with(pack, NULL);
    compile_only(pack, call);
}

tile_status compile_untuned(const tile_instance *request, tile_compile_info *info, tile_error *err)
{
    struct compile_call call = { *request, *info };
    TRY(task_run(compile_untuned_task, &call, err));
    *info = call.info;
    return TILE_OK;
}

tile_status tile_compile(tile_kernel *kernel, const tile_arg *args, size_t nargs, tile_compile_info *info,
                         tile_error *err)
{
    struct compile_call call = { .request = { kernel, args, nargs } };
    TRY(abi_struct_read(&call.info, sizeof call.info, info, err));
    TRY(kernel && kernel->info.is_host ? host_compile(&call.request, &call.info, err)
                                       : pack_typical(&call.request, compile_and_note_grid, &call, err));
    abi_struct_write(info, &call.info, sizeof call.info);
    return TILE_OK;
}
