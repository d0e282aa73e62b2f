/* What happens when a launch does not find an entry: the work is done with no lock held, then copied in. */
#include "runtime/bundle/bundle.h"
#include "runtime/host/program.h"
#include "runtime/module/compile.h"
#include "runtime/module/value.h"
#include "runtime/stack.h"
#include "runtime/tune/key.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static struct entry *add_default(struct pack *pack, const struct entry_key *key)
{
    struct task *task = pack->task;
    tile_kernel *kernel = pack->kernel;
    struct signature earlier = pack_signature(pack);
    struct fallback fallback = (kernel->stored ? bundle_default : compile_default)(task, kernel, &earlier);

    struct arena *arena = &pack->generation->arena;
    struct entry *entry = generation_reserve(task, kernel, pack->generation, key);
    tile_arg value = value_to_arg(arena, &fallback.value);
    entry->fallback.value = arena_copy(arena, &value, 1, sizeof value);
    entry->fallback.expr = host_expr_copy(arena, fallback.expr);
    return generation_publish(task, kernel, pack->generation, entry);
}

static struct entry *add_configs(struct pack *pack, const struct entry_key *key)
{
    const char *tuning_key = tuning_key_format(pack);
    struct entry *entry = generation_reserve(pack->task, pack->kernel, pack->generation, key);
    const struct tuned_config **end = &entry->configs;
    for (const struct tuned_config *config = pack->configs; config; config = config->earlier) {
        if (strcmp(config->tuning_key, tuning_key) != 0)
            continue;
        struct tuned_config *copy = arena_copy(&pack->generation->arena, config, 1, sizeof *config);
        *end = copy;
        end = &copy->earlier;
    }
    *end = NULL;
    return generation_publish(pack->task, pack->kernel, pack->generation, entry);
}

/* Names the arguments that differ from the kernel's newest instance. Called with the kernel's lock held. */
static const char *explain_miss(struct pack *pack, const char **values)
{
    const struct spec_kernel *info = &pack->kernel->info;
    const char **latest = pack->generation->latest;
    struct text text = { .arena = &pack->task->arena };
    for (int i = 0; latest && i < info->parameter_count; i++)
        if (strcmp(values[i], latest[i]) != 0)
            text_printf(&text, "%s%s=%s (was %s)", text.length ? ", " : "", info->parameters[i].name, values[i],
                        latest[i]);
    const char *reason = text.length ? text.chars : latest ? "other hints or defaults" : "its first use";
    return arena_printf(text.arena, "%s: new instance for %s", info->name, reason);
}

static void note_miss(struct pack *pack, const char **values)
{
    tile_device *device = pack->kernel->module->device;
    task_lock(pack->task, &pack->kernel->lock, NULL);
    const char *explanation = explain_miss(pack, values);
    task_release(pack->task);
    pthread_mutex_lock(&device->lock);
    snprintf(device->stats.last_miss, sizeof device->stats.last_miss, "%s", explanation);
    pthread_mutex_unlock(&device->lock);
    device_log(device, "%s", explanation);
}

/* One write, so that lines from many processes do not mix. */
static void record(struct pack *pack, const struct signature *signature)
{
    const tile_device *device = pack->kernel->module->device;
    struct arena *arena = &pack->task->arena;
    const char *line =
        arena_printf(arena, "%s%s\n", format_instance(arena, &pack->kernel->info, signature, pack->hints),
                     pack->kernel->info.is_host ? " " DRAWS_OPTION "=0" : "");
    int file = open(device->record_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file < 0 || write(file, line, strlen(line)) < 0)
        device_log(device, "cannot record in %s: %s", device->record_path, strerror(errno));
    if (file >= 0)
        close(file);
}

static struct contract copy_contract(struct arena *arena, const struct contract *contract,
                                     const struct signature *signature)
{
    struct spec_requirement *requirements =
        arena_copy(arena, contract->requirements, contract->requirement_count, sizeof *requirements);
    for (int i = 0; i < contract->requirement_count; i++)
        requirements[i].message = copy_string(arena, requirements[i].message);
    return (
        struct contract){ host_expr_copy(arena, contract->grid),
                          arena_copy(arena, contract->access, signature->count, 1),
                          contract->requirement_count,
                          requirements,
                          contract->extern_count,
                          copy_strings(arena, contract->externs, contract->extern_count),
                          arena_copy(arena, contract->written_slots, signature_slot_count(signature), sizeof(bool)) };
}

static struct entry *add_instance(struct pack *pack, const struct entry_key *key)
{
    struct task *task = pack->task;
    tile_kernel *kernel = pack->kernel;
    struct signature signature = pack_signature(pack);
    const char **values = format_signature(&task->arena, &signature);
    pack->missed = true;
    note_miss(pack, values);
    struct instance instance =
        (kernel->stored ? bundle_instance : compile_instance)(task, kernel, &signature, pack->hints);
    if (kernel->module->device->record_path && !pack->abstract)
        record(pack, &signature);

    struct arena *arena = &pack->generation->arena;
    struct entry *entry = generation_reserve(task, kernel, pack->generation, key);
    entry->instance = (struct instance){ copy_contract(arena, &instance.contract, &signature), instance.code };
    pack->generation->latest = copy_strings(arena, values, signature.count);
    return generation_publish(task, kernel, pack->generation, entry);
}

/* A program does not depend on layouts, so it is also kept under a key that has only types and Constants. */
static struct entry *add_program(struct pack *pack, const struct entry_key *key)
{
    struct task *task = pack->task;
    tile_kernel *kernel = pack->kernel;
    struct generation *generation = pack->generation;
    struct signature signature = pack_signature(pack);
    const char *types = format_types(&task->arena, &kernel->info, &signature);
    struct words words = { (uint64_t[1]){ 0 }, 0, 1, &task->arena };
    key_add_text(&words, ARG_STRING, types, strlen(types));
    words_add(&words, UINT64_MAX); /* no key of arguments ends so */
    struct entry_key by_types = entry_key(NULL, ENTRY_PROGRAM, words.items, words.count);
    struct entry *shared = generation_find(generation, by_types);
    if (!shared) {
        double started = seconds_now();
        struct host_source source =
            (kernel->stored ? bundle_host_source : compile_host_source)(task, kernel, &signature);
        struct host_links links = host_source_resolve(task, kernel, &source);
        if (kernel->module->device->record_path)
            record(pack, &signature);
        device_log(kernel->module->device, "%s: specialize %.1f ms", types, 1e3 * (seconds_now() - started));
        shared = generation_reserve(task, kernel, generation, &by_types);
        shared->program = host_program_new(&generation->arena, kernel, &source, links);
        shared = generation_publish(task, kernel, generation, shared);
    }
    struct entry *entry = generation_reserve(task, kernel, generation, key);
    entry->program = shared->program;
    return generation_publish(task, kernel, generation, entry);
}

struct attempt {
    struct pack *pack;
    const struct entry_key *key;
    struct entry *entry;
};

static void attempt_instance(struct task *task, void *context)
{
    struct attempt *attempt = context;
    (void)task;
    attempt->entry = add_instance(attempt->pack, attempt->key);
}

/* A tuned config was timed on other extents, and perhaps by another compiler, so it may not compile or fit. */
static struct entry *add_tuned_instance(struct pack *pack, const struct entry_key *key)
{
    struct task *task = pack->task;
    struct entry_key unfit = entry_key(key->previous, ENTRY_UNFIT, key->words, key->count);
    struct attempt attempt = { pack, key, NULL };
    if (generation_find(pack->generation, unfit) || task_try(task, attempt_instance, &attempt) == TILE_OK)
        return attempt.entry;
    device_log(pack->kernel->module->device, "%s: its tuning result does not suit this launch",
               pack->kernel->info.name);
    generation_publish(task, pack->kernel, pack->generation,
                       generation_reserve(task, pack->kernel, pack->generation, &unfit));
    return NULL;
}

static struct entry *add_entry(struct pack *pack, const struct entry_key *key)
{
    if (key->kind == ENTRY_DEFAULT)
        return add_default(pack, key);
    if (key->kind == ENTRY_CONFIGS)
        return add_configs(pack, key);
    if (key->kind == ENTRY_PROGRAM)
        return add_program(pack, key);
    return pack->config ? add_tuned_instance(pack, key) : add_instance(pack, key);
}

static void attempt_entry(struct task *task, void *context)
{
    struct attempt *attempt = context;
    (void)task;
    attempt->entry = add_entry(attempt->pack, attempt->key);
}

struct entry *pack_miss(struct pack *pack, const struct entry_key *key)
{
    struct attempt attempt = { pack, key, NULL };
    stack_continue_task(pack->task, attempt_entry, &attempt);
    return attempt.entry;
}
