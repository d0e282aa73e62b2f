#include "runtime/cache/key.h"

/* Bundles store hints in this order. */
static const struct {
    const char *name;
    size_t offset;
} hint_table[HINT_COUNT] = {
    { "num_warps", offsetof(struct ir_hints, num_warps) },
    { "num_stages", offsetof(struct ir_hints, num_stages) },
    { "num_ctas", offsetof(struct ir_hints, num_ctas) },
    { "occupancy", offsetof(struct ir_hints, occupancy) },
};

int hint_named(const char *name)
{
    for (int i = 0; i < HINT_COUNT; i++)
        if (strcmp(name, hint_table[i].name) == 0)
            return i;
    if (strcmp(name, WORKER_WARPS_HINT) == 0)
        return hint_at(offsetof(struct ir_hints, num_warps));
    return strcmp(name, OPT_LEVEL_HINT) == 0 ? IGNORED_HINT : -1;
}

int hint_at(size_t offset)
{
    for (int i = 0; i < HINT_COUNT; i++)
        if (offset == hint_table[i].offset)
            return i;
    return -1;
}

const char *hint_name(int hint)
{
    return hint_table[hint].name;
}

struct ir_hints hints_decode(uint64_t hints)
{
    struct ir_hints decoded = { 0 };
    for (int i = 0; i < HINT_COUNT; i++)
        *(int *)((char *)&decoded + hint_table[i].offset) = hint_get(hints, i);
    return decoded;
}

void words_grow(struct words *words, size_t extra)
{
    size_t capacity = 2 * words->capacity + extra;
    uint64_t *items = ARENA_ARRAY(words->arena, uint64_t, capacity);
    words->items = memcpy(items, words->items, words->count * sizeof *items);
    words->capacity = capacity;
}

/* With room for a terminator. */
static size_t words_for_text(size_t length)
{
    return length / sizeof(uint64_t) + 1;
}

void key_add_text(struct words *key, enum argument_kind kind, const char *chars, size_t length)
{
    key_add_head(key, kind, 0, length);
    uint64_t *words = words_extend(key, words_for_text(length));
    words[words_for_text(length) - 1] = 0;
    memcpy(words, chars, length);
}

void key_add_struct(struct words *key, const tile_struct *layout)
{
    const char *name = layout->name ? layout->name : "";
    key_add_text(key, ARG_STRING, name, strlen(name));
    words_add(key, layout->size);
    words_add(key, layout->nfields);
    for (size_t i = 0; i < layout->nfields; i++) {
        const tile_field *field = &layout->fields[i];
        key_add_text(key, ARG_STRING, field->name, strlen(field->name));
        key_add_head(key, ARG_DTYPE, field->dtype, field->offset);
    }
}

struct decoder {
    struct arena *arena;
    const uint64_t *next;
    struct array_facts **arrays;
    int array_count;
};

static const char *decode_text(struct decoder *decoder, size_t length)
{
    const char *text = arena_string(decoder->arena, (const char *)decoder->next, length);
    decoder->next += words_for_text(length);
    return text;
}

static const char *decode_name(struct decoder *decoder)
{
    return decode_text(decoder, *decoder->next++ >> 16);
}

static const struct element_type *decode_element(struct decoder *decoder, uint64_t head)
{
    tile_dtype dtype = head >> 8 & UINT8_MAX;
    if (dtype != UINT8_MAX)
        return dtype ? dtype_element(dtype) : NULL;
    struct element_type *element = ARENA_NEW(decoder->arena, struct element_type);
    const char *name = decode_name(decoder);
    element->name = *name ? name : NULL;
    element->size = (int64_t)*decoder->next++;
    element->field_count = (int)*decoder->next++;
    struct element_field *fields = ARENA_ARRAY(decoder->arena, struct element_field, element->field_count);
    for (int i = 0; i < element->field_count; i++) {
        fields[i].name = decode_name(decoder);
        uint64_t field_head = *decoder->next++;
        fields[i].offset = (int64_t)(field_head >> 16);
        fields[i].type = decode_element(decoder, field_head);
    }
    element->fields = fields;
    element_classify(element);
    return element;
}

static const struct array_facts *decode_facts(struct decoder *decoder, uint64_t detail,
                                              const struct element_type *element)
{
    struct array_layout layout = { (int)(detail & 15), (int)(detail >> 4 & 15) - 1, (unsigned)(detail >> 8) };
    struct array_facts *facts = ARENA_NEW(decoder->arena, struct array_facts);
    *facts = array_layout_facts(layout, element, decoder->array_count);
    ARENA_PUSH(decoder->arena, decoder->arrays, decoder->array_count, facts);
    return facts;
}

static const struct argument *decode_arguments(struct decoder *decoder, int count);

static struct argument decode_argument(struct decoder *decoder)
{
    uint64_t head = *decoder->next++, detail = head >> 16;
    struct argument argument = { .kind = (enum argument_kind)(head & UINT8_MAX) };
    argument.element = decode_element(decoder, head);
    switch (argument.kind) {
    case ARG_NONE:
    case ARG_DTYPE:
        break;
    case ARG_SCALAR:
        argument.is_untyped = detail;
        break;
    case ARG_BOOL:
    case ARG_INT:
    case ARG_FLOAT:
        argument.is_unsigned = detail;
        argument.bits = *decoder->next++;
        break;
    case ARG_COMPLEX:
    case ARG_TYPED:
        argument.bits = *decoder->next++;
        argument.imaginary_bits = *decoder->next++;
        break;
    case ARG_STRING:
    case ARG_ENUM:
    case ARG_FUNCTION:
        argument.length = detail;
        argument.text = decode_text(decoder, detail);
        break;
    case ARG_TUPLE:
        argument.item_count = (int)detail;
        argument.items = decode_arguments(decoder, argument.item_count);
        break;
    case ARG_ARRAY:
    case ARG_LIST:
        argument.array = decode_facts(decoder, detail, argument.element);
        break;
    }
    return argument;
}

static const struct argument *decode_arguments(struct decoder *decoder, int count)
{
    struct argument *arguments = ARENA_ARRAY(decoder->arena, struct argument, count);
    for (int i = 0; i < count; i++)
        arguments[i] = decode_argument(decoder);
    return arguments;
}

struct signature key_decode(struct arena *arena, const struct words *key, int count)
{
    struct decoder decoder = { .arena = arena, .next = key->items };
    struct signature signature = { count, decode_arguments(&decoder, count) };
    size_t classes = (size_t)(decoder.next - key->items) + 1;
    for (int i = 0; classes < key->count && i < decoder.array_count; i++)
        decoder.arrays[i]->alias_class = (int)key->items[classes + i];
    return signature;
}
