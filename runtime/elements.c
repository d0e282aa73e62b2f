/* tile_convert and tile_compare: two arrays, element by element, on the host. */
#include "compiler/ir/fold.h"
#include "runtime/abi_struct.h"
#include "runtime/dtype.h"
#include "runtime/error.h"
#include "runtime/launch/array.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold every int64 and float64 exactly");

/* A position in two arrays of one shape, which moves in C order. */
struct cursor {
    const struct array *first, *second;
    char *in_first, *in_second;
    int64_t index[TILE_MAX_RANK];
};

static bool advance(struct cursor *at)
{
    for (int axis = at->first->rank - 1; axis >= 0; axis--) {
        bool wraps = at->index[axis] + 1 == at->first->shape[axis];
        int64_t steps = wraps ? -at->index[axis] : 1;
        at->index[axis] += steps;
        at->in_first += steps * at->first->strides[axis];
        at->in_second += steps * at->second->strides[axis];
        if (!wraps)
            return true;
    }
    return false;
}

static tile_status resolve(const tile_arg *arg, const char *name, bool on_host, struct array *array, tile_error *err)
{
    const char *problem = arg && arg_is_array(arg) ? array_resolve(arg, array) : "is not an array";
    if (!problem && on_host && array->device_type == DLPACK_CUDA)
        problem = "is not in host memory";
    return problem ? FAIL(err, TILE_EARG, "`%s` %s", name, problem) : TILE_OK;
}

static bool same_shape(const struct array *a, const struct array *b)
{
    return a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

/* Whether the elements of two dtypes can be paired up; if `strict`, whether they are one dtype. */
static bool comparable(tile_dtype a, tile_dtype b, bool strict)
{
    const tile_struct *x = tile_dtype_struct(a), *y = tile_dtype_struct(b);
    if (!x || !y)
        return !x && !y && (a == b || !strict);
    if (x->nfields != y->nfields || ((strict || !x->nfields) && x->size != y->size))
        return false;
    if (!x->nfields)
        return true;
    for (const tile_field *f = x->fields, *g = y->fields; f != x->fields + x->nfields; f++, g++)
        if (strcmp(f->name, g->name) != 0 || (strict && f->offset != g->offset) ||
            !comparable(f->dtype, g->dtype, strict))
            return false;
    return true;
}

/* A built-in dtype, as one or two scalars. */
struct number_type {
    enum dtype part;
    bool is_complex;
};

static struct number_type number_type(tile_dtype dtype)
{
    const struct element_type *element = dtype_element(dtype);
    return (struct number_type){ element->dtype, element->kind == ELEMENT_COMPLEX };
}

/* Part 1 of a real number is zero. */
static uint64_t load_part(struct number_type type, const char *element, int part)
{
    uint64_t bits = 0;
    size_t size = (size_t)dtype_size(type.part);
    if (part == 0 || type.is_complex)
        memcpy(&bits, element + (size_t)part * size, size);
    return type.part == DT_BOOL ? bits != 0 : bits;
}

static void convert_element(struct number_type to, char *target, struct number_type from, const char *source)
{
    uint64_t parts[2] = { fold_cast(from.part, to.part, load_part(from, source, 0), ROUND_NEAREST) };
    if (from.is_complex)
        parts[1] = fold_cast(from.part, to.part, load_part(from, source, 1), ROUND_NEAREST);
    if (to.part == DT_BOOL)
        parts[0] |= parts[1];
    size_t size = (size_t)dtype_size(to.part);
    for (size_t part = 0; part <= to.is_complex; part++)
        memcpy(target + part * size, &parts[part], size);
}

tile_status tile_convert(const tile_arg *to, const tile_arg *from, tile_error *err)
{
    struct array target, source;
    TRY(resolve(to, "to", true, &target, err));
    TRY(resolve(from, "from", true, &source, err));
    if (target.read_only)
        return FAIL(err, TILE_EARG, "`to` is read-only");
    if (!same_shape(&target, &source))
        return FAIL(err, TILE_EARG, "`to` and `from` have different shapes");
    bool same = comparable(target.dtype, source.dtype, true);
    if (!same && !(dtype_is_builtin(target.dtype) && dtype_is_builtin(source.dtype)))
        return FAIL(err, TILE_EARG, "cannot convert %s to %s", tile_dtype_name(source.dtype),
                    tile_dtype_name(target.dtype));

    struct cursor at = { &target, &source, target.data, source.data, { 0 } };
    for (bool more = !target.empty; more; more = advance(&at)) {
        if (same)
            memmove(at.in_first, at.in_second, (size_t)target.item_size);
        else
            convert_element(number_type(target.dtype), at.in_first, number_type(source.dtype), at.in_second);
    }
    return TILE_OK;
}

static long double exact_part(struct number_type type, const char *element, int part)
{
    uint64_t bits = load_part(type, element, part);
    if (dtype_is_float(type.part))
        return fold_to_double(type.part, bits);
    return dtype_is_signed(type.part) ? (long double)fold_to_int(type.part, bits) : (long double)bits;
}

/* How far a is from b; 0 if they match, and infinite if only one is finite. */
static long double number_mismatch(struct number_type a_type, const char *a, struct number_type b_type, const char *b,
                                   const tile_compare_opts *opts)
{
    long double gap[2], wanted[2];
    for (int part = 0; part < 2; part++) {
        long double x = exact_part(a_type, a, part), y = exact_part(b_type, b, part);
        gap[part] = x == y || (isnan(x) && isnan(y)) ? 0 : fabsl(x - y);
        wanted[part] = isfinite(y) ? y : 0;
        if (!isfinite(gap[part]))
            return INFINITY;
    }
    bool real = gap[1] == 0 && wanted[1] == 0;
    long double distance = real ? gap[0] : hypotl(gap[0], gap[1]);
    long double size = real ? fabsl(wanted[0]) : hypotl(wanted[0], wanted[1]);
    return distance <= opts->atol + (size > 0 ? opts->rtol * size : 0) ? 0 : distance;
}

static long double mismatch(tile_dtype a_dtype, const char *a, tile_dtype b_dtype, const char *b,
                            const tile_compare_opts *opts)
{
    if (a_dtype == b_dtype && memcmp(a, b, tile_dtype_size(a_dtype)) == 0)
        return 0;
    const tile_struct *x = tile_dtype_struct(a_dtype), *y = tile_dtype_struct(b_dtype);
    if (!x)
        return number_mismatch(number_type(a_dtype), a, number_type(b_dtype), b, opts);
    if (!x->nfields)
        return memcmp(a, b, x->size) == 0 ? 0 : INFINITY;
    long double worst = 0;
    for (const tile_field *f = x->fields, *g = y->fields; f != x->fields + x->nfields; f++, g++)
        worst = fmaxl(worst, mismatch(f->dtype, a + f->offset, g->dtype, b + g->offset, opts));
    return worst;
}

static void compare_on_host(const struct array *a, const struct array *b, const tile_compare_opts *opts,
                            tile_comparison *result)
{
    long double worst = 0;
    struct cursor at = { a, b, a->data, b->data, { 0 } };
    for (bool more = !a->empty; more; more = advance(&at)) {
        long double distance = mismatch(a->dtype, at.in_first, b->dtype, at.in_second, opts);
        result->mismatches += distance > 0;
        if (distance > worst) {
            worst = distance;
            memcpy(result->worst, at.index, sizeof at.index);
        }
    }
    result->equal = !result->mismatches;
}

/* Points `array` at a copy in host memory, which `*copy` owns. */
static tile_status stage(tile_device *device, struct array *array, char **copy, tile_error *err)
{
    if (!device || array->empty || strcmp(tile_device_name(device), "cpu") == 0)
        return TILE_OK;
    size_t size = (size_t)(array->high - array->low);
    if (!(*copy = malloc(size)))
        return FAIL_NO_MEMORY(err);
    TRY(tile_copy(device, *copy, array->data + array->low, size, NULL, err));
    array->data = *copy - array->low;
    return TILE_OK;
}

static tile_status compare_staged(tile_device *device, struct array *a, struct array *b, const tile_compare_opts *opts,
                                  tile_comparison *result, tile_error *err)
{
    char *copies[2] = { NULL, NULL };
    tile_status status = stage(device, a, &copies[0], err);
    if (status == TILE_OK)
        status = stage(device, b, &copies[1], err);
    if (status == TILE_OK)
        compare_on_host(a, b, opts, result);
    free(copies[0]);
    free(copies[1]);
    return status;
}

tile_status tile_compare(tile_device *device, const tile_arg *a, const tile_arg *b, const tile_compare_opts *opts,
                         tile_comparison *result, tile_error *err)
{
    tile_compare_opts options;
    TRY(abi_struct_read(&options, sizeof options, opts, err));
    if (!result)
        return FAIL(err, TILE_EARG, "`result` is NULL");
    TRY(abi_struct_check(result, sizeof *result, err));
    if (!(options.rtol >= 0 && options.atol >= 0))
        return FAIL(err, TILE_EARG, "a tolerance cannot be negative or NaN");
    struct array first, second;
    TRY(resolve(a, "a", !device, &first, err));
    TRY(resolve(b, "b", !device, &second, err));
    tile_comparison comparison = { 0 };
    if (same_shape(&first, &second) && comparable(first.dtype, second.dtype, options.strict))
        TRY(compare_staged(device, &first, &second, &options, &comparison, err));
    abi_struct_write(result, &comparison, sizeof comparison);
    return TILE_OK;
}
