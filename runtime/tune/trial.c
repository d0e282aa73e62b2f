#include "runtime/tune/trial.h"

#include "runtime/interrupt.h"
#include "runtime/launch/launch.h"
#include "runtime/launch/pack.h"
#include "runtime/module/compile.h"
#include "runtime/stack.h"
#include "runtime/tune/influence.h"
#include "runtime/tune/results.h"
#include "runtime/tune/scratch_args.h"
#include "runtime/tune/snapshot.h"

struct trial {
    const tile_instance *request;
    const int *choices;
    tile_grid grid;
    void *stream;

    struct replica replica;
    tile_instance defaults, chosen; /* on the replica's arguments */
    unsigned char *access;          /* by either */
    bool trusts, needs_host;        /* as in struct steering */
    bool defaults_ran, chosen_ran, agreed;
    enum finding finding;
};

/* For a step whose failure is a finding, unless it says nothing about the kernel. */
static bool succeeds(struct task *task, tile_status status)
{
    if (status == TILE_ENOMEM)
        arena_unwind(&task->arena, UNWIND_NO_MEMORY);
    if (status == TILE_EINTERRUPT)
        task_abandon(task, FAIL_INTERRUPTED(task->err));
    return status == TILE_OK;
}

static void set_up(struct task *task, struct trial *trial)
{
    tile_kernel *kernel = trial->request->kernel;
    tile_instance chosen = winner_request(&task->arena, trial->request, trial->choices);
    trial->replica = (struct replica){ .task = task, .device = kernel->module->device, .stream = trial->stream };
    replica_describe(&trial->replica, chosen.args, chosen.nargs);
    trial->defaults = (tile_instance){ kernel, trial->replica.args, trial->request->nargs };
    trial->chosen = (tile_instance){ kernel, trial->replica.args, chosen.nargs };
    trial->access = arena_alloc(&task->arena, chosen.nargs, 1);
}

static void note_steering(struct task *task, struct trial *trial, const tile_instance *variant)
{
    struct pack *pack = pack_new(task, variant->kernel);
    pack->winners = NULL;
    pack_arguments(pack, variant->args, variant->nargs);
    struct signature signature = pack_signature(pack);
    struct steering steering =
        steering_find(compile_specialize(task, variant->kernel, &signature, pack->hints, spec_kernel).result.kernel);
    trial->trusts |= steering.trusts;
    trial->needs_host |= steering.needs_host;
    for (const struct array_span *span = pack_spans(pack); span < pack_spans_end(pack); span++)
        for (int i = 0; i < trial->replica.count; i++) {
            struct replica_array *found = &trial->replica.arrays[i];
            enum influence influence = steering.slots[span->slot - HEADER_WORDS];
            if (found->owner == span->arg && influence > found->influence)
                found->influence = influence;
        }
}

/* False if the launch would be refused. */
static bool study(struct task *task, struct trial *trial, const tile_instance *variant)
{
    tile_compile_info info = { .size = sizeof info, .access = arena_alloc(&task->arena, variant->nargs, 1) };
    if (!succeeds(task, compile_untuned(variant, &info, NULL)))
        return false;
    for (size_t i = 0; i < variant->nargs; i++)
        trial->access[i] |= info.access[i];
    note_steering(task, trial, variant);
    return true;
}

/* If an input that steers is all zeros, the kernel may do nothing. */
static bool is_steered_by_zeros(const struct trial *trial)
{
    for (int i = 0; i < trial->replica.count; i++) {
        const struct replica_array *found = &trial->replica.arrays[i];
        if (found->influence && trial->access[found->position] == TILE_READS &&
            replica_is_zero(&trial->replica, &found->array))
            return true;
    }
    return false;
}

static bool runs(const struct trial *trial, const struct snapshot *snapshot, const tile_instance *variant)
{
    struct task *task = snapshot->task;
    task_poll(task);
    snapshot_blank(snapshot);
    return succeeds(task, launch_quietly(variant, trial->grid, trial->stream));
}

/* Other tiles may reach beyond an array where the defaults do not, and that must not be found out by doing it. */
static bool runs_checked(const struct trial *trial, const struct snapshot *snapshot)
{
    const tile_module *module = trial->chosen.kernel->module;
    tile_module *twin = module_twin(snapshot->task, module, module->device);
    tile_instance checked = trial->chosen;
    twin->checked = true;
    checked.kernel = &twin->kernels[trial->chosen.kernel - module->kernels];
    return runs(trial, snapshot, &checked);
}

static void run_both(struct task *task, void *context)
{
    struct trial *trial = context;
    struct snapshot snapshot = { .task = task, .device = trial->replica.device, .stream = trial->stream };
    snapshot_take(&snapshot, trial->chosen.args, trial->chosen.nargs, trial->access);
    trial->defaults_ran = runs(trial, &snapshot, &trial->defaults);
    snapshot_expect(&snapshot);
    task_check(task, snapshot_restore(&snapshot, task->err));
    trial->chosen_ran = !trial->trusts || runs_checked(trial, &snapshot);
    if (trial->trusts)
        task_check(task, snapshot_restore(&snapshot, task->err));
    trial->trusts = false; /* all that it depends on is fixed */
    trial->chosen_ran = trial->chosen_ran && runs(trial, &snapshot, &trial->chosen);
    trial->agreed = trial->defaults_ran == trial->chosen_ran && (!trial->chosen_ran || snapshot_agrees(&snapshot));
    task_check(task, snapshot_restore(&snapshot, task->err));
}

static bool has_influence(const struct trial *trial, enum influence influence)
{
    for (int i = 0; i < trial->replica.count; i++)
        if (trial->replica.arrays[i].influence == influence)
            return true;
    return false;
}

static void run_scrambled(struct task *task, struct trial *trial, enum influence most)
{
    for (int positive = 0; positive < 2 && trial->agreed; positive++) {
        replica_scramble(&trial->replica, trial->access, most, positive);
        task_check(task, task_run(run_both, trial, task->err));
    }
}

/* What steers is changed last, since that may make both kernels fail or do nothing. */
static enum finding compare(struct task *task, struct trial *trial)
{
    if (is_steered_by_zeros(trial))
        return FOUND_NOTHING;
    replica_copy(&trial->replica);
    task_check(task, task_run(run_both, trial, task->err));
    if (!trial->defaults_ran)
        return trial->chosen_ran ? FOUND_AGREEMENT : FOUND_NOTHING;
    run_scrambled(task, trial, STEERS_NOTHING);
    for (int longest = 0; longest < 2 && trial->agreed && has_influence(trial, STEERS_COUNT); longest++) {
        replica_recount(&trial->replica, longest);
        task_check(task, task_run(run_both, trial, task->err));
    }
    if (has_influence(trial, STEERS_BRANCH))
        run_scrambled(task, trial, STEERS_BRANCH);
    return trial->agreed ? FOUND_AGREEMENT : FOUND_DIFFERENCE;
}

static void judge(struct task *task, void *context)
{
    struct trial *trial = context;
    set_up(task, trial);
    task_check(task, tile_synchronize(trial->replica.device, trial->stream, task->err));
    if (!study(task, trial, &trial->chosen))
        trial->finding = FOUND_DIFFERENCE;
    else if (!study(task, trial, &trial->defaults))
        trial->finding = FOUND_AGREEMENT;
    else
        trial->finding = trial->needs_host ? FOUND_HOST : compare(task, trial);
}

enum finding trial_run(struct task *task, const tile_instance *request, const int *choices, tile_grid grid,
                       void *stream)
{
    struct trial trial = { .request = request, .choices = choices, .grid = grid, .stream = stream };
    tile_error *err = ARENA_NEW(&task->arena, tile_error);
    tile_status status = stack_run_task(judge, &trial, err);
    if (status != TILE_OK && status != TILE_ENOMEM)
        task_fail(task, status, "%s", err->message);
    return status == TILE_OK ? trial.finding : FOUND_NOTHING;
}
