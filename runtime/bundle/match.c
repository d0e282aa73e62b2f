/* Choosing among a bundle's instances, by the assumptions that each one states. */
#include "runtime/bundle/bundle.h"
#include "runtime/cache/key.h"
#include "runtime/module/value.h"

#include <inttypes.h>

enum { MAX_REASONS = 8 };

static bool same_type(const struct argument *a, const struct argument *b)
{
    bool same = a->kind == b->kind && a->bits == b->bits && a->imaginary_bits == b->imaginary_bits &&
                a->is_unsigned == b->is_unsigned && a->is_untyped == b->is_untyped && a->length == b->length &&
                a->item_count == b->item_count && (!a->text || memcmp(a->text, b->text, a->length) == 0) &&
                (!a->element || element_equal(a->element, b->element)) &&
                (!a->array || a->array->rank == b->array->rank);
    for (int i = 0; same && i < a->item_count; i++)
        same = same_type(&a->items[i], &b->items[i]);
    return same;
}

/* How many arguments agree in all but their layout, before one does not. */
static int common_start(const struct stored_instance *instance, const struct signature *given)
{
    int count = 0;
    while (count < given->count && same_type(&instance->signature.arguments[count], &given->arguments[count]))
        count++;
    return count;
}

static const char *unmet_range(struct arena *arena, struct ir_facts needed, struct ir_facts known)
{
    if (needed.min == needed.max && (known.min != needed.min || known.max != needed.max))
        return arena_printf(arena, "%" PRId64, needed.min);
    if (known.divisor % needed.divisor)
        return arena_printf(arena, "a multiple of %" PRId64, needed.divisor);
    if (known.min < needed.min)
        return arena_printf(arena, "at least %" PRId64, needed.min);
    return known.max > needed.max ? arena_printf(arena, "at most %" PRId64, needed.max) : NULL;
}

static const char *unmet_layout(struct arena *arena, const struct array_facts *needed, const struct array_facts *known)
{
    if (known->address.divisor % needed->address.divisor)
        return arena_printf(arena, "to be aligned to %" PRId64 " bytes", needed->address.divisor);
    const char *unmet;
    for (int axis = needed->rank - 1; axis >= 0; axis--)
        if ((unmet = unmet_range(arena, needed->strides[axis], known->strides[axis])))
            return arena_printf(arena, "to have a stride on axis %d of %s bytes", axis, unmet);
    for (int axis = 0; axis < needed->rank; axis++)
        if ((unmet = unmet_range(arena, needed->extents[axis], known->extents[axis])))
            return arena_printf(arena, "to have an extent on axis %d of %s", axis, unmet);
    return NULL;
}

struct array_pair {
    const char *name;
    bool written;
    const struct array_facts *needed, *known;
};

struct comparison {
    struct arena *arena;
    struct array_pair *arrays;
    int count;
    int generality; /* the assumptions that the instance gives up: the fewer, the faster its code */
};

static void pair_arrays(struct comparison *comparison, struct array_pair pair, const struct argument *needed,
                        const struct argument *known)
{
    for (int i = 0; i < needed->item_count; i++)
        pair_arrays(comparison, pair, &needed->items[i], &known->items[i]);
    if (!needed->array)
        return;
    struct array_layout layout = array_layout_of_facts(needed->array, needed->element);
    comparison->generality += __builtin_popcount(layout.flags) + (layout.contiguous_axis == NO_AXIS);
    for (int i = 0; i < comparison->count; i++)
        comparison->generality += comparison->arrays[i].needed->alias_class == needed->array->alias_class;
    pair.needed = needed->array;
    pair.known = known->array;
    ARENA_PUSH(comparison->arena, comparison->arrays, comparison->count, pair);
}

/* Overlap matters only where the kernel writes. */
static const char *unmet_array(const struct comparison *comparison, const struct array_pair *array)
{
    const char *unmet = unmet_layout(comparison->arena, array->needed, array->known);
    if (unmet || !array->written)
        return unmet;
    if (array->known->read_only)
        return "to be writable, not read-only";
    if (array->known->self_overlap && !array->needed->self_overlap)
        return "to have no two elements at one address";
    for (const struct array_pair *other = comparison->arrays; other < comparison->arrays + comparison->count; other++)
        if (other->known->alias_class == array->known->alias_class &&
            other->needed->alias_class != array->needed->alias_class)
            return arena_printf(comparison->arena, "not to overlap '%s'", other->name);
    return NULL;
}

static const char *unmet_resource(struct arena *arena, const struct device *gpu, const struct launch_plan *plan)
{
    if (!gpu || !gpu->shared_bytes || plan->shared_bytes <= gpu->shared_bytes)
        return NULL;
    return arena_printf(arena,
                        "needs %d KiB of shared memory, and %s has %d; make the bundle again, if need be with "
                        "smaller tiles",
                        (plan->shared_bytes + 1023) / 1024, gpu->model, gpu->shared_bytes / 1024);
}

/* For an instance whose types and Constants all agree. NULL if it fits. */
static const char *unmet_assumption(struct comparison *comparison, const tile_kernel *kernel,
                                    const struct stored_instance *instance, const struct signature *given)
{
    for (int i = 0; i < given->count; i++) {
        struct array_pair pair = { .name = kernel->info.parameters[i].name,
                                   .written = instance->contract.access[i] & TILE_WRITES };
        pair_arrays(comparison, pair, &instance->signature.arguments[i], &given->arguments[i]);
    }
    for (int i = 0; i < comparison->count; i++) {
        const char *unmet = unmet_array(comparison, &comparison->arrays[i]);
        if (unmet)
            return arena_printf(comparison->arena, "needs '%s' %s", comparison->arrays[i].name, unmet);
    }
    return unmet_resource(comparison->arena, kernel->module->device->backend, &instance->code.plan);
}

static const char *why_not(struct arena *arena, const tile_kernel *kernel, const struct stored_instance *instance,
                           const struct signature *given)
{
    int at = common_start(instance, given);
    if (at < given->count)
        return arena_printf(arena, "has %s=%s", kernel->info.parameters[at].name,
                            format_argument(arena, &instance->signature.arguments[at]));
    if (at < kernel->info.parameter_count)
        return arena_printf(arena, "needs '%s' to be given", kernel->info.parameters[at].name);
    return unmet_assumption(&(struct comparison){ .arena = arena }, kernel, instance, given);
}

/* Gives the reasons of the instances that came closest. */
static _Noreturn void refuse(struct task *task, const tile_kernel *kernel, const struct signature *given)
{
    struct arena *arena = &task->arena;
    const struct stored_kernel *stored = kernel->stored;
    struct text reasons = { .arena = arena };
    struct map seen = { 0 };
    int closest = 0;
    for (int i = 0; i < stored->count; i++)
        if (common_start(&stored->instances[i], given) > closest)
            closest = common_start(&stored->instances[i], given);
    for (int i = 0; i < stored->count && seen.count < MAX_REASONS; i++) {
        const char *reason = common_start(&stored->instances[i], given) == closest
                                 ? why_not(arena, kernel, &stored->instances[i], given)
                                 : NULL;
        if (!reason || map_get(&seen, reason))
            continue;
        map_put(arena, &seen, reason, task);
        text_printf(&reasons, "\n  one %s", reason);
    }
    task_fail(task, TILE_EARG, "no instance in the bundle fits: %s%s", format_instance(arena, &kernel->info, given, 0),
              text_string(&reasons));
}

static bool has_float(const struct argument *value, bool is_untyped)
{
    bool found = value->kind == ARG_SCALAR && value->is_untyped == is_untyped && value->element->dtype == DT_F32;
    for (int i = 0; i < value->item_count; i++)
        found |= has_float(&value->items[i], is_untyped);
    return found;
}

void bundle_choose_floats(tile_kernel *kernel)
{
    for (int i = 0; i < kernel->info.parameter_count; i++) {
        bool untyped = false, typed = false;
        for (int k = 0; k < kernel->stored->count; k++) {
            untyped |= has_float(&kernel->stored->instances[k].signature.arguments[i], true);
            typed |= has_float(&kernel->stored->instances[k].signature.arguments[i], false);
        }
        kernel->parameters[i].keeps_untyped = untyped;
        kernel->parameters[i].makes_untyped = untyped && !typed;
    }
}

struct fallback bundle_default(struct task *task, const tile_kernel *kernel, const struct signature *earlier)
{
    for (int i = 0; i < kernel->stored->count; i++) {
        const struct stored_instance *instance = &kernel->stored->instances[i];
        if (instance->defaults[earlier->count].present && common_start(instance, earlier) == earlier->count)
            return instance->defaults[earlier->count].fallback;
    }
    refuse(task, kernel, earlier);
}

/* A bundle tells only which parameters are written, so the arrays of a tuple go together. */
static const bool *written_slots(struct arena *arena, const struct contract *contract,
                                 const struct signature *signature)
{
    bool *written = ARENA_ARRAY(arena, bool, signature_slot_count(signature)), *next = written;
    for (int i = 0; i < signature->count; i++)
        for (int left = argument_slot_count(&signature->arguments[i]); left; left--)
            *next++ = contract->access[i] & TILE_WRITES;
    return written;
}

const struct stored_instance *bundle_choose(struct task *task, const tile_kernel *kernel,
                                            const struct signature *signature, uint64_t hints)
{
    const struct stored_instance *best = NULL;
    int least = 0;
    for (int i = 0; i < kernel->stored->count; i++) {
        const struct stored_instance *instance = &kernel->stored->instances[i];
        struct comparison comparison = { .arena = &task->arena };
        if (common_start(instance, signature) < signature->count ||
            unmet_assumption(&comparison, kernel, instance, signature))
            continue;
        int cost = 2 * comparison.generality + (instance->hints != hints);
        if (!best || cost < least) {
            best = instance;
            least = cost;
        }
    }
    if (!best)
        refuse(task, kernel, signature);
    return best;
}

struct instance bundle_instance(struct task *task, const tile_kernel *kernel, const struct signature *signature,
                                uint64_t hints)
{
    const struct stored_instance *best = bundle_choose(task, kernel, signature, hints);
    struct cached_code *code = code_cache_claim(task, kernel->module->device, best->hash);
    if (!code->ready)
        code_cache_publish(task, code, &best->code, &best->reports, CODE_STORED, 0);
    struct instance instance = { best->contract, code };
    instance.contract.written_slots = written_slots(&task->arena, &best->contract, signature);
    return instance;
}

struct host_source bundle_host_source(struct task *task, const tile_kernel *function, const struct signature *signature)
{
    for (int i = 0; i < function->stored->count; i++)
        if (common_start(&function->stored->instances[i], signature) == signature->count)
            return function->stored->instances[i].host;
    refuse(task, function, signature);
}

static bool same_but_for_spaces(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, " ");
        b += strspn(b, " ");
        if (*a != *b || !*a)
            return *a == *b;
    }
}

static bool names_something(const struct argument *value)
{
    bool found = value->kind == ARG_ENUM || value->kind == ARG_FUNCTION;
    for (int i = 0; i < value->item_count; i++)
        found |= names_something(&value->items[i]);
    return found;
}

static const struct argument *find_by_text(struct arena *arena, const struct argument *values, int count,
                                           const char *text)
{
    for (int i = 0; i < count; i++) {
        const struct argument *value = &values[i];
        if (!names_something(value))
            continue;
        if (same_but_for_spaces(format_argument(arena, value), text) || (value->text && strcmp(value->text, text) == 0))
            return value;
        const struct argument *item = find_by_text(arena, value->items, value->item_count, text);
        if (item)
            return item;
    }
    return NULL;
}

struct argument bundle_evaluate(struct task *task, const tile_module *module, const char *expression)
{
    for (const tile_kernel *kernel = module->kernels; kernel < module->kernels + module->kernel_count; kernel++)
        for (int i = 0; i < kernel->stored->count; i++) {
            const struct signature *signature = &kernel->stored->instances[i].signature;
            const struct argument *found =
                find_by_text(&task->arena, signature->arguments, signature->count, expression);
            if (found)
                return *found;
        }
    struct spec_context context = compile_context(task, module_empty(task, module->device));
    struct argument value;
    enum spec_status status = spec_evaluate(&context, expression, &value);
    if (status == SPEC_BAD_SOURCE)
        task_fail(task, TILE_EARG, "no instance in the bundle uses %s, and it is not a literal either:\n%s", expression,
                  context.error);
    compile_check(task, &context, status);
    return value;
}
