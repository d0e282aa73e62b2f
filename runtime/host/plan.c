#include "runtime/host/plan.h"

#include "runtime/host/plan_cache.h"
#include "runtime/host/reshape.h"

#include <inttypes.h>
#include <stdio.h>

enum { MAX_STORAGES = (1 << (64 - OFFSET_BITS)) - 1 };
#define MAX_REACH (UINT64_C(1) << (OFFSET_BITS - 1))

/* A level of recursion. */
struct frame {
    const struct step *call;
    uint64_t *saved; /* the registers from its subroutine's first */
};

struct planner {
    struct host_inputs inputs; /* first, since it stands for the planner */
    struct plan *plan;
    bool has_returned;
    int depth;
    struct frame *frames;
};

static PRINTF_LIKE(4, 5) _Noreturn void refuse(const struct plan *plan, const struct action *action, tile_status status,
                                               const char *format, ...)
{
    struct text text = { .arena = &plan->task->arena };
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    task_fail(plan->task, status, "%s: error: %s", action->place, text_string(&text));
}

static const char *format_shape(const struct plan *plan, const uint64_t *extents, size_t rank)
{
    struct text text = { .arena = &plan->task->arena };
    for (size_t axis = 0; axis < rank; axis++)
        text_printf(&text, "%s%" PRId64, axis ? ", " : "", (int64_t)extents[axis]);
    return arena_printf(text.arena, "(%s%s)", text_string(&text), rank == 1 ? "," : "");
}

void plan_reserve_storages(struct plan *plan, size_t count)
{
    if (count <= plan->storage_room)
        return;
    if (count > MAX_STORAGES)
        task_fail(plan->task, TILE_EARG, "a call of '%s' may have at most %d arrays", plan->function->name,
                  MAX_STORAGES);
    plan->storage_room = MIN(2 * count, MAX_STORAGES);
    struct storage *more = ARENA_ARRAY(&plan->task->arena, struct storage, plan->storage_room);
    plan->storages = memcpy(more, plan->storages, plan->storage_count * sizeof *more);
}

/* Gives its address. */
static inline uint64_t add_storage(struct plan *plan, struct storage storage)
{
    if (plan->storage_count == plan->storage_room)
        plan_reserve_storages(plan, plan->storage_count + 1);
    plan->storages[plan->storage_count++] = storage;
    return plan->storage_count << OFFSET_BITS | MAX_REACH;
}

static inline void adopt_array(struct plan *plan, uint64_t *address, const tile_arg *array, const tile_arg *list)
{
    bool read_only = array_describe(array).read_only || (list && list->flags & TILE_ARG_READ_ONLY);
    *address =
        add_storage(plan, (struct storage){ (char *)(uintptr_t)*address, array, list, read_only, -1, 0, 0, 0, 0 });
}

static void adopt_arguments(struct plan *plan, struct pack *pack)
{
    for (const struct array_span *span = pack_spans(pack); span < pack_spans_end(pack); span++) {
        const tile_arg *arg = span->arg;
        uint64_t *slots = pack->slots.items + span->slot;
        if (arg->kind != TILE_KIND_LIST && span->last - span->first >= MAX_REACH)
            task_fail(plan->task, TILE_EARG, "an array that '%s' is given spans 8 TiB or more", plan->function->name);
        if (arg->kind != TILE_KIND_LIST) {
            adopt_array(plan, slots, arg, NULL);
            continue;
        }
        uint64_t *row = pack->tables.items + slots[0] / sizeof *row;
        for (size_t i = 0; i < arg->as.sequence.count; i++, row += 1 + 2 * array_describe(arg->as.sequence.items).rank)
            adopt_array(plan, row, &arg->as.sequence.items[i], arg);
    }
    plan->argument_count = plan->storage_count;
}

static inline void count_command(struct plan *plan, const struct action *action)
{
    if (++plan->command_count > MAX_COMMANDS)
        refuse(
            plan, action, TILE_EARG,
            "a call of '%s' may launch, allocate, print and recurse %d times in all; look for a loop that does not end",
            plan->function->name, MAX_COMMANDS);
}

/* Starts a command, and gives its words. */
static inline uint64_t *add_command(struct plan *plan, const struct action *action, size_t count)
{
    count_command(plan, action);
    uint64_t *words = words_extend(&plan->commands, 2 + count);
    words[0] = (uintptr_t)action;
    words[1] = count;
    return words + 2;
}

static inline uint64_t *gather(uint64_t *words, const struct plan *plan, const struct step *step,
                               const uint64_t *registers)
{
    const uint32_t *list = plan->program->expr->lists + step->operands[1];
    for (uint32_t i = 0, count = step->operands[2]; i < count; i++)
        words[i] = registers[list[i]];
    return words;
}

static uint64_t allocate(struct plan *plan, const struct action *action, const uint64_t *operands, size_t rank)
{
    uint64_t bytes = operands[0], reach = bytes, signs = 0;
    bool overflows = false;
    for (size_t axis = 1; axis <= rank; axis++) {
        signs |= operands[axis];
        bytes *= operands[axis];
        overflows |= __builtin_mul_overflow(reach, operands[axis] ? operands[axis] : 1, &reach);
    }
    if ((int64_t)signs < 0)
        refuse(plan, action, TILE_EARG, "an array cannot have the shape %s", format_shape(plan, operands + 1, rank));
    if (overflows || reach >= MAX_REACH)
        refuse(plan, action, plan->is_drawn ? TILE_EARG : TILE_ENOMEM,
               "cannot allocate an array of shape %s: out of memory", format_shape(plan, operands + 1, rank));
    uint64_t *number = add_command(plan, action, 1);
    struct storage storage = { .owner = -1, .first = plan->command_count, .last = plan->command_count, .bytes = bytes };
    return *number = add_storage(plan, storage);
}

static void reshape(const struct plan *plan, const struct action *action, uint64_t *operands, int count,
                    uint64_t *results)
{
    int rank = action->number, new_rank = count - 1 - 2 * rank;
    struct axes from = { rank, (int64_t *)operands + 1, (int64_t *)operands + 1 + rank };
    struct axes to = { new_rank, (int64_t *)results + 1, (int64_t *)results + 1 + new_rank };
    const uint64_t *wanted = operands + 1 + 2 * rank;
    for (int axis = 0; axis < new_rank; axis++)
        to.extents[axis] = (int64_t)wanted[axis];
    if (!reshape_extents(from, to))
        refuse(plan, action, TILE_EARG, "cannot reshape an array of shape %s to %s",
               format_shape(plan, operands + 1, rank), format_shape(plan, wanted, new_rank));
    results[0] = reshape_strides(from, to, (int64_t)operands[0]);
}

static void read_list(const struct words *tables, size_t width, const uint64_t *operands, uint64_t *results)
{
    uint64_t start = operands[0] / sizeof *results + operands[2] * width;
    bool is_inside = operands[2] < operands[1] && start < tables->count && start + width <= tables->count;
    for (size_t i = 0; i < width; i++)
        results[i] = is_inside ? tables->items[start + i] : 0;
}

static inline int64_t in_elements(const struct plan *plan, const struct action *action, int64_t stride, int64_t size)
{
    if (!(size & (size - 1)) && !(stride & (size - 1)))
        return stride >> __builtin_ctzll(size);
    if (stride % size)
        refuse(plan, action, TILE_EARG, "a view's stride of %" PRId64 " bytes is not a whole number of its elements",
               stride);
    return stride / size;
}

static inline void settle_array(struct plan *plan, const struct action *action, const struct hole *hole,
                                uint64_t *words)
{
    int rank = (int)action->items[hole->item].as.array.rank;
    int64_t *extents = (int64_t *)words + 1, *strides = extents + rank, dense = 1;
    bool is_empty = !hole->size;
    for (int axis = rank - 1; axis >= 0; axis--) {
        is_empty |= !extents[axis];
        /* An axis that None added would hide that the array is contiguous. */
        bool is_idle = !hole->size || (extents[axis] == 1 && !strides[axis]);
        strides[axis] = is_idle ? dense : in_elements(plan, action, strides[axis], hole->size);
        dense = (int64_t)((uint64_t)strides[axis] * (uint64_t)extents[axis]);
    }
    uint64_t number = words[0] >> OFFSET_BITS;
    if (number - 1 >= plan->storage_count) {
        if (!is_empty)
            refuse(plan, action, TILE_EARG, "an index is outside its axis, so this view has no element");
        words[0] = 0;
        return;
    }
    if (is_empty)
        words[0] = number << OFFSET_BITS | MAX_REACH;
    plan->storages[number - 1].last = plan->command_count;
}

static void settle_list(const struct planner *planner, const struct action *action, uint64_t *words)
{
    const struct plan *plan = planner->plan;
    const struct words *tables = planner->inputs.tables;
    uint64_t row = words[0] / sizeof *words, number = row < tables->count ? tables->items[row] >> OFFSET_BITS : 0;
    if (number - 1 >= plan->argument_count || !plan->storages[number - 1].list)
        refuse(plan, action, TILE_EIO, "the bundle is damaged: this is no list");
    words[0] = number << OFFSET_BITS;
}

static void hand_over(struct planner *planner, const struct action *action, const uint64_t *registers)
{
    struct plan *plan = planner->plan;
    uint64_t *words = gather(add_command(plan, action, action->step->operands[2]), plan, action->step, registers);
    for (const struct hole *hole = action->holes; hole < action->holes + action->hole_count; hole++) {
        if (hole->kind == HOLE_ARRAY)
            settle_array(plan, action, hole, words + hole->start);
        else if (hole->kind == HOLE_LIST)
            settle_list(planner, action, words + hole->start);
    }
}

static _Noreturn void fail_assert(struct plan *plan, const struct action *action, const uint64_t *registers)
{
    size_t count = action->step->operands[2];
    struct text text = { .arena = &plan->task->arena };
    report_format_message(&text, action->text,
                          gather(words_reserve(&plan->commands, count), plan, action->step, registers), count);
    refuse(plan, action, TILE_EASSERT, "%s", text_string(&text));
}

static const struct step *recurse(struct planner *planner, const struct action *action, uint64_t *registers)
{
    struct plan *plan = planner->plan;
    const struct step *enter = plan->program->actions[action->number].step;
    size_t total = plan->program->expr->register_count, count = action->step->operands[2];
    if (planner->depth == MAX_RECURSION)
        refuse(plan, action, TILE_EARG,
               "host functions call each other more than %d deep; look for a recursion that does not end",
               MAX_RECURSION);
    count_command(plan, action);
    if (!planner->frames)
        planner->frames = ARENA_ARRAY(&plan->task->arena, struct frame, MAX_RECURSION);
    struct frame *frame = &planner->frames[planner->depth++];
    if (!frame->saved)
        frame->saved = ARENA_ARRAY(&plan->task->arena, uint64_t, total);
    frame->call = action->step;
    memcpy(frame->saved + enter->target, registers + enter->target, (total - enter->target) * sizeof *registers);
    memcpy(registers + enter->target, gather(words_reserve(&plan->commands, count), plan, action->step, registers),
           count * sizeof *registers);
    return enter + 1;
}

/* The outermost level was entered from the code before it, and goes on with the code after. */
static const struct step *leave(struct planner *planner, const struct action *action, uint64_t *registers)
{
    struct plan *plan = planner->plan;
    const struct action *actions = plan->program->actions;
    const struct step *step = action->step;
    size_t total = plan->program->expr->register_count, count = step->operands[2];
    const uint64_t *results = gather(words_reserve(&plan->commands, count), plan, step, registers);
    const struct frame *frame = planner->depth ? &planner->frames[planner->depth - 1] : NULL;
    if (frame && actions[frame->call->operands[0]].number == action->number) {
        size_t first = actions[action->number].step->target;
        memcpy(registers + first, frame->saved + first, (total - first) * sizeof *registers);
        step = frame->call;
        planner->depth--;
    }
    memcpy(registers + step->target, results, MIN(count, total - step->target) * sizeof *registers);
    return step + 1;
}

static const struct step *act(const struct host_inputs *inputs, const struct step *step, uint64_t *registers)
{
    struct planner *planner = (struct planner *)inputs;
    struct plan *plan = planner->plan;
    const struct host_expr *expr = plan->program->expr;
    const struct action *action = &plan->program->actions[step->operands[0]];
    uint64_t operands[1 + 3 * MAX_RANK], *results = registers + step->target;
    switch (action->kind) {
    case ACTION_ALLOCATE:
        *results = allocate(plan, action, gather(operands, plan, step, registers), step->operands[2] - 1);
        break;
    case ACTION_RESHAPE:
        reshape(plan, action, gather(operands, plan, step, registers), (int)step->operands[2], results);
        break;
    case ACTION_READ_LIST:
        read_list(inputs->tables, 1 + 2 * action->number, gather(operands, plan, step, registers), results);
        break;
    case ACTION_LAUNCH:
    case ACTION_PRINT:
        hand_over(planner, action, registers);
        break;
    case ACTION_FAIL:
        fail_assert(plan, action, registers);
    case ACTION_RETURN:
        plan->outcome = plan->commands.count;
        hand_over(planner, action, registers);
        planner->has_returned = true;
        return expr->steps + expr->step_count;
    case ACTION_ENTER:
        gather(results, plan, step, registers);
        break;
    case ACTION_RECURSE:
        return recurse(planner, action, registers);
    case ACTION_LEAVE:
        return leave(planner, action, registers);
    }
    return step + 1;
}

void plan_start(struct plan *plan, struct task *task, tile_kernel *function)
{
    plan->task = task;
    plan->function = function;
    plan->program = NULL;
    plan->is_drawn = false;
    plan->commands = (struct words){ plan->inline_commands, 0, COUNT_OF(plan->inline_commands), &task->arena };
    plan->storages = plan->inline_storages;
    plan->storage_room = COUNT_OF(plan->inline_storages);
}

static void note_given(struct plan *plan, const struct pack *pack)
{
    const struct action *action = plan_command(plan, plan->outcome).action;
    plan->given = ARENA_ARRAY(&plan->task->arena, const tile_arg *, action->count);
    for (int i = 0; i < action->count; i++)
        plan->given[i] = action->parameters[i] >= 0 ? pack->given[action->parameters[i]] : NULL;
}

static void run_program(struct plan *plan, struct pack *pack)
{
    /* The key has served, so its room is free for a large program's registers. */
    uint64_t few[HOST_EXPR_FEW_REGISTERS];
    const struct host_expr *expr = plan->program->expr;
    int count = expr->register_count;
    uint64_t *registers = count <= HOST_EXPR_FEW_REGISTERS ? few : words_reserve(&pack->key, count);
    struct planner planner = { .inputs = pack_inputs(pack), .plan = plan };
    planner.inputs.act = act;
    if (!host_expr_perform(expr, &planner.inputs, registers))
        task_fail(plan->task, TILE_EARG, "a call of '%s' may take 16 million steps; look for a loop that does not end",
                  plan->function->name);
    if (!planner.has_returned)
        task_fail(plan->task, TILE_EIO, "the bundle is damaged: '%s' does not return", plan->function->name);
}

void plan_make(struct plan *plan, struct pack *pack, bool keeps)
{
    struct arena *arena = &plan->task->arena;
    const struct host_program *program = pack_program(pack);
    if (program != plan->program) {
        bool is_small = program->most_items <= (int)COUNT_OF(plan->inline_items);
        plan->items = is_small ? plan->inline_items : ARENA_ARRAY(arena, tile_arg, program->most_items);
    }
    plan->program = program;
    plan->commands.count = plan->command_count = plan->storage_count = 0;
    plan->given = NULL;
    adopt_arguments(plan, pack);
    struct plan_lookup lookup;
    if (!plan_cache_find(&lookup, pack, plan)) {
        run_program(plan, pack);
        plan_cache_insert(&lookup, pack, plan);
    }
    if (keeps)
        note_given(plan, pack);
}

/* Gives the words that follow. */
static const uint64_t *fill_scalar(unsigned char *bytes, size_t offset, tile_dtype dtype, const uint64_t *words)
{
    const tile_struct *layout = tile_dtype_struct(dtype);
    for (size_t i = 0; layout && i < layout->nfields; i++)
        words = fill_scalar(bytes, offset + layout->fields[i].offset, layout->fields[i].dtype, words);
    size_t end = layout ? 0 : offset + tile_dtype_size(dtype),
           part = layout ? 0 : dtype_size(dtype_element(dtype)->dtype);
    for (; offset < end; offset += part, words++)
        if (end <= sizeof((tile_arg){ 0 }.as.scalar.bytes)) /* the launch refuses any larger */
            memcpy(bytes + offset, words, part);
    return words;
}

tile_arg *plan_fill(struct plan *plan, struct command command)
{
    const struct action *action = command.action;
    tile_arg *items = memcpy(plan->items, action->items, action->item_count * sizeof *items);
    for (const struct hole *hole = action->holes; hole < action->holes + action->hole_count; hole++) {
        tile_arg *arg = &items[hole->item];
        const uint64_t *words = command.words + (hole->kind == HOLE_TUPLE ? 0 : hole->start);
        if (hole->kind == HOLE_ARRAY) {
            const struct storage *storage = plan_storage(plan, words[0]);
            arg->flags = storage && storage->read_only ? TILE_ARG_READ_ONLY : 0;
            arg->as.array.data = storage ? (void *)((uintptr_t)storage->data + plan_offset(words[0])) : NULL;
            arg->as.array.shape = (const int64_t *)words + 1;
            arg->as.array.strides = arg->as.array.shape + arg->as.array.rank;
        } else if (hole->kind == HOLE_NUMBER) {
            arg->as.integer = (int64_t)words[0];
        } else if (hole->kind == HOLE_TUPLE) {
            arg->as.sequence.items = items + hole->start;
        } else if (hole->kind == HOLE_LIST) {
            *arg = tile_named(arg->name, *plan_storage(plan, words[0])->list);
        } else if (arg->kind == TILE_KIND_COMPLEX) {
            memcpy(arg->as.parts, words, sizeof arg->as.parts);
        } else {
            fill_scalar(arg->as.scalar.bytes, 0, arg->as.scalar.dtype, words);
        }
    }
    return items;
}

tile_instance plan_request(struct plan *plan, struct command command)
{
    const struct action *action = command.action;
    if (!action->kernel)
        refuse(plan, action, TILE_EARG,
               "the bundle has no instance of '%s', which these arguments need; add what TILE_RECORD writes for this "
               "call to --instances",
               action->text);
    return (tile_instance){ action->kernel, plan_fill(plan, command), action->count };
}

void plan_pretend(struct plan *plan)
{
    for (size_t i = plan->argument_count; i < plan->storage_count; i++)
        plan->storages[i].data = (char *)(UINT64_C(1) << 63 | i << (OFFSET_BITS - 1));
}

void plan_blame(const struct plan *plan, struct command command, tile_status status)
{
    struct task *task = plan->task;
    if (!task->err || status == TILE_EINTERRUPT)
        task_abandon(task, status);
    size_t length = strlen(task->err->message);
    snprintf(task->err->message + length, sizeof task->err->message - length,
             "\n%s: note: in this launch of '%s', by '%s'", command.action->place, command.action->text,
             plan->function->name);
    task_abandon(task, status);
}

static void relay_write(void *context, const tile_arg *array)
{
    const struct write_relay *relay = context;
    const struct action *action = relay->command.action;
    for (const struct hole *hole = action->holes; hole < action->holes + action->hole_count; hole++) {
        if (array != &relay->plan->items[hole->item] || hole->kind < HOLE_ARRAY)
            continue;
        const struct storage *storage = plan_storage(relay->plan, relay->command.words[hole->start]);
        if (storage && storage->array)
            relay->observer.notice(relay->observer.context, storage->list ? storage->list : storage->array);
    }
}

tile_write_observer plan_relay_writes(struct write_relay *relay)
{
    return (tile_write_observer){ relay->observer.notice ? relay_write : NULL, relay };
}
