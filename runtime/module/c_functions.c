/* Functions that cross between the language and C: a def compiled alone, and an extern def bound to the host's. */
#include "runtime/abi_struct.h"
#include "runtime/launch/pack.h"
#include "runtime/module/compile.h"
#include "runtime/module/value.h"
#include "runtime/stack.h"

struct def_call {
    tile_module *module;
    const char *name;
    const tile_arg *args;
    size_t nargs;
    tile_def *def;
};

static const struct decl *find_def(struct task *task, const tile_module *module, const char *name)
{
    if (!module->program)
        task_fail(task, TILE_EARG, "a bundle holds only kernels; give the source instead");
    const struct decl *decl = module_find(module->program->main, name);
    while (decl && decl->kind == DECL_FROM)
        decl = module_find(decl->import.module, decl->import.member);
    if (decl && decl->kind == DECL_DEF)
        return decl;
    struct suggestion suggestion = { .wanted = name };
    const struct decl_list *decls = &module->program->main->decls;
    for (int i = 0; i < decls->count; i++)
        if (decls->items[i]->kind == DECL_DEF)
            suggestion_offer(&suggestion, decls->items[i]->name);
    task_fail(task, TILE_EARG, "there is no def '%s'%s", name, decl ? "" : suggestion_text(&task->arena, &suggestion));
}

static const tile_arg *find_argument(const struct def_call *call, size_t position, const char *name)
{
    for (size_t i = 0; call->args && i < call->nargs; i++)
        if (call->args[i].name ? strcmp(call->args[i].name, name) == 0 : i == position)
            return &call->args[i];
    return NULL;
}

static const tile_arg *evaluate_default(struct task *task, tile_module *module, const struct expr *expression)
{
    struct span span = expression->span;
    tile_arg *value = ARENA_NEW(&task->arena, tile_arg);
    const char *text =
        arena_printf(&task->arena, "(%.*s)", (int)(span.end - span.start), span.source->text + span.start);
    task_check(task, tile_module_eval(module, text, value, task->err));
    return value;
}

/* Packs the arguments as for a kernel whose parameters are Constants wherever they are given a value. */
static struct signature pack_for_def(struct task *task, const struct def_call *call, const struct decl *decl,
                                     tile_kernel *kernel)
{
    int count = decl->function->parameter_count;
    struct spec_parameter *declared = ARENA_ARRAY(&task->arena, struct spec_parameter, count);
    struct parameter *parameters = ARENA_ARRAY(&task->arena, struct parameter, count);
    for (int i = 0; i < count; i++) {
        const struct ast_parameter *syntax = &decl->function->parameters[i];
        const tile_arg *arg = find_argument(call, i, syntax->name);
        bool folded = !arg || arg->kind != TILE_KIND_ABSTRACT;
        declared[i] = (struct spec_parameter){ .name = syntax->name,
                                               .annotation = "a scalar's type or a constant",
                                               .kind = folded ? PARAMETER_CONSTANT : PARAMETER_SCALAR,
                                               .has_default = syntax->fallback };
        if (!arg && syntax->fallback && decl->module == call->module->program->main)
            parameters[i].fallback = evaluate_default(task, call->module, syntax->fallback);
    }
    *kernel = (tile_kernel){ .generation = ARENA_NEW(&task->arena, struct generation),
                             .module = call->module,
                             .info = { .name = call->name, .parameter_count = count, .parameters = declared },
                             .parameters = parameters };
    struct pack *pack = ARENA_NEW(&task->arena, struct pack);
    pack_start(pack, task, kernel);
    pack->sampler = ARENA_NEW(&task->arena, struct sampler);
    pack_arguments(pack, call->args, call->nargs);
    return pack_signature(pack);
}

static struct job_function c_type(struct arena *arena, const struct signature *signature,
                                  const struct element_type *result)
{
    const struct element_type **parameters = NULL;
    int count = 0;
    for (int i = 0; i < signature->count; i++)
        if (signature->arguments[i].kind == ARG_SCALAR)
            ARENA_PUSH(arena, parameters, count, signature->arguments[i].element);
    return (struct job_function){ count, parameters, result };
}

/* The module holds the code from now on. */
static const struct kept_def *keep_def(struct task *task, tile_module *module, struct cached_code *code,
                                       const struct element_type *result)
{
    task_lock(task, &module->lock, &module->arena);
    struct kept_def *kept = module->defs;
    while (kept && kept->code != code)
        kept = kept->next;
    if (!kept) {
        kept = ARENA_NEW(&module->arena, struct kept_def);
        *kept = (struct kept_def){ code, result ? dtype_from_element(&module->arena, result) : 0, module->defs };
        code_cache_retain(code);
        module->defs = kept;
    }
    task_release(task);
    return kept;
}

static void compile_def(struct task *task, void *context)
{
    const struct def_call *call = context;
    tile_module *module = call->module;
    enum target_kind target = module->device->target.kind;
    if (target == TARGET_EMULATOR)
        task_fail(task, TILE_EARG, "the emulator runs only kernels; compile a def for the device 'none' instead");
    tile_kernel kernel;
    struct signature signature = pack_for_def(task, call, find_def(task, module, call->name), &kernel);
    struct specialization specialization = compile_specialize(task, &kernel, &signature, 0, spec_function);
    struct job_function type = c_type(&task->arena, &signature, specialization.result.returns);
    specialization.function = &type;
    struct cached_code *code =
        compile_code(task, &specialization, format_instance(&task->arena, &kernel.info, &signature, 0));
    tile_def def = { .result = keep_def(task, module, code, type.result)->result,
                     .ptx = target == TARGET_PTX ? code->code.bytes : NULL,
                     .address = code->function.entry };
    abi_struct_write(call->def, &def, sizeof def);
}

tile_status tile_compile_def(tile_module *module, const char *name, const tile_arg *args, size_t nargs, tile_def *def,
                             tile_error *err)
{
    if (!module || !name)
        return FAIL(err, TILE_EARG, "the module or the name is NULL");
    TRY(abi_struct_check(def, sizeof *def, err));
    return stack_run_task(compile_def, &(struct def_call){ module, name, args, nargs, def }, err);
}

tile_status tile_module_bind(tile_module *module, const char *name, tile_callback function, tile_error *err)
{
    if (!module || !name)
        return FAIL(err, TILE_EARG, "the module or the name is NULL");
    struct extern_binding *binding = map_get(&module->bindings, name);
    if (!binding)
        return FAIL(err, TILE_EARG, "the module has no extern def '%s'", name);
    binding->function = function;
    return TILE_OK;
}
