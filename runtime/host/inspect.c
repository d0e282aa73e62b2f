/* Compiling, or showing, what a call of a host function would launch. */
#include "runtime/host/call.h"
#include "runtime/host/plan.h"
#include "runtime/host/sample.h"
#include "runtime/module/value.h"
#include "runtime/stack.h"

struct inspection {
    const tile_instance *request;
    void (*work)(struct inspection *inspection, struct plan *plan);
    int64_t number; /* for what abstract arguments leave open */
    struct sample sample;
    tile_compile_info *info;
    tile_format format;
    tile_buffer one, *output;
};

static void plan_and_work(struct task *task, void *context)
{
    struct inspection *inspection = context;
    struct pack *pack = pack_new(task, inspection->request->kernel);
    struct plan *plan = ARENA_NEW(&task->arena, struct plan);
    inspection->sample = sample_new(task, inspection->request, inspection->number);
    pack_arguments(pack, inspection->sample.args, inspection->sample.nargs);
    plan_start(plan, task, pack->kernel);
    plan_make(plan, pack, false);
    plan_pretend(plan);
    inspection->work(inspection, plan);
}

static tile_status inspect(struct inspection *inspection, tile_error *err)
{
    inspection->number = TYPICAL_EXTENT;
    tile_status status = stack_run_task(plan_and_work, inspection, err);
    inspection->number = SMALL_EXTENT;
    if (status != TILE_OK && status != TILE_EINTERRUPT && inspection->sample.number_count)
        status = stack_run_task(plan_and_work, inspection, err);
    tile_buffer_free(&inspection->one);
    return status;
}

/* The caller's own argument, where `wanted` is the sample's copy of one of the `count` at `copies`; or NULL. */
static const tile_arg *find_original(const tile_arg *originals, const tile_arg *copies, size_t count,
                                     const tile_arg *wanted)
{
    for (size_t i = 0; i < count; i++) {
        bool is_sequence = copies[i].kind == TILE_KIND_TUPLE || copies[i].kind == TILE_KIND_LIST;
        const tile_arg *found = &copies[i] == wanted ? &originals[i]
                                : is_sequence
                                    ? find_original(originals[i].as.sequence.items, copies[i].as.sequence.items,
                                                    copies[i].as.sequence.count, wanted)
                                    : NULL;
        if (found)
            return found;
    }
    return NULL;
}

static void pass_on_write(void *context, const tile_arg *array)
{
    const struct inspection *inspection = context;
    const tile_instance *request = inspection->request;
    tile_write_observer observer = inspection->info->writes;
    observer.notice(observer.context, find_original(request->args, inspection->sample.args, request->nargs, array));
}

/* Of the launch's arguments, the one that holds an item. */
static int top_item(const struct action *action, int item)
{
    for (const struct hole *hole = action->holes; hole < action->holes + action->hole_count; hole++)
        if (hole->kind == HOLE_TUPLE && (size_t)(item - hole->start) < action->items[hole->item].as.sequence.count)
            return top_item(action, hole->item);
    return item;
}

static void note_access(const struct inspection *inspection, const struct plan *plan, struct command command,
                        const unsigned char *access)
{
    const struct action *action = command.action;
    const tile_instance *request = inspection->request;
    for (const struct hole *hole = action->holes; hole < action->holes + action->hole_count; hole++) {
        const struct storage *storage =
            hole->kind >= HOLE_ARRAY ? plan_storage(plan, command.words[hole->start]) : NULL;
        for (size_t i = 0; storage && storage->array && i < request->nargs; i++)
            if (find_original(&request->args[i], &inspection->sample.args[i], 1, storage->array))
                inspection->info->access[i] |= access[top_item(action, hole->item)];
    }
}

static void compile_launches(struct inspection *inspection, struct plan *plan)
{
    tile_compile_info *wanted = inspection->info;
    struct write_relay relay = { .plan = plan,
                                 .observer = { wanted->writes.notice ? pass_on_write : NULL, inspection } };
    unsigned char *access = arena_alloc(&plan->task->arena, plan->program->most_items, 1);
    if (wanted->access)
        memset(wanted->access, 0, inspection->request->nargs);
    wanted->grid = tile_default_grid();
    PLAN_FOR_EACH(plan, command) {
        if (command.action->kind != ACTION_LAUNCH)
            continue;
        tile_instance request = plan_request(plan, command);
        tile_compile_info info = { .size = sizeof info, .access = access, .writes = plan_relay_writes(&relay) };
        relay.command = command;
        tile_status status = tile_compile(request.kernel, request.args, request.nargs, &info, plan->task->err);
        if (status != TILE_OK)
            plan_blame(plan, command, status);
        if (wanted->access)
            note_access(inspection, plan, command, access);
    }
}

tile_status host_compile(const tile_instance *request, tile_compile_info *info, tile_error *err)
{
    return inspect(&(struct inspection){ .request = request, .work = compile_launches, .info = info }, err);
}

/* Each instance once. */
static void emit_launches(struct inspection *inspection, struct plan *plan)
{
    struct task *task = plan->task;
    struct text text = { .arena = &task->arena };
    struct map seen = { 0 };
    struct pack *pack = ARENA_NEW(&task->arena, struct pack);
    if (inspection->sample.number_count)
        text_printf(&text, "// What '%s' launches if every extent is %d.\n", plan->function->name,
                    (int)inspection->number);
    PLAN_FOR_EACH(plan, command) {
        if (command.action->kind != ACTION_LAUNCH)
            continue;
        tile_instance request = plan_request(plan, command);
        tile_buffer_free(&inspection->one);
        pack_start(pack, task, request.kernel);
        pack_arguments(pack, request.args, request.nargs);
        struct signature signature = pack_signature(pack);
        const char *line = format_instance(&task->arena, &request.kernel->info, &signature, pack->hints);
        if (map_get(&seen, line))
            continue;
        map_put(&task->arena, &seen, line, plan);
        tile_status status =
            tile_emit(request.kernel, request.args, request.nargs, inspection->format, &inspection->one, task->err);
        if (status != TILE_OK)
            plan_blame(plan, command, status);
        text_printf(&text, "%s// %s\n%s", seen.count > 1 ? "\n" : "", line, inspection->one.data);
    }
    task_output(task, text_string(&text), text.length, inspection->output);
}

tile_status host_emit(const tile_instance *request, tile_format format, tile_buffer *output, tile_error *err)
{
    return inspect(
        &(struct inspection){ .request = request, .work = emit_launches, .format = format, .output = output }, err);
}
