#include "tools/fill.h"

#include "tools/words.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum pattern { ARANGE, RAND, RANDN };
enum { CHUNK = 1024, RANDOM_INTEGERS = 100 };

/* SplitMix64 */
static uint64_t random_bits(struct scope *scope)
{
    uint64_t z = scope->random += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

/* In [0, 1), with no more bits than `dtype` has, so that nothing rounds up to 1. */
static double uniform(struct scope *scope, tile_dtype dtype)
{
    static const int precision[] = {
        [TILE_FLOAT16] = 11,       [TILE_BFLOAT16] = 8,      [TILE_FLOAT32] = 24,    [TILE_FLOAT64] = 53,
        [TILE_TFLOAT32] = 11,      [TILE_FLOAT8_E4M3FN] = 4, [TILE_FLOAT8_E5M2] = 3, [TILE_FLOAT8_E8M0FNU] = 1,
        [TILE_FLOAT8_E5M3FNU] = 4, [TILE_FLOAT4_E2M1FN] = 1
    };
    return (double)(random_bits(scope) >> (64 - precision[dtype])) / (double)(UINT64_C(1) << precision[dtype]);
}

/* Box and Muller's method. */
static double normal(struct scope *scope)
{
    double radius = sqrt(-2 * log(1 - uniform(scope, TILE_FLOAT64)));
    return radius * cos(2 * M_PI * uniform(scope, TILE_FLOAT64));
}

static double random_number(struct scope *scope, enum pattern pattern, tile_dtype dtype)
{
    if (dtype_is_real(dtype))
        return pattern == RAND ? uniform(scope, dtype) : normal(scope);
    if (pattern == RAND || dtype == TILE_BOOL)
        return (double)(random_bits(scope) % (dtype == TILE_BOOL ? 2 : RANDOM_INTEGERS));
    return round(10 * normal(scope));
}

/* Elements `first` onwards, at most a chunk of them, `stride` bytes apart. */
static void generate(struct scope *scope, enum pattern pattern, tile_dtype dtype, char *to, size_t stride,
                     int64_t first, int count)
{
    const tile_struct *layout = tile_dtype_struct(dtype);
    tile_dtype part = dtype_part(dtype);
    if (layout) {
        for (size_t i = 0; i < layout->nfields; i++)
            generate(scope, pattern, layout->fields[i].dtype, to + layout->fields[i].offset, stride, first, count);
    } else if (part) {
        generate(scope, pattern, part, to, stride, first, count);
        if (pattern != ARANGE)
            generate(scope, pattern, part, to + tile_dtype_size(part), stride, first, count);
    } else {
        union {
            int64_t integer;
            double real;
        } wide[CHUNK], narrow[CHUNK];
        for (int i = 0; i < count; i++) {
            if (pattern == ARANGE)
                wide[i].integer = first + i;
            else
                wide[i].real = random_number(scope, pattern, dtype);
        }
        convert_numbers(scope->tool, dtype, narrow, pattern == ARANGE ? TILE_INT64 : TILE_FLOAT64, wide, count);
        size_t size = tile_dtype_size(dtype);
        for (size_t i = 0; i < (size_t)count; i++)
            memcpy(to + i * stride, (char *)narrow + i * size, size);
    }
}

/* (1.0+2.0j), as it is printed: arithmetic would lose infinite parts and the sign of a zero. */
static bool read_complex(const char *text, double parts[2])
{
    char *middle, *end;
    if (*text != '(')
        return false;
    parts[0] = strtod(text + 1, &middle);
    parts[1] = strtod(middle, &end);
    return middle > text + 1 && (*middle == '+' || *middle == '-') && end > middle && strcmp(end, "j)") == 0;
}

/* As a scalar that has a dtype. */
static tile_arg read_number(struct scope *scope, const char *text)
{
    double parts[2];
    if (read_complex(text, parts))
        return tile_scalar(TILE_COMPLEX128, parts);
    bool is_integer = !text[strspn(text, "+-0123456789")] || strpbrk(text, "xX");
    tile_arg value = !is_integer && read_real(text, parts) ? tile_float(parts[0]) : scope_evaluate(scope, text);
    switch (value.kind) {
    case TILE_KIND_BOOL:
    case TILE_KIND_INT:
        return tile_scalar(value.flags & TILE_ARG_UNSIGNED ? TILE_UINT64 : TILE_INT64, &value.as.integer);
    case TILE_KIND_FLOAT:
        return tile_scalar(TILE_FLOAT64, &value.as.real);
    case TILE_KIND_COMPLEX:
        return tile_scalar(TILE_COMPLEX128, value.as.parts);
    case TILE_KIND_SCALAR:
        return value;
    default:
        tool_fail(scope->tool, "'%s' is not a number", text);
    }
}

/* A float rounds; anything else must be exact. */
static void store_number(struct scope *scope, tile_dtype dtype, char *to, const char *text)
{
    struct tool *tool = scope->tool;
    tile_arg number = read_number(scope, text);
    convert_numbers(tool, dtype, to, number.as.scalar.dtype, number.as.scalar.bytes, 1);
    if (dtype_part(dtype) || (dtype_is_real(dtype) && !dtype_part(number.as.scalar.dtype)))
        return;
    tile_arg stored = tile_vector(to, dtype, 1), given = tile_vector(number.as.scalar.bytes, number.as.scalar.dtype, 1);
    tile_comparison comparison = { .size = sizeof comparison };
    tool_check(tool, tile_compare(NULL, &stored, &given, NULL, &comparison, &tool->err));
    if (!comparison.equal)
        tool_fail(tool, "%s does not fit %s", text, tile_dtype_name(dtype));
}

/* A struct takes a tuple of its fields, or one number for them all. */
static void store_element(struct scope *scope, tile_dtype dtype, char *to, const char *text)
{
    const tile_struct *layout = tile_dtype_struct(dtype);
    if (!*text)
        tool_fail(scope->tool, "an element is missing");
    if (!layout) {
        store_number(scope, dtype, to, text);
        return;
    }
    if (!layout->nfields)
        tool_fail(scope->tool, "elements of dtype %s cannot be given as text", tile_dtype_name(dtype));
    const char *tuple = inside(scope->tool, text, '(');
    struct words fields = split(scope->tool, tuple ? tuple : "", ",");
    if (tuple && fields.count != layout->nfields)
        tool_fail(scope->tool, "the struct has %zu fields, but %s has %zu", layout->nfields, text, fields.count);
    for (size_t i = 0; i < layout->nfields; i++)
        store_element(scope, layout->fields[i].dtype, to + layout->fields[i].offset, tuple ? fields.items[i] : text);
}

void fill_array(struct scope *scope, const struct array *array, const char *text)
{
    static const char *const patterns[] = { [ARANGE] = "arange", [RAND] = "rand", [RANDN] = "randn" };
    size_t size = tile_dtype_size(array->dtype), count = (size_t)array_count(array);
    char *data = array->storage->host;
    for (enum pattern pattern = 0; pattern < LENGTH(patterns); pattern++) {
        if (strcmp(text, patterns[pattern]) == 0) {
            for (size_t i = 0; i < count; i += CHUNK)
                generate(scope, pattern, array->dtype, data + i * size, size, (int64_t)i,
                         count - i < CHUNK ? (int)(count - i) : CHUNK);
            return;
        }
    }
    if (!*text)
        tool_fail(scope->tool, "the fill is missing; elements come without brackets, as in int32[2,2]:1,2,3,4");
    if (!*skip_name(text, false) && !read_real(text, &(double){ 0 }) && !scope_can_evaluate(scope, text))
        tool_fail(scope->tool, "a fill is randn, rand, arange or numbers, not '%s'", text);
    struct words elements = split(scope->tool, text, ",");
    if (elements.count != 1 && elements.count != count)
        tool_fail(scope->tool, "%s has %zu elements, but %zu are given", array_describe(scope->tool, array), count,
                  elements.count);
    for (size_t i = 0; i < count; i++) {
        if (i < elements.count)
            store_element(scope, array->dtype, data + i * size, elements.items[i]);
        else
            memcpy(data + i * size, data, size);
    }
}

static void fill_axis(struct scope *scope, const struct array *array, int64_t *index, int axis, const char *text)
{
    struct tool *tool = scope->tool;
    const char *list = inside(tool, text, '[');
    if (!list != (axis == array->rank))
        tool_fail(tool, "the shapes differ: %s needs lists nested %d deep", array_describe(tool, array), array->rank);
    if (!list) {
        store_element(scope, array->dtype, array_at(array, index), text);
        return;
    }
    struct words items = split(tool, list, ",");
    if ((int64_t)items.count != array->shape[axis])
        tool_fail(tool, "the shapes differ: %s has %" PRId64 " items along axis %d, not %zu",
                  array_describe(tool, array), array->shape[axis], axis, items.count);
    for (index[axis] = 0; index[axis] < array->shape[axis]; index[axis]++)
        fill_axis(scope, array, index, axis + 1, items.items[index[axis]]);
}

void fill_nested(struct scope *scope, const struct array *array, const char *text)
{
    int64_t index[TILE_MAX_RANK];
    fill_axis(scope, array, index, 0, text);
}
