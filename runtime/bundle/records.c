/* A bundle's records. Reading checks all that a launch will rely on, short of the code itself. */
#include "runtime/bundle/bundle.h"
#include "runtime/cache/key.h"
#include "runtime/dtype.h"
#include "runtime/host/program.h"

enum { MAX_DEPTH = 200, STORED_STRUCT = -1, STORED_UNTYPED = ARG_LIST + 1 };

/* Like those of compiler/stored.h, these may only grow at their ends. */
static const struct numbering argument_kinds =
    NUMBERING(ARG_NONE, ARG_BOOL, ARG_INT, ARG_FLOAT, ARG_COMPLEX, ARG_TYPED, ARG_STRING, ARG_DTYPE, ARG_ENUM,
              ARG_FUNCTION, ARG_TUPLE, ARG_SCALAR, ARG_ARRAY, ARG_LIST, STORED_UNTYPED);
static const struct numbering parameter_kinds =
    NUMBERING(PARAMETER_ANY, PARAMETER_SCALAR, PARAMETER_ARRAY, PARAMETER_CONSTANT);
static const struct numbering constant_kinds =
    NUMBERING(CONSTANT_ANY, CONSTANT_INT, CONSTANT_FLOAT, CONSTANT_BOOL, CONSTANT_STRING, CONSTANT_DTYPE,
              CONSTANT_TUPLE, CONSTANT_ENUM);
static const struct numbering step_kinds = NUMBERING(STEP_COMPUTE, STEP_SLOT, STEP_MOVE, STEP_JUMP, STEP_JUMP_UNLESS,
                                                     STEP_OVERLAPS, STEP_MULTIPROCESSORS, STEP_ACT);
static const struct numbering action_kinds =
    NUMBERING(ACTION_ALLOCATE, ACTION_RESHAPE, ACTION_READ_LIST, ACTION_LAUNCH, ACTION_PRINT, ACTION_FAIL,
              ACTION_RETURN, ACTION_ENTER, ACTION_RECURSE, ACTION_LEAVE);
static const struct numbering influences =
    NUMBERING(INFLUENCE_NONE, INFLUENCE_BRANCH, INFLUENCE_TRIP_COUNT, INFLUENCE_SAFETY);
static const struct numbering target_kinds = NUMBERING(TARGET_CPU, TARGET_PTX, TARGET_EMULATOR);

/* `element` may be NULL. */
static const struct element_type *wire_element(struct wire *wire, const struct element_type *element, int depth)
{
    int64_t code = !element ? 0 : dtype_builtin(element) ? (int64_t)dtype_builtin(element) : STORED_STRUCT;
    code = wire_ranged(wire, code, depth > MAX_STRUCT_DEPTH ? 0 : STORED_STRUCT, LAST_BUILTIN_DTYPE);
    if (code != STORED_STRUCT)
        return code ? dtype_element(code) : NULL;
    struct element_type *copy =
        arena_copy(wire->arena, element ? element : &(struct element_type){ 0 }, 1, sizeof *copy);
    const char *name = wire_string(wire, copy->kind == ELEMENT_MASKED ? MASKED_NAME : copy->name);
    copy->name = *name ? name : NULL;
    copy->size = wire_ranged(wire, copy->size, 0, MAX_STRUCT_BYTES);
    struct element_field *fields = wire_array(wire, copy->fields, &copy->field_count, sizeof *fields);
    for (int i = 0; i < copy->field_count; i++) {
        fields[i].name = wire_string(wire, fields[i].name);
        fields[i].type = wire_element(wire, fields[i].type, depth + 1);
        wire_require(wire, fields[i].type);
        fields[i].offset = wire_ranged(wire, fields[i].offset, 0, copy->size - fields[i].type->size);
    }
    copy->fields = fields;
    element_classify(copy);
    return copy;
}

static void wire_range(struct wire *wire, struct ir_facts *facts)
{
    facts->min = wire_number(wire, facts->min);
    facts->max = wire_number(wire, facts->max);
    facts->divisor = wire_ranged(wire, facts->divisor, 1, INT64_MAX);
}

static const struct array_facts *wire_facts(struct wire *wire, const struct array_facts *given)
{
    struct array_facts *facts = arena_copy(wire->arena, given ? given : &(struct array_facts){ 0 }, 1, sizeof *facts);
    wire_range(wire, &facts->address);
    facts->rank = (int)wire_ranged(wire, facts->rank, 0, MAX_RANK);
    for (int axis = 0; axis < facts->rank; axis++) {
        wire_range(wire, &facts->extents[axis]);
        wire_range(wire, &facts->strides[axis]);
    }
    facts->alias_class = (int)wire_ranged(wire, facts->alias_class, 0, INT32_MAX);
    facts->self_overlap = wire_bool(wire, facts->self_overlap);
    return facts;
}

/* No part of it is of a kind past `last`. */
static void wire_argument(struct wire *wire, struct argument *value, enum argument_kind last, int depth)
{
    int stored = wire_enum(wire, &argument_kinds, value->is_untyped ? STORED_UNTYPED : (int)value->kind);
    value->is_untyped = stored == STORED_UNTYPED;
    enum argument_kind kind = value->kind = value->is_untyped ? ARG_SCALAR : stored;
    wire_require(wire, kind <= last);
    if (kind == ARG_TYPED || kind == ARG_DTYPE || kind >= ARG_SCALAR) {
        value->element = wire_element(wire, value->element, 0);
        wire_require(wire, value->element && (kind != ARG_TYPED || dtype_builtin(value->element)));
    }
    if (kind >= ARG_BOOL && kind <= ARG_TYPED)
        value->bits = wire_number(wire, (int64_t)value->bits);
    if (kind == ARG_INT)
        value->is_unsigned = wire_bool(wire, value->is_unsigned);
    if (kind == ARG_COMPLEX || kind == ARG_TYPED)
        value->imaginary_bits = wire_number(wire, (int64_t)value->imaginary_bits);
    if (kind == ARG_STRING)
        value->text = wire_bytes(wire, value->text, &value->length);
    if (kind == ARG_ENUM || kind == ARG_FUNCTION)
        value->length = strlen(value->text = wire_string(wire, value->text));
    if (kind == ARG_ARRAY || kind == ARG_LIST)
        value->array = wire_facts(wire, value->array);
    if (kind != ARG_TUPLE)
        return;
    wire_require(wire, depth < MAX_DEPTH);
    struct argument *items = wire_array(wire, value->items, &value->item_count, sizeof *items);
    for (int i = 0; i < value->item_count; i++)
        wire_argument(wire, &items[i], last, depth + 1);
    value->items = items;
}

static const char **wire_strings(struct wire *wire, const char *const *given, int *count)
{
    const char **strings = wire_array(wire, given, count, sizeof *strings);
    for (int i = 0; i < *count; i++)
        strings[i] = wire_string(wire, strings[i]);
    return strings;
}

static void wire_computation(struct wire *wire, struct step *step)
{
    step->code = wire_enum(wire, &stored_ops, step->code);
    step->input = wire_enum(wire, &stored_dtypes, step->input);
    step->arith.function = wire_enum(wire, &stored_functions, step->arith.function);
    step->arith.rounding = wire_enum(wire, &stored_roundings, step->arith.rounding);
    step->arith.flush_to_zero = wire_bool(wire, step->arith.flush_to_zero);
    step->arith.propagate_nan = wire_bool(wire, step->arith.propagate_nan);
}

/* Only a host function has `lists`, and it is for its program to say whether an action suits its step. */
static void wire_step(struct wire *wire, struct step *step, const struct host_expr *expr, int slot_count)
{
    enum step_kind kind = step->kind > STEP_JUMP_UNLESS ? STEP_COMPUTE : step->kind;
    int registers = expr->register_count;
    step->kind = kind = wire_enum(wire, &step_kinds, kind);
    step->result = wire_enum(wire, &stored_dtypes, step->result);
    step->target =
        wire_ranged(wire, step->target, 0, kind >= STEP_JUMP ? expr->step_count : registers - (kind != STEP_ACT));
    int64_t limit = kind == STEP_SLOT ? slot_count : kind == STEP_ACT ? INT32_MAX : registers;
    for (int i = 0; i < (kind == STEP_COMPUTE || kind == STEP_ACT ? 3 : 1); i++)
        step->operands[i] = wire_ranged(wire, step->operands[i], 0, limit - 1);
    wire_require(wire, kind != STEP_OVERLAPS || (int)step->operands[0] <= registers - OVERLAP_WORDS);
    wire_require(wire, kind != STEP_ACT ||
                           (expr->lists && step->operands[1] + step->operands[2] <= (size_t)expr->list_length));
    if (kind == STEP_COMPUTE)
        wire_computation(wire, step);
    step_speed_up(step);
}

static void wire_steps(struct wire *wire, struct host_expr *expr, int slot_count)
{
    uint64_t *constants = wire_array(wire, expr->constants, &expr->constant_count, sizeof *constants);
    for (int i = 0; i < expr->constant_count; i++)
        constants[i] = wire_number(wire, (int64_t)constants[i]);
    wire_require(wire, expr->constant_count <= expr->register_count);
    struct step *steps = wire_array(wire, expr->steps, &expr->step_count, sizeof *steps);
    for (int i = 0; i < expr->step_count; i++)
        wire_step(wire, &steps[i], expr, slot_count);
    steps_fuse(steps, expr->step_count, constants, expr->constant_count);
    expr->constants = constants;
    expr->steps = steps;
}

/* The format does not say. */
static int count_registers(const struct host_expr *expr)
{
    int count = expr->constant_count;
    for (int i = 0; i < expr->result_count; i++)
        count = MAX(count, expr->results[i] + 1);
    for (const struct step *step = expr->steps; step < expr->steps + expr->step_count; step++) {
        if (step->kind != STEP_JUMP && step->kind != STEP_JUMP_UNLESS)
            count = MAX(count, (int)step->target + 1);
        for (int i = 0; step->kind != STEP_SLOT && i < 3; i++)
            count = MAX(count, (int)step->operands[i] + (step->kind == STEP_OVERLAPS ? OVERLAP_WORDS : 1));
    }
    return count;
}

/* `given` may be NULL. */
static const struct host_expr *wire_host_expr(struct wire *wire, const struct host_expr *given, int slot_count)
{
    if (!wire_bool(wire, given))
        return NULL;
    struct host_expr *expr = arena_copy(wire->arena, given ? given : &(struct host_expr){ 0 }, 1, sizeof *expr);
    expr->register_count = HOST_EXPR_MAX_REGISTERS;
    wire_steps(wire, expr, slot_count);
    uint16_t *results = wire_array(wire, expr->results, &expr->result_count, sizeof *results);
    for (int i = 0; i < expr->result_count; i++)
        results[i] = wire_ranged(wire, results[i], 0, HOST_EXPR_MAX_REGISTERS - 1);
    wire_require(wire, expr->step_count <= HOST_EXPR_MAX_STEPS && expr->result_count <= HOST_EXPR_MAX_RESULTS);
    expr->refusals.messages = wire_strings(wire, expr->refusals.messages, &expr->refusals.count);
    wire_require(wire, expr->result_count || !expr->refusals.count);
    expr->results = results;
    expr->register_count = count_registers(expr);
    return expr;
}

static void wire_action(struct wire *wire, struct spec_action *action)
{
    action->kind = wire_enum(wire, &action_kinds, action->kind);
    action->number = (int)wire_ranged(wire, action->number, 0, INT32_MAX);
    action->text = wire_string(wire, action->text);
    action->place = wire_string(wire, action->place);
    action->names = wire_strings(wire, action->names, &action->count);
    struct argument *values = ARENA_ARRAY(wire->arena, struct argument, action->count);
    for (int i = 0; i < action->count; i++) {
        values[i] = action->values ? action->values[i] : values[i];
        wire_argument(wire, &values[i], ARG_LIST, 0);
    }
    action->values = values;
}

static void wire_host_source(struct wire *wire, struct host_source *source, int slot_count)
{
    struct host_expr *expr =
        arena_copy(wire->arena, source->expr ? source->expr : &(struct host_expr){ 0 }, 1, sizeof *expr);
    expr->register_count = (int)wire_ranged(wire, expr->register_count, 1, HOST_FUNCTION_MAX_REGISTERS);
    uint32_t *lists = wire_array(wire, expr->lists, &expr->list_length, sizeof *lists);
    for (int i = 0; i < expr->list_length; i++)
        lists[i] = wire_ranged(wire, lists[i], 0, expr->register_count - 1);
    expr->lists = lists;
    wire_steps(wire, expr, slot_count);
    struct spec_action *actions = wire_array(wire, source->actions, &source->action_count, sizeof *actions);
    for (int i = 0; i < source->action_count; i++)
        wire_action(wire, &actions[i]);
    source->expr = expr;
    source->actions = actions;
    wire_require(wire, host_source_is_sound(wire->arena, source));
}

static int count_results(const struct argument *value)
{
    int count = value->kind == ARG_SCALAR;
    for (int i = 0; i < value->item_count; i++)
        count += count_results(&value->items[i]);
    return count;
}

static void wire_default(struct wire *wire, struct stored_default *stored, int slot_count)
{
    struct fallback *fallback = &stored->fallback;
    stored->present = wire_bool(wire, stored->present);
    if (!stored->present)
        return;
    wire_argument(wire, &fallback->value, ARG_SCALAR, 0);
    fallback->expr = wire_host_expr(wire, fallback->expr, slot_count);
    wire_require(wire, count_results(&fallback->value) <= (fallback->expr ? fallback->expr->result_count : 0));
}

/* The slots of each array in the list that starts at `slot`, or 0 if none does. */
static int list_item_slots(const struct argument *arguments, int count, int slot)
{
    for (int i = 0; i < count; slot -= argument_slot_count(&arguments[i++])) {
        if (arguments[i].kind == ARG_LIST && slot == 0)
            return 1 + 2 * arguments[i].array->rank;
        if (slot < argument_slot_count(&arguments[i]))
            return list_item_slots(arguments[i].items, arguments[i].item_count, slot);
    }
    return 0;
}

static void wire_contract(struct wire *wire, struct contract *contract, const struct signature *signature,
                          int slot_count)
{
    contract->grid = wire_host_expr(wire, contract->grid, slot_count);
    wire_require(wire, !contract->grid || contract->grid->result_count >= 3);
    unsigned char *access = arena_alloc(wire->arena, signature->count, 1);
    for (int i = 0; i < signature->count; i++)
        access[i] = wire_ranged(wire, contract->access ? contract->access[i] : 0, 0, TILE_READS | TILE_WRITES);
    contract->access = access;
    struct spec_requirement *all = wire_array(wire, contract->requirements, &contract->requirement_count, sizeof *all);
    for (struct spec_requirement *one = all; one < all + contract->requirement_count; one++) {
        one->list_slot = (int)wire_ranged(wire, one->list_slot, -1, slot_count - 1);
        int slots =
            one->list_slot < 0 ? slot_count : list_item_slots(signature->arguments, signature->count, one->list_slot);
        one->slot = (int)wire_ranged(wire, one->slot, 0, slots - 1);
        one->min = wire_number(wire, one->min);
        one->max = wire_number(wire, one->max);
        one->message = wire_string(wire, one->message);
    }
    contract->requirements = all;
    contract->externs = wire_strings(wire, contract->externs, &contract->extern_count);
}

/* One that this version lacks can be left out, since hints only choose among instances. */
static uint64_t wire_hints(struct wire *wire, uint64_t given)
{
    uint64_t hints = 0;
    for (int hint = 0, count = wire_count(wire, HINT_COUNT); hint < count; hint++) {
        uint64_t value = wire_ranged(wire, hint < HINT_COUNT ? hint_get(given, hint) : 0, 0, MAX_HINT);
        hints |= hint < HINT_COUNT ? value << hint * HINT_BITS : 0;
    }
    return hints;
}

static void wire_influence(struct wire *wire, struct input_influence *influence, int slot_count)
{
    if (!influence->slots)
        influence->slots = ARENA_ARRAY(wire->arena, enum influence, slot_count + 1);
    influence->is_unsafe = wire_bool(wire, influence->is_unsafe);
    influence->needs_host = wire_bool(wire, influence->needs_host);
    for (int i = 0; i < slot_count; i++)
        influence->slots[i] = wire_enum(wire, &influences, influence->slots[i]);
}

void wire_instance(struct wire *wire, struct stored_instance *instance, const struct spec_kernel *kernel)
{
    int parameter_count = kernel->parameter_count;
    struct argument *arguments =
        wire_array(wire, instance->signature.arguments, &instance->signature.count, sizeof *arguments);
    wire_require(wire, instance->signature.count == parameter_count);
    instance->signature.arguments = arguments;
    if (!instance->defaults)
        instance->defaults = ARENA_ARRAY(wire->arena, struct stored_default, parameter_count);
    int slot_count = 0;
    for (int i = 0; i < parameter_count; i++) {
        wire_argument(wire, &arguments[i], ARG_LIST, 0);
        wire_default(wire, &instance->defaults[i], slot_count);
        slot_count += argument_slot_count(&arguments[i]);
    }
    if (kernel->is_host) {
        wire_host_source(wire, &instance->host, slot_count);
        return;
    }
    instance->hints = wire_hints(wire, instance->hints);
    wire_contract(wire, &instance->contract, &instance->signature, slot_count);

    struct report_table *reports = &instance->reports;
    reports->messages = wire_strings(wire, reports->messages, &reports->count);
    reports->prints = wire_bool(wire, reports->prints);
    wire_code(wire, &instance->code, slot_count);
    if (wire_is_reading(wire) ? wire->next < wire->end : instance->influence.slots != NULL)
        wire_influence(wire, &instance->influence, slot_count);
}

static void wire_parameter(struct wire *wire, struct spec_parameter *parameter)
{
    parameter->name = wire_string(wire, parameter->name);
    parameter->annotation = wire_string(wire, parameter->annotation);
    parameter->kind = wire_enum(wire, &parameter_kinds, parameter->kind);
    parameter->constant = wire_enum(wire, &constant_kinds, parameter->constant);
    parameter->element = wire_element(wire, parameter->element, 0);
    parameter->rank = (int)wire_ranged(wire, parameter->rank, -1, MAX_RANK);
    parameter->optional = wire_bool(wire, parameter->optional);
    parameter->indexed_with_int64 = wire_bool(wire, parameter->indexed_with_int64);
    parameter->has_default = wire_bool(wire, parameter->has_default);
    const struct argument *given = parameter->default_value;
    if (!wire_bool(wire, given))
        return;
    struct argument *value = arena_copy(wire->arena, given ? given : &(struct argument){ 0 }, 1, sizeof *value);
    wire_argument(wire, value, ARG_TUPLE, 0);
    parameter->default_value = value;
}

void wire_kernel(struct wire *wire, struct spec_kernel *kernel)
{
    kernel->name = wire_string(wire, kernel->name);
    struct spec_parameter *parameters =
        wire_array(wire, kernel->parameters, &kernel->parameter_count, sizeof *parameters);
    for (int i = 0; i < kernel->parameter_count; i++)
        wire_parameter(wire, &parameters[i]);
    kernel->parameters = parameters;
    const char *backward = kernel->is_host ? wire_string(wire, kernel->backward) : "";
    kernel->backward = *backward ? backward : NULL;
}

static void wire_tunable(struct wire *wire, struct spec_tunable *tunable, int parameter_count)
{
    tunable->name = wire_string(wire, tunable->name);
    tunable->parameter = (int)wire_ranged(wire, tunable->parameter, -1, parameter_count - 1);
    if (tunable->parameter < 0) {
        int hint = hint_named(tunable->name);
        wire_require(wire, hint >= 0 && hint < HINT_COUNT);
        while (hint_at(tunable->hint_offset) != hint)
            tunable->hint_offset++;
    }
    struct argument *candidates = wire_array(wire, tunable->candidates, &tunable->count, sizeof *candidates);
    for (int i = 0; i < tunable->count; i++) {
        wire_argument(wire, &candidates[i], ARG_TUPLE, 0);
        wire_require(wire, count_results(&candidates[i]) == 0);
    }
    tunable->candidates = candidates;
}

const struct tuned_config *wire_tuning(struct wire *wire, struct spec_kernel *kernel,
                                       const struct tuned_config *configs)
{
    if (wire_is_reading(wire) ? kernel->is_host || wire->next == wire->end : !configs)
        return NULL;
    struct spec_tunable *tunables = wire_array(wire, kernel->tunables, &kernel->tunable_count, sizeof *tunables);
    for (int i = 0; i < kernel->tunable_count; i++)
        wire_tunable(wire, &tunables[i], kernel->parameter_count);
    kernel->tunables = tunables;
    for (const struct tuned_config **link = &configs; wire_bool(wire, *link);) {
        struct tuned_config *config =
            arena_copy(wire->arena, *link ? *link : &(struct tuned_config){ 0 }, 1, sizeof *config);
        int count = kernel->tunable_count;
        config->tuning_key = wire_string(wire, config->tuning_key);
        wire_tuning_grid(wire, &config->grid);
        int *choices = wire_array(wire, config->choices, &count, sizeof *choices);
        wire_require(wire, count == kernel->tunable_count);
        for (int i = 0; i < count; i++)
            choices[i] = (int)wire_ranged(wire, choices[i], NO_CHOICE, tunables[i].count - 1);
        config->choices = choices;
        *link = config;
        link = &config->earlier;
    }
    return configs;
}

void wire_target(struct wire *wire, struct stored_target *target)
{
    target->target.kind = wire_enum(wire, &target_kinds, target->target.kind);
    target->target.sm = (int)wire_ranged(wire, target->target.sm, 0, INT16_MAX);
    target->target.arch_specific = wire_bool(wire, target->target.arch_specific);
    target->needs = wire_string(wire, target->needs);
    target->checked = wire_bool(wire, target->checked);
    target->kernel_count = wire_count(wire, target->kernel_count);
}
