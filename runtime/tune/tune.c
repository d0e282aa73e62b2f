/* The autotuner: a search over @tune's candidates, each passed to an ordinary launch by name. */
#include "runtime/abi_struct.h"
#include "runtime/host/call.h"
#include "runtime/interrupt.h"
#include "runtime/launch/launch.h"
#include "runtime/module/value.h"
#include "runtime/stack.h"
#include "runtime/tune/key.h"
#include "runtime/tune/timing.h"
#include "runtime/tune/validate.h"

#include <sched.h>
#include <stdio.h>
#include <sys/param.h>

enum { MAX_CANDIDATES = 4096, MAX_COMPILERS = 32 };
/* The defaults are kept only if they beat every candidate by more than timing noise. */
#define CANDIDATE_ADVANTAGE 1.02

struct candidate {
    int *choices;
    tile_instance request;
    unsigned char *access;
    bool usable;
    char rejection[200]; /* why it is not */
    double seconds;
};

struct search {
    tile_instance request;
    tile_grid grid;
    tile_tune_opts options;
    tile_buffer *table;
    struct candidate *candidates; /* the first makes no choice, and leaves all to the defaults */
    size_t count;
    atomic_size_t next_to_compile;
    atomic_bool interrupted;
    sem_t compiler_ended;
    struct snapshot snapshot;
    enum validation outcome; /* of the last validation */
};

static bool is_open(const struct pack *pack, const struct spec_tunable *tunable)
{
    return tunable->parameter >= 0 ? !pack->given[tunable->parameter]
                                   : !hint_get(pack->hints, hint_at(tunable->hint_offset));
}

/* Candidate `number`, from 1, is the mixed-radix digits of one less. */
static struct candidate make_candidate(const struct pack *pack, const tile_instance *request, size_t number)
{
    struct arena *arena = &pack->task->arena;
    const struct spec_kernel *info = &request->kernel->info;
    size_t digits = number - 1;
    struct candidate candidate = { .choices = ARENA_ARRAY(arena, int, info->tunable_count),
                                   .access = arena_alloc(arena, request->nargs + info->tunable_count, 1) };
    for (int i = info->tunable_count - 1; i >= 0; i--) {
        const struct spec_tunable *tunable = &info->tunables[i];
        candidate.choices[i] = number && is_open(pack, tunable) ? (int)(digits % tunable->count) : NO_CHOICE;
        if (candidate.choices[i] != NO_CHOICE)
            digits /= tunable->count;
    }
    candidate.request = config_request(arena, request, candidate.choices);
    return candidate;
}

static void list_candidates(struct search *search, const struct pack *pack)
{
    const struct spec_kernel *info = &search->request.kernel->info;
    size_t count = 1;
    bool any_open = false;
    for (int i = 0; i < info->tunable_count; i++) {
        any_open |= is_open(pack, &info->tunables[i]);
        count *= is_open(pack, &info->tunables[i]) ? info->tunables[i].count : 1;
        if (count > MAX_CANDIDATES)
            task_fail(pack->task, TILE_EARG, "'%s' has more than %d candidates; give some of its Constants a value",
                      info->name, MAX_CANDIDATES);
    }
    if (!any_open)
        task_fail(pack->task, TILE_EARG, "there is nothing to tune: %s",
                  info->tunable_count ? "all that @tune names was given a value" : "the kernel has no @tune");
    search->count = count + 1;
    search->candidates = ARENA_ARRAY(&pack->task->arena, struct candidate, search->count);
    for (size_t i = 0; i < search->count; i++)
        search->candidates[i] = make_candidate(pack, &search->request, i);
}

static void reject(struct candidate *candidate, const char *rejection, const char *reason)
{
    const char *cause = strstr(reason, "error: ");
    cause = cause ? cause + strlen("error: ") : reason;
    snprintf(candidate->rejection, sizeof candidate->rejection, "%s: %.*s", rejection, (int)strcspn(cause, "\n"),
             cause);
    candidate->usable = false;
}

static int is_interrupted(void *search)
{
    return ((struct search *)search)->interrupted;
}

static void compile_candidates(struct search *search)
{
    for (size_t i; !search->interrupted && (i = atomic_fetch_add(&search->next_to_compile, 1)) < search->count;) {
        struct candidate *candidate = &search->candidates[i];
        tile_compile_info info = { .size = sizeof info, .access = candidate->access };
        tile_error err;
        candidate->usable = true;
        tile_status status = compile_untuned(&candidate->request, &info, &err);
        if (status == TILE_EINTERRUPT)
            search->interrupted = true;
        else if (status != TILE_OK)
            reject(candidate, "skipped", err.message);
    }
}

static void *help_compile(void *context)
{
    struct search *search = context;
    tile_set_interrupt(is_interrupted, search);
    compile_candidates(search);
    sem_post(&search->compiler_ended);
    return NULL;
}

static void compile_all(struct task *task, struct search *search)
{
    cpu_set_t allowed;
    pthread_t threads[MAX_COMPILERS];
    size_t wanted = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1, started = 0;
    sem_init(&search->compiler_ended, 0, 0);
    while (started + 1 < wanted && started + 1 < search->count && started < MAX_COMPILERS &&
           pthread_create(&threads[started], NULL, help_compile, search) == 0)
        started++;
    compile_candidates(search);
    for (size_t i = 0; i < started && !search->interrupted; i++)
        if (!interrupt_wait(&search->compiler_ended))
            search->interrupted = true;
    while (started)
        pthread_join(threads[--started], NULL);
    sem_destroy(&search->compiler_ended);
    if (search->interrupted)
        task_abandon(task, FAIL_INTERRUPTED(task->err));
}

static void save_written_arrays(struct search *search)
{
    unsigned char *access = arena_alloc(&search->snapshot.task->arena, search->request.nargs, 1);
    for (size_t i = 0; i < search->count; i++)
        for (size_t arg = 0; arg < search->request.nargs; arg++)
            access[arg] |= search->candidates[i].access[arg];
    snapshot_take(&search->snapshot, search->request.args, search->request.nargs, access);
}

static tile_launch_opts launch_options(const struct search *search)
{
    return (tile_launch_opts){ .size = sizeof(tile_launch_opts), .stream = search->options.stream };
}

static tile_status restore_and_run(const struct search *search, const struct candidate *candidate, bool blanks_outputs,
                                   tile_error *err)
{
    tile_launch_opts options = launch_options(search);
    TRY(snapshot_restore(&search->snapshot, err));
    if (blanks_outputs)
        snapshot_blank(&search->snapshot);
    TRY(launch_untuned(&candidate->request, search->grid, &options, err));
    return tile_synchronize(search->snapshot.device, options.stream, err);
}

static void reject_failed(const struct search *search, struct candidate *candidate, const tile_error *err)
{
    if (err->status == TILE_EINTERRUPT)
        task_abandon(search->snapshot.task, FAIL_INTERRUPTED(search->snapshot.task->err));
    reject(candidate, "failed", err->message);
}

/* The first candidate that runs, which is the defaults if it can be, says what the results should be. */
static void try_candidate(struct search *search, struct candidate *candidate, bool *have_results)
{
    tile_error err;
    tile_timing timing = { .size = sizeof timing };
    struct timed_launch call = { .request = candidate->request,
                                 .is_candidate = true,
                                 .grid = search->grid,
                                 .options = launch_options(search),
                                 .timing = &timing,
                                 .inputs = &search->snapshot };
    if (restore_and_run(search, candidate, true, &err) != TILE_OK) {
        reject_failed(search, candidate, &err);
        return;
    }
    if (!*have_results)
        snapshot_expect(&search->snapshot);
    if (*have_results && !snapshot_agrees(&search->snapshot))
        reject(candidate, "rejected", "its results disagree");
    else if (time_launch(&call, &err) != TILE_OK)
        reject_failed(search, candidate, &err);
    candidate->seconds = timing.median;
    *have_results = true;
}

static void try_all(struct search *search)
{
    bool have_results = false;
    for (size_t i = 0; i < search->count; i++) {
        task_poll(search->snapshot.task);
        if (search->candidates[i].usable)
            try_candidate(search, &search->candidates[i], &have_results);
        if (search->options.progress && i)
            search->options.progress(search->options.progress_context, i, search->count - 1);
    }
}

static struct candidate *fastest(const struct search *search)
{
    struct candidate *best = NULL;
    for (struct candidate *candidate = search->candidates; candidate < search->candidates + search->count;
         candidate++) {
        double allowance = best == search->candidates ? CANDIDATE_ADVANTAGE : 1;
        if (candidate->usable && (!best || candidate->seconds < best->seconds * allowance))
            best = candidate;
    }
    return best;
}

/* A config that launches would turn down is of no use, and the next may pass. */
static const struct candidate *fastest_valid(struct task *task, struct search *search)
{
    for (;;) {
        struct candidate *best = fastest(search);
        if (!best || best == search->candidates || !config_needs_validation(search->request.kernel, best->choices))
            return best;
        search->outcome = validate_config(task, &search->request, best->choices, search->grid, search->options.stream);
        if (search->outcome != VALIDATION_FAILED)
            return best;
        reject(best, "rejected", "its results disagree on other contents");
    }
}

static const char *format_choices(struct arena *arena, const struct spec_kernel *info, const int *choices)
{
    struct text text = { .arena = arena };
    for (int i = 0; i < info->tunable_count; i++)
        if (choices[i] != NO_CHOICE)
            text_printf(&text, "%s%s=%s", text.length ? " " : "", info->tunables[i].name,
                        format_argument(arena, &info->tunables[i].candidates[choices[i]]));
    return text.length ? text.chars : "(defaults)";
}

static const char *make_table(struct arena *arena, const struct search *search, const struct candidate *best)
{
    const char **labels = ARENA_ARRAY(arena, const char *, search->count);
    int width = 0;
    for (size_t i = 0; i < search->count; i++) {
        labels[i] = format_choices(arena, &search->request.kernel->info, search->candidates[i].choices);
        width = MAX((int)strlen(labels[i]), width);
    }
    struct text table = { .arena = arena };
    for (size_t i = 0; i < search->count; i++) {
        const struct candidate *candidate = &search->candidates[i];
        if (candidate->usable)
            text_printf(&table, "%-*s %12.2f us%s\n", width, labels[i], 1e6 * candidate->seconds,
                        candidate == best ? "  best" : "");
        else if (i)
            text_printf(&table, "%-*s  %s\n", width, labels[i], candidate->rejection);
    }
    return text_string(&table);
}

static const struct candidate *find_best(struct task *task, struct search *search)
{
    compile_all(task, search);
    task_check(task, tile_synchronize(search->snapshot.device, search->options.stream, task->err));
    save_written_arrays(search);
    snapshot_defer_restoring(&search->snapshot);
    try_all(search);
    task_release(task);
    const struct candidate *best = fastest_valid(task, search);
    if (best)
        return best;
    /* One candidate's error in full says more than a line from each. */
    snapshot_defer_restoring(&search->snapshot);
    task_check(task, restore_and_run(search, &search->candidates[1], false, task->err));
    task_fail(task, TILE_EARG, "no candidate works:\n%s", make_table(&task->arena, search, NULL));
}

static void report(struct task *task, const struct search *search, const struct candidate *best, const char *loss)
{
    bool is_off = !search->snapshot.device->disk.folder;
    struct text table = { .arena = &task->arena };
    text_add(&table, make_table(&task->arena, search, best));
    if (search->outcome == VALIDATION_NEEDS_HOST)
        text_add(&table, "warning: launches keep the default Constants, since the kernel calls or waits for the host; "
                         "pass the best ones by name\n");
    if (loss)
        text_printf(&table, "warning: %s\n", loss);
    if (search->table)
        task_output(task, table.chars, table.length, search->table);
    if (loss && (!is_off || !search->table))
        task_fail(task, TILE_EIO, "%s", loss);
}

static void tune(struct task *task, void *context)
{
    struct search *search = context;
    struct pack *pack = pack_new(task, search->request.kernel);
    tile_device *device = pack->kernel->module->device;
    task_check(task, device_require_real(device, task->err));
    pack->grid = search->grid;
    pack_bind(pack, search->request.args, search->request.nargs);
    if (pack->kernel->stored)
        task_fail(task, TILE_EARG, "a bundle cannot be tuned; tune the source, and make the bundle with --tuned");
    list_candidates(search, pack);
    struct tuned_config config = { NULL, tuning_key_format(pack), tuning_key_grid(pack), NULL };
    search->snapshot = (struct snapshot){ .task = task, .device = device, .stream = search->options.stream };

    const struct candidate *best = find_best(task, search);
    tile_status status = restore_and_run(search, best, false, task->err);
    if (status == TILE_EINTERRUPT)
        snapshot_restore(&search->snapshot, NULL);
    task_check(task, status);
    config.choices = best->choices;
    report(task, search, best, tuning_results_save(task, pack->kernel, config));
}

tile_status tile_tune(tile_kernel *kernel, tile_grid grid, const tile_arg *args, size_t nargs,
                      const tile_tune_opts *opts, tile_buffer *table, tile_error *err)
{
    struct search search = { .request = { kernel, args, nargs }, .grid = grid, .table = table };
    if (table)
        *table = (tile_buffer){ NULL, 0 };
    TRY(abi_struct_read(&search.options, sizeof search.options, opts, err));
    if (kernel && kernel->info.is_host)
        return host_tune(&search.request, grid, &search.options, table, err);
    return stack_run_task(tune, &search, err);
}
