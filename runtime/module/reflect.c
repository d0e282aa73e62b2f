/* What a caller can ask about a loaded module. */
#include "runtime/bundle/bundle.h"
#include "runtime/dtype.h"
#include "runtime/module/compile.h"
#include "runtime/module/value.h"
#include "runtime/stack.h"

static tile_kind annotated_kind(const struct spec_parameter *parameter)
{
    static const tile_kind constants[] = {
        [CONSTANT_INT] = TILE_KIND_INT,    [CONSTANT_FLOAT] = TILE_KIND_FLOAT, [CONSTANT_BOOL] = TILE_KIND_BOOL,
        [CONSTANT_STRING] = TILE_KIND_STR, [CONSTANT_DTYPE] = TILE_KIND_DTYPE, [CONSTANT_TUPLE] = TILE_KIND_TUPLE,
        [CONSTANT_ENUM] = TILE_KIND_ENUM,
    };
    static const tile_kind others[] = { [PARAMETER_SCALAR] = TILE_KIND_SCALAR, [PARAMETER_ARRAY] = TILE_KIND_ARRAY };
    return parameter->kind == PARAMETER_CONSTANT ? constants[parameter->constant] : others[parameter->kind];
}

static bool takes_constant(const struct spec_parameter *parameter, enum constant_kind kind)
{
    return parameter->kind == PARAMETER_CONSTANT &&
           (parameter->constant == kind || parameter->constant == CONSTANT_ANY);
}

static const tile_arg *constants_to_args(struct arena *arena, const struct argument *values, int count)
{
    tile_arg *args = ARENA_ARRAY(arena, tile_arg, count);
    for (int i = 0; i < count; i++)
        args[i] = value_to_arg(arena, &values[i]);
    return args;
}

static struct parameter reflect_parameter(struct arena *arena, const struct spec_parameter *parameter)
{
    tile_param reflection = { .name = parameter->name,
                              .annotation = parameter->annotation,
                              .is_constant = parameter->kind == PARAMETER_CONSTANT,
                              .has_default = parameter->has_default,
                              .kind = annotated_kind(parameter),
                              .dtype = parameter->element ? dtype_from_element(arena, parameter->element) : 0,
                              .rank = parameter->kind == PARAMETER_ARRAY ? parameter->rank : -1 };
    const struct argument *fallback = parameter->default_value;
    reflection.constant_default = fallback ? constants_to_args(arena, fallback, 1) : NULL;
    return (struct parameter){ .reflection = reflection,
                               .fallback = reflection.constant_default,
                               .takes_arrays = parameter->kind == PARAMETER_ANY || parameter->kind == PARAMETER_ARRAY,
                               .keeps_untyped = parameter->kind != PARAMETER_SCALAR || parameter->is_untyped,
                               .makes_untyped = parameter->is_untyped,
                               .takes_constant_ints = takes_constant(parameter, CONSTANT_INT),
                               .takes_constant_bools = takes_constant(parameter, CONSTANT_BOOL) };
}

/* From the annotation's text, which is all that a bundle has. */
static int dtype_source(const struct spec_kernel *info, int index)
{
    const struct spec_parameter *parameter = &info->parameters[index];
    size_t length = strcspn(parameter->annotation, ".");
    for (int i = 0; i < index && parameter->kind == PARAMETER_SCALAR && !parameter->element; i++)
        if (strncmp(info->parameters[i].name, parameter->annotation, length) == 0 && !info->parameters[i].name[length])
            return i + 1;
    return 0;
}

void kernel_reflect(tile_kernel *kernel)
{
    struct arena *arena = &kernel->module->arena;
    const struct spec_kernel *info = &kernel->info;
    struct parameter *parameters = ARENA_ARRAY(arena, struct parameter, info->parameter_count);
    for (int i = 0; i < info->parameter_count; i++) {
        parameters[i] = reflect_parameter(arena, &info->parameters[i]);
        parameters[i].dtype_source = dtype_source(info, i);
    }
    kernel->parameters = parameters;
    kernel->candidates = ARENA_ARRAY(arena, const tile_arg *, info->tunable_count);
    for (int i = 0; i < info->tunable_count; i++) {
        const struct spec_tunable *tunable = &info->tunables[i];
        kernel->candidates[i] = constants_to_args(arena, tunable->candidates, tunable->count);
        if (tunable->parameter >= 0)
            parameters[tunable->parameter].is_tuned = true;
    }
}

const char *tile_module_file(const tile_module *module, size_t index)
{
    return module && index < (size_t)module->file_count ? module->files[index] : NULL;
}

tile_kernel *tile_module_kernel_at(tile_module *module, size_t index)
{
    for (int i = 0; module && i < module->kernel_count; i++)
        if (kernel_is_listed(&module->kernels[i]) && !index--)
            return &module->kernels[i];
    return NULL;
}

const char *tile_kernel_name(const tile_kernel *kernel)
{
    return kernel ? kernel->info.name : NULL;
}

const char *tile_kernel_doc(const tile_kernel *kernel)
{
    return kernel ? kernel->info.doc : NULL;
}

const tile_param *tile_kernel_param(const tile_kernel *kernel, size_t index)
{
    return kernel && index < (size_t)kernel->info.parameter_count ? &kernel->parameters[index].reflection : NULL;
}

struct lookup {
    tile_module *module;
    const char *text;
    void *result;
};

static _Noreturn void fail_to_find(struct task *task, const tile_module *module, const char *name)
{
    struct text names = { .arena = &task->arena };
    struct suggestion suggestion = { .wanted = name };
    for (const tile_kernel *kernel = module->kernels; kernel < module->kernels + module->kernel_count; kernel++) {
        if (!kernel_is_listed(kernel))
            continue;
        text_printf(&names, "%s%s", names.length ? ", " : "", kernel->name);
        if (name)
            suggestion_offer(&suggestion, kernel->name);
    }
    if (!names.length)
        task_fail(task, TILE_EARG, "there is no kernel in this module; declare one with 'kernel NAME(...):'");
    if (!name)
        task_fail(task, TILE_EARG, "the module has several kernels, so name one: %s", text_string(&names));
    task_fail(task, TILE_EARG, "there is no kernel '%s' (the module has %s)%s", name, text_string(&names),
              suggestion_text(&task->arena, &suggestion));
}

/* The module's one host function, or else its one kernel; or NULL. */
static tile_kernel *only_entry(tile_module *module)
{
    tile_kernel *found[2] = { NULL, NULL };
    int counts[2] = { 0, 0 };
    for (tile_kernel *kernel = module->kernels; kernel < module->kernels + module->kernel_count; kernel++)
        if (kernel_is_listed(kernel)) {
            found[kernel->info.is_host] = kernel;
            counts[kernel->info.is_host]++;
        }
    return counts[counts[true] > 0] == 1 ? found[counts[true] > 0] : NULL;
}

static void find_kernel(struct task *task, void *context)
{
    const struct lookup *lookup = context;
    tile_module *module = lookup->module;
    tile_kernel *kernel = lookup->text ? module_kernel_named(task, module, lookup->text) : only_entry(module);
    if (!kernel)
        fail_to_find(task, module, lookup->text);
    kernel_require(task, kernel);
    *(tile_kernel **)lookup->result = kernel;
}

tile_status tile_module_kernel(tile_module *module, const char *name, tile_kernel **kernel, tile_error *err)
{
    if (!module || !kernel)
        return FAIL(err, TILE_EARG, "the module, or the place for the kernel, is NULL");
    *kernel = NULL;
    return task_run(find_kernel, &(struct lookup){ module, name, kernel }, err);
}

int tile_kernel_is_host(const tile_kernel *kernel)
{
    return kernel && kernel->info.is_host;
}

const char *tile_kernel_backward(const tile_kernel *function)
{
    return function ? function->info.backward : NULL;
}

const tile_arg *module_keep(struct task *task, tile_module *module, const struct argument *value)
{
    const char *text = format_argument(&task->arena, value);
    task_lock(task, &module->lock, &module->arena);
    tile_arg *kept = map_get(&module->kept, text);
    if (!kept) {
        tile_arg arg = value_to_arg(&module->arena, value);
        kept = arena_copy(&module->arena, &arg, 1, sizeof arg);
        map_put(&module->arena, &module->kept, copy_string(&module->arena, text), kept);
    }
    task_release(task);
    return kept;
}

/* With the module's lock held. */
static tile_arg evaluate_afresh(struct task *task, tile_module *module, const char *expression)
{
    if (*expression == '{') {
        tile_dtype dtype = parse_struct_dtype(&module->arena, expression);
        if (!dtype)
            task_fail(task, TILE_EARG, "'%s' is not a struct's layout, such as {x:float32@0,y:int8@4;8}", expression);
        return tile_type(dtype);
    }
    struct spec_context context = compile_context(task, module);
    struct argument value;
    if (module->program)
        compile_check(task, &context, spec_evaluate(&context, expression, &value));
    else
        value = bundle_evaluate(task, module, expression);
    return value_to_arg(&module->arena, &value);
}

static void evaluate(struct task *task, void *context)
{
    const struct lookup *lookup = context;
    tile_module *module = lookup->module;
    task_lock(task, &module->lock, &module->arena);
    tile_arg *known = map_get(&module->values, lookup->text);
    if (!known) {
        tile_arg value = evaluate_afresh(task, module, lookup->text);
        known = arena_copy(&module->arena, &value, 1, sizeof value);
        map_put(&module->arena, &module->values, copy_string(&module->arena, lookup->text), known);
    }
    *(tile_arg *)lookup->result = *known;
}

tile_status tile_module_eval(tile_module *module, const char *expression, tile_arg *value, tile_error *err)
{
    if (!module || !expression || !value)
        return FAIL(err, TILE_EARG, "the module, the expression or the place for its value is NULL");
    return stack_run_task(evaluate, &(struct lookup){ module, expression, value }, err);
}
