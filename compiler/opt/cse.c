/* Reuses the result of an equal op that has no effect and no region, from this block or one around it. */
#include "compiler/ir/hash.h"
#include "compiler/opt/passes.h"

#include <string.h>

struct entry {
    const struct ir_op *op;
    uint64_t hash;
    struct entry *next; /* in the same bucket */
};

/* The entries form a stack, so that a block's own can be forgotten when it ends. */
struct table {
    struct entry **buckets, *entries;
    uint64_t bucket_mask;
    int count;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* Operands that commute are taken in the order of their ids. */
static const struct ir_value *operand(const struct ir_op *op, int index)
{
    bool swapped = ir_commutes(op->code) && op->operands[0]->id > op->operands[1]->id;
    return op->operands[index ^ swapped];
}

static uint64_t hash_op(const struct ir_op *op, const struct ir_attribute_key *key)
{
    const struct ir_value *result = op->results[0];
    uint64_t hash = mix(op->code, (uint64_t)result->dtype << 32);
    for (int axis = 0; axis < result->shape.rank; axis++)
        hash = mix(hash, (uint64_t)result->shape.dims[axis]);
    for (int i = 0; i < op->noperands; i++)
        hash = mix(hash, (uint64_t)operand(op, i)->id);
    for (int i = 0; i < key->count; i++)
        hash = mix(hash, (uint64_t)key->words[i]);
    for (int64_t i = 0; op->code == IR_TABLE && i < ir_shape_size(&result->shape); i++)
        hash = mix(hash, ir_table_element(op, i));
    return hash;
}

static bool are_equal(const struct ir_op *op, const struct ir_attribute_key *key, const struct ir_op *other)
{
    if (op->code != other->code || op->noperands != other->noperands ||
        op->results[0]->dtype != other->results[0]->dtype ||
        !ir_shape_equal(&op->results[0]->shape, &other->results[0]->shape))
        return false;
    for (int i = 0; i < op->noperands; i++)
        if (operand(op, i) != operand(other, i))
            return false;
    if (op->code == IR_TABLE)
        return memcmp(op->as.table, other->as.table, ir_table_bytes(op)) == 0;
    struct ir_attribute_key other_key;
    ir_attribute_key(other, &other_key);
    return memcmp(key->words, other_key.words, (size_t)key->count * sizeof key->words[0]) == 0;
}

static const struct ir_op *find_or_add(struct table *table, const struct ir_op *op)
{
    struct ir_attribute_key key;
    ir_attribute_key(op, &key);
    uint64_t hash = hash_op(op, &key);
    struct entry **bucket = &table->buckets[hash & table->bucket_mask];
    for (const struct entry *entry = *bucket; entry; entry = entry->next)
        if (entry->hash == hash && are_equal(op, &key, entry->op))
            return entry->op;
    table->entries[table->count] = (struct entry){ .op = op, .hash = hash, .next = *bucket };
    *bucket = &table->entries[table->count++];
    return op;
}

static void forget_block(struct table *table, const struct ir_block *block)
{
    while (table->count && table->entries[table->count - 1].op->block == block) {
        const struct entry *entry = &table->entries[--table->count];
        table->buckets[entry->hash & table->bucket_mask] = entry->next;
    }
}

bool opt_cse(struct ir_kernel *kernel)
{
    size_t op_count = 0;
    IR_WALK(op, kernel->body)
        op_count++;
    size_t bucket_count = (size_t)2 << (63 - __builtin_clzll(op_count | 1));
    struct table table = { .buckets = ARENA_ARRAY(kernel->arena, struct entry *, bucket_count),
                           .entries = ARENA_ARRAY(kernel->arena, struct entry, op_count),
                           .bucket_mask = bucket_count - 1 };
    bool changed = false;
    IR_WALK(op, kernel->body) {
        ir_resolve_operands(op);
        if (op->code == IR_YIELD)
            forget_block(&table, op->block);
        if (!opt_is_simple(op))
            continue;
        const struct ir_op *first = find_or_add(&table, op);
        if (first != op) {
            ir_replace(op->results[0], first->results[0]);
            ir_op_erase(op);
            changed = true;
        }
    }
    return changed;
}
