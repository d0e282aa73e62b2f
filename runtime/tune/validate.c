#include "runtime/tune/validate.h"

#include "runtime/bundle/bundle.h"
#include "runtime/interrupt.h"
#include "runtime/launch/launch.h"
#include "runtime/launch/pack.h"
#include "runtime/module/compile.h"
#include "runtime/stack.h"
#include "runtime/tune/influence.h"
#include "runtime/tune/results.h"
#include "runtime/tune/scratch_args.h"
#include "runtime/tune/snapshot.h"

struct validator {
    const tile_instance *request;
    const int *choices;
    tile_grid grid;
    void *stream;

    struct scratch_args scratch;
    tile_instance defaults, chosen; /* on the scratch arguments */
    unsigned char *access;          /* by either */
    bool is_unsafe, needs_host;     /* as in struct input_influence */
    bool defaults_ran, chosen_ran, agreed;
    enum validation outcome;
};

/* For a step whose failure is an outcome, unless it says nothing about the kernel. */
static bool succeeds(struct task *task, tile_status status)
{
    if (status == TILE_ENOMEM)
        arena_unwind(&task->arena, UNWIND_NO_MEMORY);
    if (status == TILE_EINTERRUPT)
        task_abandon(task, FAIL_INTERRUPTED(task->err));
    return status == TILE_OK;
}

static void set_up(struct task *task, struct validator *validator)
{
    tile_kernel *kernel = validator->request->kernel;
    tile_instance chosen = config_request(&task->arena, validator->request, validator->choices);
    validator->scratch =
        (struct scratch_args){ .task = task, .device = kernel->module->device, .stream = validator->stream };
    scratch_args_describe(&validator->scratch, chosen.args, chosen.nargs);
    validator->defaults = (tile_instance){ kernel, validator->scratch.args, validator->request->nargs };
    validator->chosen = (tile_instance){ kernel, validator->scratch.args, chosen.nargs };
    validator->access = arena_alloc(&task->arena, chosen.nargs, 1);
}

/* A bundle has no source from which to make a checked instance. */
static struct input_influence find_influence(struct task *task, const tile_kernel *kernel,
                                             const struct signature *signature, uint64_t hints)
{
    if (!kernel->stored)
        return influence_analyze(compile_specialize(task, kernel, signature, hints, spec_kernel).result.kernel);
    struct input_influence stored = bundle_choose(task, kernel, signature, hints)->influence;
    stored.needs_host |= stored.is_unsafe || !stored.slots;
    return stored;
}

static void note_influence(struct task *task, struct validator *validator, const tile_instance *variant)
{
    struct pack *pack = pack_new(task, variant->kernel);
    pack->configs = NULL;
    pack_arguments(pack, variant->args, variant->nargs);
    struct signature signature = pack_signature(pack);
    struct input_influence inputs = find_influence(task, variant->kernel, &signature, pack->hints);
    validator->is_unsafe |= inputs.is_unsafe;
    validator->needs_host |= inputs.needs_host;
    for (const struct array_span *span = pack_spans(pack); inputs.slots && span < pack_spans_end(pack); span++)
        for (int i = 0; i < validator->scratch.count; i++) {
            struct scratch_array *found = &validator->scratch.arrays[i];
            enum influence influence = inputs.slots[span->slot - HEADER_WORDS];
            if (found->owner == span->arg && influence > found->influence)
                found->influence = influence;
        }
}

/* False if the launch would be refused. */
static bool analyze(struct task *task, struct validator *validator, const tile_instance *variant)
{
    tile_compile_info info = { .size = sizeof info, .access = arena_alloc(&task->arena, variant->nargs, 1) };
    if (!succeeds(task, compile_untuned(variant, &info, NULL)))
        return false;
    for (size_t i = 0; i < variant->nargs; i++)
        validator->access[i] |= info.access[i];
    note_influence(task, validator, variant);
    return true;
}

/* If an input that decides control flow or addresses is all zeros, the kernel may do nothing. */
static bool is_controlled_by_zeros(const struct validator *validator)
{
    for (int i = 0; i < validator->scratch.count; i++) {
        const struct scratch_array *found = &validator->scratch.arrays[i];
        if (found->influence && validator->access[found->position] == TILE_READS &&
            scratch_args_is_zero(&validator->scratch, &found->array))
            return true;
    }
    return false;
}

static bool runs(const struct validator *validator, const struct snapshot *snapshot, const tile_instance *variant)
{
    struct task *task = snapshot->task;
    task_poll(task);
    snapshot_blank(snapshot);
    return succeeds(task, launch_quietly(variant, validator->grid, validator->stream));
}

/* Other tiles may reach beyond an array where the defaults do not, and that must not be found out by doing it. */
static bool runs_checked(const struct validator *validator, const struct snapshot *snapshot)
{
    const tile_module *module = validator->chosen.kernel->module;
    tile_module *clone = module_clone(snapshot->task, module, module->device);
    tile_instance checked = validator->chosen;
    clone->checked = true;
    checked.kernel = module_kernel_named(snapshot->task, clone, validator->chosen.kernel->name);
    return runs(validator, snapshot, &checked);
}

static void run_both(struct task *task, void *context)
{
    struct validator *validator = context;
    struct snapshot snapshot = { .task = task, .device = validator->scratch.device, .stream = validator->stream };
    snapshot_take(&snapshot, validator->chosen.args, validator->chosen.nargs, validator->access);
    validator->defaults_ran = runs(validator, &snapshot, &validator->defaults);
    snapshot_expect(&snapshot);
    task_check(task, snapshot_restore(&snapshot, task->err));
    validator->chosen_ran = !validator->is_unsafe || runs_checked(validator, &snapshot);
    if (validator->is_unsafe)
        task_check(task, snapshot_restore(&snapshot, task->err));
    validator->is_unsafe = false; /* all that it depends on is fixed */
    validator->chosen_ran = validator->chosen_ran && runs(validator, &snapshot, &validator->chosen);
    validator->agreed =
        validator->defaults_ran == validator->chosen_ran && (!validator->chosen_ran || snapshot_agrees(&snapshot));
    task_check(task, snapshot_restore(&snapshot, task->err));
}

static bool has_influence(const struct validator *validator, enum influence influence)
{
    for (int i = 0; i < validator->scratch.count; i++)
        if (validator->scratch.arrays[i].influence == influence)
            return true;
    return false;
}

static void run_randomized(struct task *task, struct validator *validator, enum influence most)
{
    for (int positive = 0; positive < 2 && validator->agreed; positive++) {
        scratch_args_randomize(&validator->scratch, validator->access, most, positive);
        task_check(task, task_run(run_both, validator, task->err));
    }
}

/* What decides control flow is changed last, since that may make both kernels fail or do nothing. */
static enum validation compare(struct task *task, struct validator *validator)
{
    if (is_controlled_by_zeros(validator))
        return VALIDATION_INCONCLUSIVE;
    scratch_args_copy(&validator->scratch);
    task_check(task, task_run(run_both, validator, task->err));
    if (!validator->defaults_ran)
        return validator->chosen_ran ? VALIDATION_PASSED : VALIDATION_INCONCLUSIVE;
    run_randomized(task, validator, INFLUENCE_NONE);
    for (int longest = 0; longest < 2 && validator->agreed && has_influence(validator, INFLUENCE_TRIP_COUNT);
         longest++) {
        scratch_args_vary_trip_counts(&validator->scratch, longest);
        task_check(task, task_run(run_both, validator, task->err));
    }
    if (has_influence(validator, INFLUENCE_BRANCH))
        run_randomized(task, validator, INFLUENCE_BRANCH);
    return validator->agreed ? VALIDATION_PASSED : VALIDATION_FAILED;
}

static void validate(struct task *task, void *context)
{
    struct validator *validator = context;
    set_up(task, validator);
    task_check(task, tile_synchronize(validator->scratch.device, validator->stream, task->err));
    if (!analyze(task, validator, &validator->chosen))
        validator->outcome = VALIDATION_FAILED;
    else if (!analyze(task, validator, &validator->defaults))
        validator->outcome = VALIDATION_PASSED;
    else
        validator->outcome = validator->needs_host ? VALIDATION_NEEDS_HOST : compare(task, validator);
}

enum validation validate_config(struct task *task, const tile_instance *request, const int *choices, tile_grid grid,
                                void *stream)
{
    struct validator validator = { .request = request, .choices = choices, .grid = grid, .stream = stream };
    tile_error *err = ARENA_NEW(&task->arena, tile_error);
    tile_status status = stack_run_task(validate, &validator, err);
    if (status != TILE_OK && status != TILE_ENOMEM)
        task_fail(task, status, "%s", err->message);
    return status == TILE_OK ? validator.outcome : VALIDATION_INCONCLUSIVE;
}
