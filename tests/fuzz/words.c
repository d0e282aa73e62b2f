/* Changes text a word at a time, since a change to a byte seldom leaves a program that the specializer accepts. */
#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second, size_t second_size,
                                 uint8_t *out, size_t capacity, unsigned seed);

struct piece {
    const uint8_t *start;
    size_t size;
};

/* Values at which something tends to go wrong. */
static const char *const atoms[] = {
    "0",       "1",    "-1",   "2",       "3",        "2**31",   "2**63",        "2**64",    "-2**63", "0.5",
    "nan",     "2j",   "True", "None",    "()",       "(1,)",    "(2, 4)",       "(x, n)",   "'s'",    "f'{n}'",
    "...",     "int8", "bool", "uint64",  "bfloat16", "float64", "complex64",    "abs",      "bid(0)", "n > 0",
    "x[None]", "x.T",  "*()",  "axis=-1", "int8(3)",  "x > 0",   "lambda *v: x", "range(n)",
};

static int in_word(uint8_t byte)
{
    return isalnum(byte) || byte == '_';
}

/* A name or number, with its brackets half of the time; or nothing. */
static struct piece pick_word(const uint8_t *data, size_t size, unsigned *seed)
{
    size_t start = size ? (size_t)rand_r(seed) % size : 0;
    while (start < size && !in_word(data[start]))
        start++;
    while (start && in_word(data[start - 1]))
        start--;
    size_t end = start;
    while (end < size && in_word(data[end]))
        end++;
    if (end < size && (data[end] == '(' || data[end] == '[') && rand_r(seed) % 2) {
        int depth = 0;
        do
            depth += (data[end] == '(' || data[end] == '[') - (data[end] == ')' || data[end] == ']');
        while (++end < size && depth);
    }
    return (struct piece){ data + start, end - start };
}

/* `with` may lie within `data`. */
static size_t replace_a_word(uint8_t *data, size_t size, size_t capacity, struct piece with, unsigned *seed)
{
    uint8_t copy[256];
    struct piece old = pick_word(data, size, seed), other = pick_word(data, size, seed);
    old = other.start > old.start ? other : old; /* the last lines do the most, and break the least */
    size_t at = (size_t)(old.start - data);
    if (with.size > sizeof copy || size - old.size + with.size > capacity)
        return size;
    memcpy(copy, with.start, with.size);
    memmove(data + at + with.size, data + at + old.size, size - at - old.size);
    memcpy(data + at, copy, with.size);
    return size - old.size + with.size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    const char *atom = atoms[(size_t)rand_r(&seed) % (sizeof atoms / sizeof *atoms)];
    switch (rand_r(&seed) % 3) {
    case 0:
        return LLVMFuzzerMutate(data, size, capacity);
    case 1:
        return replace_a_word(data, size, capacity, pick_word(data, size, &seed), &seed);
    default:
        return replace_a_word(data, size, capacity, (struct piece){ (const uint8_t *)atom, strlen(atom) }, &seed);
    }
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second, size_t second_size,
                                 uint8_t *out, size_t capacity, unsigned seed)
{
    if (first_size > capacity)
        return 0;
    memcpy(out, first, first_size);
    return replace_a_word(out, first_size, capacity, pick_word(second, second_size, &seed), &seed);
}
