/* The byte format that cache entries, tuning results and bundles share: see docs/bundles.md. */
#ifndef TILE_RUNTIME_BUNDLE_WIRE_H
#define TILE_RUNTIME_BUNDLE_WIRE_H

#include "compiler/code.h"
#include "compiler/ir/hash.h"
#include "compiler/stored.h"
#include "runtime/task.h"

/* One function describes each record for both directions, so that they cannot drift apart. */
struct wire {
    struct task *task;
    struct arena *arena; /* for what is read */
    struct text *out;    /* NULL when reading */
    const unsigned char *next, *end;
};

struct wire wire_writer(struct task *task);
struct wire wire_reader(struct task *task, struct arena *arena, const void *bytes, size_t size);

static inline bool wire_is_reading(const struct wire *wire)
{
    return !wire->out;
}

/* Fails the task with TILE_EIO unless `valid`. */
void wire_require(struct wire *wire, bool valid);

/* Each writes its argument and returns it, or ignores it and returns what it read. */
int64_t wire_number(struct wire *wire, int64_t value);
int64_t wire_ranged(struct wire *wire, int64_t value, int64_t min, int64_t max);
bool wire_bool(struct wire *wire, bool value);
int wire_enum(struct wire *wire, const struct numbering *numbering, int value);
/* What is read is a terminated copy. */
const void *wire_bytes(struct wire *wire, const void *bytes, size_t *size);
const char *wire_string(struct wire *wire, const char *string);
/* Of items that follow. */
int wire_count(struct wire *wire, int count);
/* A count, and a new array for that many items: a copy of `items` when writing, else zeroed. */
void *wire_array(struct wire *wire, const void *items, int *count, size_t item_size);

/* A record is led by its length, so a reader skips whatever a later version adds at its end. */
struct wire wire_read_record(struct wire *wire);
void wire_write_record(struct wire *wire, const struct wire *record);

/* The code of a kernel that has `slot_count` slots. */
void wire_code(struct wire *wire, struct code *code, int slot_count);

struct ir_hash hash_bytes(const void *bytes, size_t size);

static inline bool hash_equal(struct ir_hash a, struct ir_hash b)
{
    return a.low == b.low && a.high == b.high;
}

#endif
