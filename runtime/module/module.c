#include "runtime/module/module.h"

#include "runtime/abi_struct.h"
#include "runtime/bundle/bundle.h"
#include "runtime/install.h"
#include "runtime/module/background.h"
#include "runtime/module/compile.h"
#include "runtime/stack.h"
#include "runtime/tune/results.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct loading {
    tile_device *device;
    const char *path; /* or NULL for `data` */
    const void *data;
    size_t size;
    tile_module_opts options;
    tile_module *module;
};

static tile_module *module_new(struct task *task, tile_device *device)
{
    tile_module *module = malloc(sizeof *module);
    if (!module)
        arena_unwind(&task->arena, UNWIND_NO_MEMORY);
    *module = (tile_module){ .device = device_retain(device),
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .arena.unwind = task->arena.unwind };
    return module;
}

void tile_module_free(tile_module *module)
{
    if (!module)
        return;
    for (int i = 0; i < module->kernel_count; i++) {
        generation_drop(&module->kernels[i]);
        pthread_mutex_destroy(&module->kernels[i].lock);
    }
    for (const struct kept_def *kept = module->defs; kept; kept = kept->next)
        code_cache_release(kept->code);
    background_free(&module->arena);
    pthread_mutex_destroy(&module->lock);
    tile_device_close(module->device);
    free(module);
}

void module_make_kernels(tile_module *module, int count)
{
    module->kernels = ARENA_ARRAY(&module->arena, tile_kernel, count);
    for (int i = 0; i < count; i++)
        module->kernels[i] = (tile_kernel){ .module = module, .lock = PTHREAD_MUTEX_INITIALIZER };
    module->kernel_count = count;
}

void module_declare_extern(tile_module *module, const char *name)
{
    map_put(&module->arena, &module->bindings, name, ARENA_NEW(&module->arena, struct extern_binding));
}

static void gather_sources(struct task *task, tile_module *module, const struct module *from, struct map *seen)
{
    if (from->source && map_get(seen, from->source->name))
        return;
    if (from->source) {
        map_put(&task->arena, seen, from->source->name, module);
        ARENA_PUSH(&module->arena, module->sources, module->source_count, from->source);
    }
    for (size_t i = 0; i < from->names.capacity; i++) {
        const struct decl *decl = from->names.entries[i].value;
        if (decl && decl->kind == DECL_EXTERN)
            module_declare_extern(module, decl->name);
        if (decl && (decl->kind == DECL_IMPORT || decl->kind == DECL_FROM))
            gather_sources(task, module, decl->import.module, seen);
    }
}

static void add_hash(struct ir_hash *sum, const char *text, size_t length)
{
    struct ir_hash hash = hash_bytes(text, length);
    *sum = (struct ir_hash){ sum->low + hash.low, sum->high + hash.high };
}

static void add_sources(struct task *task, struct ir_hash *sum, const struct module *from, struct map *seen)
{
    if (from->source && (from->source->in_library || map_get(seen, from->source->name)))
        return;
    if (from->source) {
        map_put(&task->arena, seen, from->source->name, sum);
        add_hash(sum, from->source->text, from->source->length);
    }
    for (int i = 0; i < from->decls.count; i++)
        if (from->decls.items[i]->kind == DECL_IMPORT || from->decls.items[i]->kind == DECL_FROM)
            add_sources(task, sum, from->decls.items[i]->import.module, seen);
}

/* Stored tuning results depend on this, so it leaves out what a release may change: the order in which files are
 * found, and the text of the standard library. */
static struct ir_hash hash_sources(struct task *task, const struct module *file)
{
    struct ir_hash sum = { 0 };
    if (file->source->in_library)
        add_hash(&sum, file->name, strlen(file->name));
    add_sources(task, &sum, file, &(struct map){ 0 });
    return sum;
}

/* A mistake in one kernel's declaration leaves the others usable. */
static void reflect_kernel(struct task *task, tile_kernel *kernel)
{
    tile_module *module = kernel->module;
    struct spec_context context = compile_context(task, module);
    context.arena = &module->arena;
    enum spec_status status = spec_reflect(&context, kernel->name, &kernel->info);
    if (status == SPEC_NO_MEMORY)
        compile_check(task, &context, status);
    const struct decl *decl = program_find(&task->arena, module->program, kernel->name);
    if (status != SPEC_OK) {
        kernel->info = (struct spec_kernel){ .name = kernel->name, .is_host = decl->kind != DECL_KERNEL };
        kernel->error = context.error;
    }
    kernel->source_hash = kernel_is_listed(kernel) ? module->source_hash : hash_sources(task, decl->module);
    kernel_reflect(kernel);
    tuning_results_load(task, kernel);
    kernel->is_reflected = true;
}

/* Those of imported files are reflected only when they are first wanted. */
static void reflect_kernels(struct task *task, tile_module *module)
{
    const struct program *program = module->program;
    struct spec_context context = compile_context(task, module);
    const char *const *listed;
    const char **imported = NULL;
    int listed_count, imported_count = 0;
    context.arena = &module->arena;
    compile_check(task, &context, spec_list_kernels(&context, &listed, &listed_count));
    for (int at = 0; at < program->module_count; at++) {
        const struct decl_list *decls = &program->modules[at]->decls;
        for (int i = 0; i < decls->count && program->modules[at] != program->main; i++)
            if (decls->items[i]->kind == DECL_KERNEL || decls->items[i]->kind == DECL_HOST)
                ARENA_PUSH(&task->arena, imported, imported_count, decl_full_name(&module->arena, decls->items[i]));
    }
    module_make_kernels(module, listed_count + imported_count);
    for (int i = 0; i < module->kernel_count; i++)
        module->kernels[i].name = i < listed_count ? listed[i] : imported[i - listed_count];
    for (int i = 0; i < listed_count; i++)
        reflect_kernel(task, &module->kernels[i]);
}

tile_kernel *module_kernel_named(struct task *task, tile_module *module, const char *name)
{
    for (tile_kernel *kernel = module->kernels; kernel < module->kernels + module->kernel_count; kernel++) {
        if (strcmp(name, kernel->name) != 0)
            continue;
        if (kernel_is_listed(kernel) || kernel->stored)
            return kernel;
        task_lock(task, &module->lock, &module->arena);
        if (!kernel->is_reflected)
            reflect_kernel(task, kernel);
        task_release(task);
        return kernel;
    }
    return NULL;
}

static void add_include_dirs(struct task *task, const tile_module_opts *options, struct load_options *load)
{
    const char **dirs = NULL;
    for (size_t i = 0; i < options->ninclude_dirs; i++)
        ARENA_PUSH(&task->arena, dirs, load->include_count, options->include_dirs[i]);
    const char *path = secure_getenv("TILE_PATH");
    for (char *rest = (char *)copy_string(&task->arena, path ? path : ""), *dir; (dir = strtok_r(rest, ":", &rest));)
        ARENA_PUSH(&task->arena, dirs, load->include_count, dir);
    load->include_dirs = dirs;
}

static void parse(struct diag *diag, struct task *task, void *context)
{
    const struct loading *loading = context;
    const tile_module_opts *options = &loading->options;
    struct load_options load = { .library = install_library_folder(),
                                 .defines = options->defines,
                                 .define_count = (int)options->ndefines };
    add_include_dirs(task, options, &load);
    loading->module->program = loading->path ? program_load_file(diag, loading->path, &load)
                                             : program_load_text(diag, options->name ? options->name : "<string>",
                                                                 loading->data, loading->size, &load);
}

static void load_source(struct task *task, struct loading *loading)
{
    tile_module *module = loading->module;
    const char *message = compile_diagnose(task, &module->arena, parse, loading);
    if (message) /* one with no place in the source is about a file */
        task_fail(task, loading->path && !strstr(message, ": error: ") ? TILE_EIO : TILE_ECOMPILE, "%s", message);
    module->files = module->program->files;
    module->file_count = module->program->file_count;
    module->line_info = loading->options.line_info;
    module->checked = loading->options.checked;
    gather_sources(task, module, module->program->main, &(struct map){ 0 });
    module->source_hash = hash_sources(task, module->program->main);
    for (size_t i = 0; i < loading->options.ndefines; i++)
        add_hash(&module->source_hash, loading->options.defines[i], strlen(loading->options.defines[i]));
    reflect_kernels(task, module);
}

/* Leaves alone a pipe, which can be read only once. */
static void read_if_bundle(struct task *task, struct loading *loading)
{
    struct stat status;
    char start[BUNDLE_MAGIC_SIZE];
    bool regular = stat(loading->path, &status) == 0 && S_ISREG(status.st_mode);
    int file = regular ? open(loading->path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return;
    if (pread(file, start, sizeof start, 0) != sizeof start || !is_bundle(start, sizeof start)) {
        close(file);
        return;
    }
    loading->data = read_and_close(task, file, &loading->size);
    if (!loading->data)
        task_fail(task, TILE_EIO, "cannot read %s: a bundle may have 1 GiB at most", loading->path);
}

static void load_bundle(struct task *task, const struct loading *loading)
{
    tile_module *module = loading->module;
    if (loading->options.ndefines)
        task_fail(task, TILE_EARG, "a bundle is compiled already, so -D cannot change it");
    bundle_read(task, module, loading->data, loading->size);
    if (loading->options.checked && !module->checked)
        task_fail(task, TILE_EARG, "the bundle was compiled without --checked");
    if (loading->path) {
        module->files = copy_strings(&module->arena, &loading->path, 1);
        module->file_count = 1;
    }
}

static bool all_present(const char *const *strings, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!strings || !strings[i])
            return false;
    return true;
}

static void load(struct task *task, void *context)
{
    struct loading *loading = context;
    const tile_module_opts *options = &loading->options;
    if (!all_present(options->include_dirs, options->ninclude_dirs) ||
        !all_present(options->defines, options->ndefines))
        task_fail(task, TILE_EARG, "an include folder or a definition is NULL");
    loading->module = module_new(task, loading->device);
    if (loading->path)
        read_if_bundle(task, loading);
    if (is_bundle(loading->data, loading->size))
        load_bundle(task, loading);
    else
        load_source(task, loading);
}

static tile_status load_module(struct loading *loading, const tile_module_opts *opts, tile_module **module,
                               tile_error *err)
{
    if (module)
        *module = NULL;
    if (!loading->device || !module || (!loading->path && !loading->data))
        return FAIL(err, TILE_EARG, "the device, the source or the place for the module is NULL");
    TRY(abi_struct_read(&loading->options, sizeof loading->options, opts, err));
    tile_status status = stack_run_task(load, loading, err);
    if (status == TILE_OK)
        *module = loading->module;
    else
        tile_module_free(loading->module);
    return status;
}

tile_status tile_module_load(tile_device *device, const char *path, const tile_module_opts *opts, tile_module **module,
                             tile_error *err)
{
    return load_module(&(struct loading){ .device = device, .path = path }, opts, module, err);
}

tile_status tile_module_load_data(tile_device *device, const void *data, size_t size, const tile_module_opts *opts,
                                  tile_module **module, tile_error *err)
{
    return load_module(&(struct loading){ .device = device, .data = data, .size = size }, opts, module, err);
}

void tile_module_embed(tile_module *module, void (*answer)(void *context, tile_question *question), void *context)
{
    if (module)
        module->embedder = (struct spec_embedder){ answer, context };
}

static void free_module(void *module)
{
    tile_module_free(module);
}

tile_module *module_clone(struct task *task, const tile_module *module, tile_device *device)
{
    tile_module *clone = module_new(task, device);
    task_defer(task, free_module, clone);
    clone->program = module->program;
    clone->sources = module->sources;
    clone->source_count = module->source_count;
    clone->line_info = module->line_info;
    clone->checked = module->checked;
    clone->embedder = module->embedder;
    reflect_kernels(task, clone);
    return clone;
}

const tile_module *module_empty(struct task *task, tile_device *device)
{
    tile_module *module;
    task_check(task, tile_module_load_data(device, "", 0, NULL, &module, task->err));
    task_defer(task, free_module, module);
    return module;
}
