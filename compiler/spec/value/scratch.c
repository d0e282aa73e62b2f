#include "compiler/spec/value/scratch.h"

#include "compiler/spec/lower/compose.h"
#include "compiler/spec/typing/typing.h"

enum { ZEROED_WORDS = 1024, WORD_BYTES = 4, KIB = 1024 };

struct scratch {
    int number;
    int bytes;
    struct span span;
    struct ir_op *address;
    struct ir_op **uses;
    int use_count;
    int end; /* the position of its last use */
    uint64_t aliases;
    struct scratch *next; /* among those that are live, in order of offset */
};

static const struct array_facts no_facts = { 0 };
static struct scratch *const expired = (struct scratch *)&(const struct scratch){ .number = -1 };
static const struct array_source expired_source = { .parameter = -1, .facts = &no_facts, .scratch = expired };

/* The CPU has no limit of its own, and refuses only what every GPU would. */
static int limit_of(const struct target *target)
{
    int most = 0;
    for (const struct architecture *row = architectures; row->sm; row++)
        most = row->shared_kib > most ? row->shared_kib : most;
    return target->kind == TARGET_CPU ? most * KIB : target_shared_bytes(target);
}

static _Noreturn void refuse_size(struct spec *s, struct span span, const char *what, double bytes)
{
    fail_at(s, span,
            "%s %.0f bytes, but a block has %d (%d KiB); use a smaller shape or a narrower dtype, or pass an array "
            "with a row for each block",
            what, bytes, limit_of(&s->target), limit_of(&s->target) / KIB);
}

static void clear(struct spec *s, const struct array *array, int bytes)
{
    struct ir_builder *b = &s->b;
    struct array words = *array;
    words.element = element_scalar(DT_I32);
    words.rank = 1;
    words.extents[0] = ir_int(b, DT_I64, bytes / WORD_BYTES);
    words.strides[0] = ir_int(b, DT_I64, WORD_BYTES);
    words.traits[0].origins = 1;
    words.alignment = IR_SCRATCH_ALIGNMENT;
    int32_t step = 1;
    while (step < ZEROED_WORDS && step * WORD_BYTES < bytes)
        step *= 2;
    int steps = (bytes / WORD_BYTES + step - 1) / step;
    struct ir_op *loop = steps > 1 ? ir_begin_loop(b, ir_int(b, DT_I32, steps), NULL, 0) : NULL;
    struct ir_value *counter = ir_cast(b, loop ? loop->regions[0]->args[0] : ir_int(b, DT_I32, 0), DT_I64);
    emit_access(s, (struct access){ .code = IR_STORE,
                                    .array = &words,
                                    .how.shape = shape_1d(step),
                                    .index = { exact_binary(s, IR_MUL, counter, ir_int(b, DT_I64, step)) } });
    if (loop)
        ir_end_region(b, NULL, 0);
}

const struct value *scratch_array(struct spec *s, const struct element_type *element, const int64_t *extents, int rank)
{
    double bytes = (double)element->size;
    for (int axis = 0; axis < rank; axis++)
        bytes *= (double)extents[axis];
    if (bytes > limit_of(&s->target))
        refuse_size(s, s->span, "this scratch array takes", bytes);
    struct ir_value *address = ir_build_value(&s->b, IR_SCRATCH, DT_I64, NULL, NULL, 0);
    struct scratch *scratch = ARENA_NEW(s->arena, struct scratch);
    *scratch = (struct scratch){ .number = s->scratch_count,
                                 .bytes = ((int)bytes + IR_SCRATCH_ALIGNMENT - 1) & -IR_SCRATCH_ALIGNMENT,
                                 .span = s->span,
                                 .address = address->op };
    ARENA_PUSH(s->arena, s->scratches, s->scratch_count, scratch);
    struct array_source *source = ARENA_NEW(s->arena, struct array_source);
    *source = (struct array_source){ .parameter = -1, .facts = &no_facts, .scratch = scratch };
    int64_t stride = element->size, alignment = stride | IR_SCRATCH_ALIGNMENT;
    struct array array = { .element = element,
                           .rank = rank,
                           .address = address,
                           .present = ir_int(&s->b, DT_BOOL, 1),
                           .alignment = alignment & -alignment,
                           .sources = arena_copy(s->arena, &source, 1, sizeof(struct array_source *)),
                           .source_count = 1 };
    for (int axis = rank - 1; axis >= 0; axis--) {
        array.extents[axis] = ir_int(&s->b, DT_I64, extents[axis]);
        array.strides[axis] = ir_int(&s->b, DT_I64, stride);
        array.traits[axis] = (struct axis_traits){ .origins = (uint8_t)(1U << axis), .is_narrow = true };
        stride *= bytes ? extents[axis] : 1;
    }
    clear(s, &array, scratch->bytes);
    return value_array(s, VALUE_ARRAY, array_copy(s, &array));
}

void require_current_scratch(struct spec *s, const struct array *array)
{
    for (int i = 0; i < array->source_count; i++)
        if (array->sources[i] == &expired_source)
            fail(s,
                 "this scratch array may come from an earlier iteration of a loop, and each iteration zeroes the same "
                 "memory again; call scratch() before the loop, twice if two arrays are to take turns");
}

void note_scratch_use(struct spec *s, const struct array *array, struct ir_op *op)
{
    for (int i = 0; i < array->source_count && is_scratch(array); i++)
        ARENA_PUSH(s->arena, array->sources[i]->scratch->uses, array->sources[i]->scratch->use_count, op);
}

const struct value *expire_scratch(struct spec *s, const struct value *value, int first)
{
    static const struct array_source *const sources[] = { &expired_source };
    if (first == s->scratch_count)
        return value;
    if (value_has_items(value) && value->holds_tiles) {
        const struct value **items = value_items(s, value->count);
        for (int i = 0; i < value->count; i++)
            items[i] = expire_scratch(s, value->items[i], first);
        return value_regroup(s, value, items);
    }
    for (int i = 0; value->kind == VALUE_ARRAY && is_scratch(value->array) && i < value->array->source_count; i++) {
        if (value->array->sources[i]->scratch->number >= first) {
            struct array *array = array_copy(s, value->array);
            array->sources = sources;
            array->source_count = 1;
            return value_array(s, VALUE_ARRAY, array);
        }
    }
    return value;
}

/* A use in a loop that the array was made before lasts for all of that loop. */
static int last_position(const struct scratch *scratch)
{
    int end = 0;
    for (int i = 0; i < scratch->use_count; i++) {
        const struct ir_op *last = scratch->uses[i];
        for (const struct ir_op *loop = last->mark ? ir_enclosing_loop(last->block) : NULL;
             loop && !ir_block_within(scratch->address->block, loop->regions[0]); loop = ir_enclosing_loop(loop->block))
            last = loop->regions[0]->last;
        end = last->mark > end ? last->mark : end;
    }
    return end;
}

static int offset_of(const struct scratch *scratch)
{
    return scratch->address->as.axis;
}

/* At the lowest offset that is free. */
static void fit_among(struct scratch **live, struct scratch *scratch)
{
    for (struct scratch **link = live; *link;) {
        if ((*link)->end < scratch->address->mark)
            *link = (*link)->next;
        else
            link = &(*link)->next;
    }
    int offset = 0;
    for (; *live && offset_of(*live) < offset + scratch->bytes; live = &(*live)->next)
        offset = offset_of(*live) + (*live)->bytes;
    scratch->address->as.axis = offset;
    scratch->next = *live;
    *live = scratch;
}

/* One that no argument has, if there is any; and those of the arrays whose bytes it takes over. */
static uint64_t alias_classes(struct spec *s, const struct scratch *scratch)
{
    int first = s->alias_classes < ALIAS_LIST_TABLES ? s->alias_classes : ALIAS_LIST_TABLES - 1;
    uint64_t aliases = UINT64_C(1) << (first + scratch->number % (ALIAS_LIST_TABLES - first));
    charge(s, scratch->number / 16);
    for (int i = 0; i < scratch->number; i++) {
        const struct scratch *other = s->scratches[i];
        if (offset_of(other) < offset_of(scratch) + scratch->bytes &&
            offset_of(scratch) < offset_of(other) + other->bytes)
            aliases |= other->aliases;
    }
    return aliases;
}

void place_scratch(struct spec *s)
{
    if (!s->scratch_count)
        return;
    /* Only the ops that are still in the kernel get positions. */
    struct scratch **all = s->scratches, *live = NULL;
    for (int i = 0; i < s->scratch_count; i++) {
        all[i]->address->mark = 0;
        for (int use = 0; use < all[i]->use_count; use++)
            all[i]->uses[use]->mark = 0;
    }
    struct ir_kernel *kernel = s->b.kernel;
    int position = 0;
    IR_WALK(op, kernel->body)
        op->mark = ++position;
    for (int i = 0; i < s->scratch_count; i++) {
        struct scratch *scratch = all[i];
        if (!scratch->address->mark)
            continue;
        scratch->end = last_position(scratch);
        fit_among(&live, scratch);
        int end = offset_of(scratch) + scratch->bytes;
        if (end > limit_of(&s->target))
            refuse_size(s, scratch->span, "the scratch arrays that are in use here take", end);
        kernel->scratch_bytes = end > kernel->scratch_bytes ? end : kernel->scratch_bytes;
        scratch->aliases = alias_classes(s, scratch);
        for (int use = 0; use < scratch->use_count; use++)
            if (ir_op_class(scratch->uses[use]) == IR_ACCESS)
                ir_access_view(scratch->uses[use])->as.view.aliases |= scratch->aliases;
    }
}
