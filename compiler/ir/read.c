#include "compiler/ir/read.h"

#include "base/bits.h"
#include "base/map.h"
#include "base/text.h"
#include "compiler/ir/build.h"
#include "compiler/ir/fold.h"
#include "compiler/ir/print.h"
#include "compiler/ir/syntax.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SIZE_BITS = 31, MAX_NUMBERED_NAME = 1 << 24 };

struct reader {
    struct arena *arena;
    struct ir_builder b;
    struct map values, constants;
    const char *at, *error;
    int line, names_end; /* past the highest name that is a number */
    jmp_buf failed;
};

static _Noreturn void fail(struct reader *r, const char *wanted)
{
    r->error =
        arena_printf(r->arena, "line %d: expected %s at '%.*s'", r->line, wanted, (int)strcspn(r->at, "\n"), r->at);
    longjmp(r->failed, 1);
}

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '.';
}

static char peek(struct reader *r)
{
    r->at += strspn(r->at, " \t\r");
    if (*r->at == '#')
        r->at += strcspn(r->at, "\n");
    return *r->at;
}

static bool accept(struct reader *r, const char *token)
{
    size_t length = strlen(token);
    if (!peek(r) || strncmp(r->at, token, length) != 0 || (is_in_word(token[length - 1]) && is_in_word(r->at[length])))
        return false;
    r->at += length;
    return true;
}

static void expect(struct reader *r, const char *token)
{
    if (!accept(r, token))
        fail(r, *token == '\n' ? "the end of the line" : arena_printf(r->arena, "'%s'", token));
}

static void skip_lines(struct reader *r)
{
    while (accept(r, "\n"))
        r->line++;
}

static const char *word(struct reader *r, const char *wanted)
{
    size_t length = 0;
    for (peek(r); is_in_word(r->at[length]);)
        length++;
    if (!length)
        fail(r, wanted);
    r->at += length;
    return arena_string(r->arena, r->at - length, length);
}

static int64_t number(struct reader *r)
{
    char *end;
    int64_t value = peek(r) == '-' ? strtoll(r->at, &end, 0) : (int64_t)strtoull(r->at, &end, 0);
    if (end == r->at || isspace((unsigned char)*r->at))
        fail(r, "a number");
    r->at = end;
    return value;
}

/* Its place in the list, or -1. */
static int accept_one_of(struct reader *r, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (accept(r, names[i]))
            return i;
    return -1;
}

static int choice(struct reader *r, const char *const *names)
{
    int chosen = accept_one_of(r, names);
    if (chosen < 0)
        fail(r, arena_printf(r->arena, "a word such as '%s'", names[1]));
    return chosen;
}

/* "[1, 2]" or "[1,2]" */
static int list(struct reader *r, int32_t *items, int most)
{
    int count = 0;
    expect(r, "[");
    if (accept(r, "]"))
        return 0;
    do {
        if (count == most)
            fail(r, "']'");
        items[count++] = (int32_t)number(r);
    } while (accept(r, ","));
    expect(r, "]");
    return count;
}

static struct linear_map linear_map(struct reader *r)
{
    struct linear_map map = { 0 };
    map.bits = list(r, (int32_t *)map.image, MAP_MAX_BITS);
    return map;
}

static struct ir_shape shape(struct reader *r)
{
    const char *start = r->at;
    struct ir_shape result = { 0 };
    result.rank = list(r, result.dims, IR_MAX_RANK);
    for (int axis = 0, bits = 0; axis < result.rank; axis++) {
        int32_t extent = result.dims[axis];
        if (extent < 1 || (bits += log2_of(next_power_of_two(extent))) > MAX_SIZE_BITS) {
            r->at = start;
            fail(r, "positive extents, with a padded product of at most 2^31,");
        }
    }
    return result;
}

static struct ir_type type(struct reader *r)
{
    struct ir_type result = { 0 };
    while ((int)result.dtype < DTYPE_COUNT && !accept(r, dtype_name(result.dtype)))
        result.dtype++;
    if ((int)result.dtype == DTYPE_COUNT)
        fail(r, "a dtype");
    if (*r->at == '[')
        result.shape = shape(r);
    return result;
}

static const char *literal(struct reader *r)
{
    size_t length = peek(r) ? strcspn(r->at, " \t\r,:]\n") : 0;
    r->at += length;
    return arena_string(r->arena, r->at - length, length);
}

static uint64_t bits_of(struct reader *r, const char *text, enum dtype dtype)
{
    char *end;
    if (dtype == DT_BOOL && (strcmp(text, "True") == 0 || strcmp(text, "False") == 0))
        return *text == 'T';
    uint64_t bits = strncmp(text, "0x", 2) == 0 ? strtoull(text, &end, 16)
                    : dtype_is_float(dtype)     ? fold_from_double(dtype, strtod(text, &end))
                                                : fold_from_int(dtype, (int64_t)strtoull(text, &end, 10));
    if (*end || end == text)
        fail(r, arena_printf(r->arena, "a value of %s in place of '%s'", dtype_name(dtype), text));
    return bits;
}

/* Equal constants are one value, as after CSE. They go to the top of the block, so that ops on adjacent lines are
 * adjacent; only rings and buffers stay above them. */
static struct ir_value *constant(struct reader *r, struct ir_op *user, struct ir_type its, uint64_t bits)
{
    struct text key = { .arena = r->arena };
    text_printf(&key, "%llx ", (unsigned long long)bits);
    ir_print_type(&key, its.dtype, &its.shape);
    struct ir_value *value = map_get(&r->constants, key.chars);
    if (value && ir_block_within(user->block, value->op->block))
        return value;
    struct ir_op *top = user->block->first;
    while (top != user && (top->code == IR_RING || top->code == IR_SHARED_ALLOC))
        top = top->next;
    struct ir_builder b = ir_builder_before(r->b.kernel, top);
    value = ir_const(&b, its.dtype, &its.shape, bits);
    map_put(r->arena, &r->constants, key.chars, value);
    return value;
}

static struct ir_value *operand(struct reader *r, struct ir_op *op, int index)
{
    if (accept(r, "%")) {
        const char *start = r->at;
        struct ir_value *value = map_get(&r->values, word(r, "a name"));
        r->at = value ? r->at : start;
        if (!value)
            fail(r, "a value that is defined");
        return value;
    }
    const char *text = literal(r);
    struct ir_type its = accept(r, ":") ? type(r) : ir_implied_type(op, index);
    return constant(r, op, its, bits_of(r, text, its.dtype));
}

static bool starts_operand(struct reader *r)
{
    static const char *const words[] = { "True", "False", "inf", "nan", NULL };
    const char *start = r->at;
    bool found = (peek(r) && strchr("%-0123456789", *r->at)) || accept_one_of(r, words) >= 0;
    r->at = start;
    return found;
}

static void operands(struct reader *r, struct ir_op *op)
{
    for (bool more = starts_operand(r); more; more = accept(r, ","))
        ir_add_operand(r->b.kernel, op, operand(r, op, op->noperands));
}

/* Values that belong to nothing yet. */
static int definitions(struct reader *r, struct ir_value **values)
{
    int count = 0;
    for (bool more = peek(r) == '%'; more; more = accept(r, ",")) {
        expect(r, "%");
        struct ir_value value = { .name = word(r, "a name") };
        expect(r, ":");
        struct ir_type its = type(r);
        value.dtype = its.dtype;
        value.shape = its.shape;
        if (accept(r, "in")) {
            struct linear_map layout = linear_map(r);
            value.layout = arena_copy(r->arena, &layout, 1, sizeof layout);
        }
        ARENA_PUSH(r->arena, *values, count, value);
    }
    return count;
}

static void define(struct reader *r, struct ir_value *value, const struct ir_value *as)
{
    long numbered = strtol(as->name, NULL, 10);
    if (numbered >= r->names_end && numbered < MAX_NUMBERED_NAME)
        r->names_end = (int)numbered + 1;
    value->name = as->name;
    value->layout = as->layout;
    map_put(r->arena, &r->values, as->name, value);
}

static bool accept_field(struct reader *r, const struct ir_field *field, void *object)
{
    while (field->name && !accept(r, field->name))
        field++;
    if (!field->name)
        return false;
    void *place = (char *)object + field->offset;
    if (field->kind > FIELD_FLAG)
        expect(r, "=");
    if (field->kind == FIELD_BOOL)
        *(bool *)place = true;
    else if (field->kind == FIELD_WIDE)
        *(int64_t *)place = number(r);
    else if (field->kind == FIELD_MAP)
        *(struct linear_map *)place = linear_map(r);
    else if (field->kind == FIELD_SHAPE)
        *(struct ir_shape *)place = shape(r);
    else if (field->kind == FIELD_CHOICE)
        *(int *)place = choice(r, ir_field_choices(field));
    else
        *(int *)place = field->kind == FIELD_FLAG ? 1 : (int)number(r);
    return true;
}

static int64_t setting(struct reader *r, const char *name, int64_t otherwise)
{
    return accept(r, name) ? number(r) : otherwise;
}

static struct ir_facts facts(struct reader *r)
{
    int64_t min = setting(r, "min=", INT64_MIN), max = setting(r, "max=", INT64_MAX);
    return (struct ir_facts){ min, max, setting(r, "divisor=", 1) };
}

static void read_table(struct reader *r, struct ir_op *op)
{
    enum dtype dtype = op->results[0]->dtype;
    if ((size_t)ir_shape_size(&op->results[0]->shape) > strcspn(r->at, "\n"))
        fail(r, "a value for each element");
    char *bytes = arena_alloc(r->arena, ir_table_bytes(op), 1);
    for (size_t at = 0; at < ir_table_bytes(op); at += dtype_size(dtype)) {
        if (at)
            expect(r, ",");
        uint64_t bits = bits_of(r, literal(r), dtype);
        memcpy(bytes + at, &bits, dtype_size(dtype));
    }
    op->as.table = bytes;
}

static void read_view(struct reader *r, struct ir_op *op)
{
    const char *end = strstr(r->at, " at ");
    if (end && strncmp(end, " at at ", strlen(" at at ")) == 0) /* that is its name */
        end += strlen(" at");
    if (!end || end > r->at + strcspn(r->at, "\n"))
        fail(r, "'at'");
    op->as.view.name = end > r->at ? arena_string(r->arena, r->at + 1, end - r->at - 1) : NULL;
    r->at = end;
    static const char *const groups[] = { "at", "extents", "strides" };
    for (size_t i = 0; i < COUNT_OF(groups) && accept(r, groups[i]); i++)
        operands(r, op);
    op->as.view.rank = op->noperands / 2;
    op->as.view.aliases = setting(r, "aliases=", 0);
}

static int8_t tile_axis(struct reader *r)
{
    for (int axis = 0; axis < IR_MAX_RANK; axis++)
        if (accept(r, arena_printf(r->arena, "axis%d", axis)))
            return (int8_t)axis;
    fail(r, "an axis such as 'axis0'");
}

static void read_access(struct reader *r, struct ir_op *op)
{
    struct ir_access *access = &op->as.access;
    access->atomic = op->code == IR_ATOMIC ? choice(r, ir_atomic_names) : 0;
    struct ir_value *view = operand(r, op, ACCESS_VIEW);
    for (int i = 0; i < ACCESS_FIRST_INDEX; i++)
        ir_add_operand(r->b.kernel, op, view);
    expect(r, "[");
    for (int axis = 0; !accept(r, "]"); axis++) {
        if (axis == IR_MAX_RANK || (axis && !accept(r, ",")))
            fail(r, "']'");
        ir_add_operand(r->b.kernel, op, operand(r, op, op->noperands));
        access->along[axis] = -1;
        if (accept(r, "+"))
            access->along[axis] = tile_axis(r);
        access->checked |= (uint32_t)!accept(r, "unchecked") << axis;
    }
    if (op->nresults)
        access->shape = op->results[0]->shape;
    else if (accept(r, "shape="))
        access->shape = shape(r);
    static const char *const names[][4] = { { "mask=" }, { "padding=", "value=" }, { "expected=", "shared=" } };
    for (int i = ACCESS_MASK; i < ACCESS_FIRST_INDEX; i++) {
        bool is_given = accept_one_of(r, names[i - ACCESS_MASK]) >= 0;
        op->operands[i] = is_given ? operand(r, op, i) : constant(r, op, ir_implied_type(op, i), i == ACCESS_MASK);
    }
    int order = accept_one_of(r, ir_order_names);
    access->order = order < 0 ? ORDER_WEAK : order;
}

static void read_plain(struct reader *r, struct ir_op *op)
{
    operands(r, op);
    if (op->code == IR_PARAM) {
        op->as.param.slot = (int)setting(r, "slot=", 0);
        op->as.param.facts = facts(r);
    } else if (op->code == IR_ASSUME) {
        op->as.facts = facts(r);
    } else if (op->code == IR_PERMUTE) {
        for (int axis = 0; axis < IR_MAX_RANK && accept(r, axis ? "," : "axes="); axis++)
            op->as.axes[axis] = (int8_t)number(r);
    } else if (op->code == IR_REDUCE || op->code == IR_SCAN) {
        op->as.fold.axis = (int)setting(r, "axis=", 0);
    } else if (op->code == IR_IOTA || op->code == IR_BID || op->code == IR_NUM_BLOCKS) {
        op->as.axis = (int)setting(r, "axis=", 0);
    } else if (op->code == IR_SCRATCH || op->code == IR_HEADER) {
        op->as.axis = (int)setting(r, "byte=", 0);
    }
}

static struct ir_op *begin_op(struct reader *r)
{
    for (int code = 0; code < IR_OPCODE_COUNT; code++)
        if (code != IR_CONST && code != IR_MATH && accept(r, ir_op_table[code].text))
            return ir_build(&r->b, code, NULL, 0);
    for (int function = 0; function < IR_MATH_COUNT; function++) {
        if (accept(r, ir_math_table[function].name)) {
            struct ir_op *op = ir_build(&r->b, IR_MATH, NULL, 0);
            op->as.arith.function = function;
            return op;
        }
    }
    fail(r, "an op");
}

static void read_op(struct reader *r)
{
    struct ir_value *values = NULL;
    int count = definitions(r, &values);
    if (count)
        expect(r, "=");
    r->b.location = (struct ir_location){ .file = "<text>", .line = r->line };
    struct ir_op *op = begin_op(r);
    for (int i = 0; i < count; i++)
        ir_add_result(r->b.kernel, op, values[i].dtype, &values[i].shape);
    if (op->code == IR_TABLE && count)
        read_table(r, op);
    else
        (op->code == IR_VIEW ? read_view : ir_op_class(op) == IR_ACCESS ? read_access : read_plain)(r, op);
    for (struct ir_gpu *gpu = ir_edit_gpu(r->b.kernel, op);
         accept_field(r, ir_op_fields(op), &op->as) || accept_field(r, ir_gpu_fields, gpu);)
        continue;
    for (int i = 0; i < count; i++)
        define(r, op->results[i], &values[i]);
    if (!op->nregions)
        return;
    r->b = ir_builder_at_end(&r->b, op->regions[0]);
    values = NULL;
    count = accept(r, "with") ? definitions(r, &values) : 0;
    for (int i = 0; i < count; i++)
        define(r, ir_add_arg(r->b.kernel, op->regions[0], values[i].dtype, &values[i].shape), &values[i]);
    expect(r, "{");
}

/* Empty yields and an empty second region go without saying. */
static void end_block(struct reader *r)
{
    struct ir_block *block = r->b.block;
    if (!block->last || block->last->code != IR_YIELD)
        ir_build(&r->b, IR_YIELD, NULL, 0);
    const struct ir_op *owner = block->owner;
    if (!owner || block == owner->regions[owner->nregions - 1]) {
        r->b.block = owner ? owner->block : NULL;
        return;
    }
    r->b.block = owner->regions[1];
    if (accept(r, "else"))
        expect(r, "{");
    else
        end_block(r);
}

struct ir_kernel *ir_read(struct arena *arena, const char *text, const char **error)
{
    struct reader *r = ARENA_NEW(arena, struct reader);
    *r = (struct reader){ .arena = arena, .at = text, .line = 1 };
    if (setjmp(r->failed)) {
        *error = r->error;
        return NULL;
    }
    skip_lines(r);
    expect(r, "kernel");
    struct ir_kernel *kernel = ir_kernel_new(arena, literal(r));
    while (accept_field(r, ir_kernel_fields, kernel))
        continue;
    expect(r, "{");
    r->b = (struct ir_builder){ .kernel = kernel, .block = kernel->body };
    while (r->b.block) {
        expect(r, "\n");
        r->line++;
        skip_lines(r);
        if (accept(r, "}"))
            end_block(r);
        else
            read_op(r);
    }
    skip_lines(r);
    if (peek(r))
        fail(r, "the end of the text");
    if (kernel->value_count < r->names_end) /* or a new value might be printed under a name that is taken */
        kernel->value_count = r->names_end;
    return kernel;
}
