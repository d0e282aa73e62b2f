/* What each kind of parameter accepts, and how an argument becomes key words and slots. */
#include "compiler/ir/fold.h"
#include "runtime/launch/pack.h"
#include "runtime/module/value.h"

#include <inttypes.h>
#include <math.h>

enum { MAX_TUPLE_DEPTH = 200, MAX_ITEMS = 1 << 20, LARGEST_SAMPLE_BITS = 16 };

/* A number by its value: ARG_BOOL, ARG_INT, ARG_FLOAT or ARG_COMPLEX, with the bits that struct argument gives it. */
struct number {
    enum argument_kind kind;
    uint64_t bits, imaginary_bits;
    bool is_unsigned; /* and above INT64_MAX */
};

static const struct spec_parameter *parameter_of(const struct pack *pack)
{
    return &pack->kernel->info.parameters[pack->parameter];
}

const char *pack_describe(const struct pack *pack, const tile_arg *arg)
{
    static const char *const kinds[] = {
        [TILE_KIND_NONE] = "None",       [TILE_KIND_BOOL] = "a bool",         [TILE_KIND_INT] = "an int",
        [TILE_KIND_FLOAT] = "a float",   [TILE_KIND_COMPLEX] = "a complex",   [TILE_KIND_STR] = "a str",
        [TILE_KIND_DTYPE] = "a dtype",   [TILE_KIND_ENUM] = "an enum member", [TILE_KIND_FUNCTION] = "a function",
        [TILE_KIND_TUPLE] = "a tuple",   [TILE_KIND_LIST] = "a list",         [TILE_KIND_ARRAY] = "an array",
        [TILE_KIND_DLPACK] = "an array",
    };
    if (arg->kind == TILE_KIND_SCALAR && tile_dtype_name(arg->as.scalar.dtype))
        return arena_printf(&pack->task->arena, "a scalar of dtype %s", tile_dtype_name(arg->as.scalar.dtype));
    if (arg->kind == TILE_KIND_ABSTRACT)
        return arg->as.abstract.rank < 0 ? "a run-time scalar" : "an array";
    if (arg->kind < COUNT_OF(kinds) && kinds[arg->kind])
        return kinds[arg->kind];
    pack_refuse(pack, "is not a valid tile_arg");
}

/* Of a run-time scalar, or 0. An array that lends its dtype has been packed, and so is valid. */
static tile_dtype declared_dtype(const struct pack *pack)
{
    const struct parameter *parameter = &pack->kernel->parameters[pack->parameter];
    if (!parameter->dtype_source)
        return parameter->reflection.dtype;
    const tile_arg *source = pack->given[parameter->dtype_source - 1];
    source = source && source->kind == TILE_KIND_LIST ? source->as.sequence.items : source;
    if (!source || !arg_is_any_array(source))
        pack_refuse(pack, "takes its dtype from '%s', which is not an array",
                    pack->kernel->info.parameters[parameter->dtype_source - 1].name);
    if (source->kind != TILE_KIND_DLPACK)
        return source->kind == TILE_KIND_ARRAY ? source->as.array.dtype : source->as.abstract.dtype;
    struct array array;
    return array_resolve(source, &array) ? 0 : array.dtype;
}

static _Noreturn void refuse_kind(const struct pack *pack, const tile_arg *arg)
{
    const struct spec_parameter *parameter = parameter_of(pack);
    bool constant_only = arg->kind == TILE_KIND_NONE || (arg->kind >= TILE_KIND_STR && arg->kind <= TILE_KIND_FUNCTION);
    if (constant_only && parameter->kind != PARAMETER_CONSTANT)
        pack_refuse(pack, "is %s, which only a Constant parameter accepts", pack_describe(pack, arg));
    const char *borrowed =
        pack->kernel->parameters[pack->parameter].dtype_source ? tile_dtype_name(declared_dtype(pack)) : NULL;
    pack_refuse(pack, "is %s, but the parameter is declared as %s%s%s", pack_describe(pack, arg), parameter->annotation,
                borrowed ? ", which is " : "", borrowed ? borrowed : "");
}

void pack_require_dtype(const struct pack *pack, tile_dtype dtype)
{
    if (!dtype_is_builtin(dtype) && dtype_problem(dtype))
        pack_refuse(pack, "%s", dtype_problem(dtype));
}

static inline void require_known_flags(const struct pack *pack, const tile_arg *arg)
{
    if (!arg_flags_are_known(arg))
        pack_refuse(pack, UNKNOWN_FLAGS);
}

static void require_items(const struct pack *pack, const tile_arg *arg, int depth)
{
    if (depth == MAX_TUPLE_DEPTH || arg->as.sequence.count > MAX_ITEMS)
        pack_refuse(pack, "nests more than %d deep, or has more than %d items", MAX_TUPLE_DEPTH, MAX_ITEMS);
    if (arg->as.sequence.count && !arg->as.sequence.items)
        pack_refuse(pack, "has items that are NULL");
}

static const tile_arg *next_result(struct pack *pack, tile_dtype dtype, tile_arg *arg)
{
    arg->kind = dtype == TILE_BOOL ? TILE_KIND_BOOL : dtype == TILE_FLOAT64 ? TILE_KIND_FLOAT : TILE_KIND_INT;
    arg->flags = 0;
    arg->as.integer = (int64_t)*pack->results++;
    return arg;
}

/* Numbers */

static uint64_t read_part(const unsigned char *bytes, enum dtype dtype)
{
    uint64_t bits = 0;
    memcpy(&bits, bytes, dtype_size(dtype));
    return dtype == DT_BOOL ? bits != 0 : bits;
}

static struct number number_of_scalar(const tile_arg *arg)
{
    const struct element_type *element = dtype_element(arg->as.scalar.dtype);
    enum dtype dtype = element->dtype;
    uint64_t bits = read_part(arg->as.scalar.bytes, dtype);
    if (!dtype_is_float(dtype))
        return (struct number){ .kind = dtype == DT_BOOL ? ARG_BOOL : ARG_INT,
                                .bits = dtype_is_signed(dtype) ? (uint64_t)fold_to_int(dtype, bits) : bits,
                                .is_unsigned = dtype == DT_U64 && bits > INT64_MAX };
    struct number number = { .kind = ARG_FLOAT, .bits = fold_cast(dtype, DT_F64, bits, ROUND_NEAREST) };
    if (element->kind == ELEMENT_COMPLEX) {
        bits = read_part(arg->as.scalar.bytes + dtype_size(dtype), dtype);
        number.kind = ARG_COMPLEX;
        number.imaginary_bits = fold_cast(dtype, DT_F64, bits, ROUND_NEAREST);
    }
    return number;
}

/* Its kind is ARG_NONE if `arg` is no number. */
static inline struct number number_of(const tile_arg *arg)
{
    uint64_t bits = arg->as.reserved[0];
    switch (arg->kind) {
    case TILE_KIND_BOOL:
        return (struct number){ .kind = ARG_BOOL, .bits = bits != 0 };
    case TILE_KIND_INT:
        return (struct number){ ARG_INT, bits, 0, arg->flags & TILE_ARG_UNSIGNED && bits > INT64_MAX };
    case TILE_KIND_FLOAT:
        return (struct number){ .kind = ARG_FLOAT, .bits = bits };
    case TILE_KIND_COMPLEX:
        return (struct number){ ARG_COMPLEX, bits, arg->as.reserved[1], false };
    default:
        if (arg->kind == TILE_KIND_SCALAR && dtype_is_builtin(arg->as.scalar.dtype))
            return number_of_scalar(arg);
        return (struct number){ .kind = ARG_NONE };
    }
}

static uint64_t real_part_as(struct number number, enum dtype dtype)
{
    enum dtype from = number.kind >= ARG_FLOAT ? DT_F64 : number.is_unsigned ? DT_U64 : DT_I64;
    return fold_cast(from, dtype, number.bits, ROUND_NEAREST);
}

static bool integer_fits(struct number number, enum dtype dtype)
{
    int spare = dtype == DT_BOOL ? 63 : 64 - 8 * dtype_size(dtype);
    if (dtype_is_signed(dtype))
        return !number.is_unsigned && (int64_t)(number.bits << spare) >> spare == (int64_t)number.bits;
    return (number.is_unsigned || (int64_t)number.bits >= 0) && number.bits << spare >> spare == number.bits;
}

static _Noreturn void refuse_integer(const struct pack *pack, struct number number, enum dtype dtype)
{
    bool negative = !number.is_unsigned && (int64_t)number.bits < 0;
    const char *wider = number.is_unsigned ? "uint64" : "int64";
    pack_refuse(pack, "is %s%" PRIu64 ", which does not fit %s%s", negative ? "-" : "",
                negative ? -number.bits : number.bits, dtype_name(dtype),
                dtype == DT_I32 ? arena_printf(&pack->task->arena,
                                               "; declare the parameter as %s, or pass a scalar of that dtype", wider)
                                : "");
}

/* Constants */

static uint64_t with_one_nan(enum dtype dtype, uint64_t bits)
{
    return dtype_is_float(dtype) && isnan(fold_to_double(dtype, bits)) ? fold_from_double(dtype, NAN) : bits;
}

static inline void add_loose(struct pack *pack, struct number number)
{
    key_add_head(&pack->key, number.kind, 0, number.is_unsigned);
    words_add(&pack->key, number.kind >= ARG_FLOAT ? with_one_nan(DT_F64, number.bits) : number.bits);
    if (number.kind == ARG_COMPLEX)
        words_add(&pack->key, with_one_nan(DT_F64, number.imaginary_bits));
}

static void add_typed(struct pack *pack, const tile_arg *arg)
{
    const struct element_type *element = dtype_element(arg->as.scalar.dtype);
    const unsigned char *bytes = arg->as.scalar.bytes;
    enum dtype part = element->dtype;
    key_add_head(&pack->key, ARG_TYPED, arg->as.scalar.dtype, 0);
    words_add(&pack->key, with_one_nan(part, read_part(bytes, part)));
    words_add(&pack->key,
              element->kind == ELEMENT_COMPLEX ? with_one_nan(part, read_part(bytes + dtype_size(part), part)) : 0);
}

static void add_constant_number(struct pack *pack, const tile_arg *arg, enum constant_kind wanted)
{
    static const enum constant_kind own_kinds[] = {
        [ARG_BOOL] = CONSTANT_BOOL, [ARG_INT] = CONSTANT_INT, [ARG_FLOAT] = CONSTANT_FLOAT, [ARG_COMPLEX] = CONSTANT_ANY
    };
    struct number number = number_of(arg);
    if (number.kind == ARG_NONE)
        refuse_kind(pack, arg);
    if (wanted == CONSTANT_ANY || wanted == own_kinds[number.kind]) {
        if (arg->kind == TILE_KIND_SCALAR)
            add_typed(pack, arg);
        else
            add_loose(pack, number);
    } else if (wanted == CONSTANT_INT && number.kind == ARG_BOOL) {
        add_loose(pack, (struct number){ .kind = ARG_INT, .bits = number.bits });
    } else if (wanted == CONSTANT_FLOAT && number.kind < ARG_FLOAT) {
        add_loose(pack, (struct number){ .kind = ARG_FLOAT, .bits = real_part_as(number, DT_F64) });
    } else {
        refuse_kind(pack, arg);
    }
}

static void add_text(struct pack *pack, const tile_arg *arg, enum argument_kind kind)
{
    if (!arg->as.text.chars || arg->as.text.length > SOURCE_MAX_BYTES)
        pack_refuse(pack, "has text that is NULL, or longer than 16 MiB");
    key_add_text(&pack->key, kind, arg->as.text.chars, arg->as.text.length);
}

static void add_constant(struct pack *pack, const tile_arg *arg, enum constant_kind wanted, int depth)
{
    bool any = wanted == CONSTANT_ANY;
    require_known_flags(pack, arg);
    if (arg->kind == KIND_RESULT && pack->results) {
        tile_arg result;
        add_constant_number(pack, next_result(pack, arg->as.dtype, &result), wanted);
    } else if (arg->kind == TILE_KIND_NONE && any) {
        key_add_head(&pack->key, ARG_NONE, 0, 0);
    } else if (arg->kind == TILE_KIND_STR && (any || wanted == CONSTANT_STRING)) {
        add_text(pack, arg, ARG_STRING);
    } else if (arg->kind == TILE_KIND_ENUM && (any || wanted == CONSTANT_ENUM)) {
        add_text(pack, arg, ARG_ENUM);
    } else if (arg->kind == TILE_KIND_FUNCTION && any) {
        add_text(pack, arg, ARG_FUNCTION);
    } else if (arg->kind == TILE_KIND_DTYPE && (any || wanted == CONSTANT_DTYPE)) {
        pack_require_dtype(pack, arg->as.dtype);
        key_add_head(&pack->key, ARG_DTYPE, arg->as.dtype, 0);
    } else if (arg->kind == TILE_KIND_TUPLE && (any || wanted == CONSTANT_TUPLE)) {
        require_items(pack, arg, depth);
        key_add_head(&pack->key, ARG_TUPLE, 0, arg->as.sequence.count);
        for (size_t i = 0; i < arg->as.sequence.count; i++)
            add_constant(pack, &arg->as.sequence.items[i], CONSTANT_ANY, depth + 1);
    } else {
        add_constant_number(pack, arg, wanted);
    }
}

/* Run-time scalars */

/* Defaults test both magnitude and divisibility, so each power of two gets a random number of further bits. */
int64_t sample_extent(uint64_t *seed)
{
    *seed = hash_words(*seed, &(uint64_t){ 1 }, 1);
    uint64_t power = UINT64_C(1) << *seed % (LARGEST_SAMPLE_BITS + 1);
    uint64_t grain = UINT64_C(1) << (*seed >> 16) % (LARGEST_SAMPLE_BITS + 1);
    return (int64_t)(power + (*seed >> 32) % power / grain * grain);
}

int64_t pack_sample(struct pack *pack)
{
    struct sampler *sampler = pack->sampler;
    if (!sampler)
        pack_refuse(pack, "is only a type, but a launch needs a value");
    pack->abstract = true;
    int64_t drawn = sample_extent(&sampler->seed);
    return sampler->value ? sampler->value : drawn;
}

/* A slot for each scalar in a value of `dtype`. With no `bytes`, each is a sample. */
static void add_parts(struct pack *pack, tile_dtype dtype, const unsigned char *bytes)
{
    const tile_struct *layout = tile_dtype_struct(dtype);
    for (size_t i = 0; layout && i < layout->nfields; i++)
        add_parts(pack, layout->fields[i].dtype, bytes ? bytes + layout->fields[i].offset : NULL);
    if (layout)
        return;
    enum dtype part = dtype_element(dtype)->dtype;
    for (int offset = 0; offset < dtype_element(dtype)->size; offset += dtype_size(part))
        words_add(&pack->slots, bytes ? read_part(bytes + offset, part) : fold_from_int(part, pack_sample(pack)));
}

static void add_converted(struct pack *pack, const tile_arg *arg, tile_dtype dtype)
{
    struct number number = number_of(arg);
    if (number.kind == ARG_NONE || !dtype_is_builtin(dtype))
        refuse_kind(pack, arg);
    const struct element_type *element = dtype_element(dtype);
    bool is_complex = element->kind == ELEMENT_COMPLEX, is_float = dtype_is_float(element->dtype);
    if (number.kind > (is_complex ? ARG_COMPLEX : is_float ? ARG_FLOAT : ARG_INT))
        refuse_kind(pack, arg);
    if (!is_float && !integer_fits(number, element->dtype))
        refuse_integer(pack, number, element->dtype);
    words_add(&pack->slots, is_float ? real_part_as(number, element->dtype) : number.bits);
    if (is_complex)
        words_add(&pack->slots, fold_cast(DT_F64, element->dtype, number.imaginary_bits, ROUND_NEAREST));
}

static tile_dtype own_dtype(const struct pack *pack, const tile_arg *arg)
{
    static const unsigned char loose[] = { [TILE_KIND_BOOL] = TILE_BOOL,
                                           [TILE_KIND_INT] = TILE_INT32,
                                           [TILE_KIND_FLOAT] = TILE_FLOAT32,
                                           [TILE_KIND_COMPLEX] = TILE_COMPLEX64 };
    if (arg->kind < COUNT_OF(loose) && loose[arg->kind])
        return loose[arg->kind];
    if (arg->kind != TILE_KIND_SCALAR && (arg->kind != TILE_KIND_ABSTRACT || arg->as.abstract.rank >= 0))
        refuse_kind(pack, arg);
    tile_dtype dtype = arg->kind == TILE_KIND_SCALAR ? arg->as.scalar.dtype : arg->as.abstract.dtype;
    pack_require_dtype(pack, dtype);
    if (arg->kind == TILE_KIND_SCALAR && tile_dtype_size(dtype) > sizeof arg->as.scalar.bytes)
        pack_refuse(pack, "is a struct of more than %zu bytes; pass it in an array", sizeof arg->as.scalar.bytes);
    return dtype;
}

static void add_untyped(struct pack *pack, const tile_arg *arg, tile_dtype dtype)
{
    key_add_head(&pack->key, ARG_SCALAR, dtype, true);
    bool is_sample = arg->kind == TILE_KIND_ABSTRACT;
    struct number number = is_sample ? (struct number){ .kind = ARG_INT, .bits = pack_sample(pack) } : number_of(arg);
    if (number.kind == ARG_COMPLEX && dtype != TILE_COMPLEX64)
        refuse_kind(pack, arg);
    words_add(&pack->slots, real_part_as(number, DT_F32));
    words_add(&pack->slots, real_part_as(number, DT_F64));
    if (dtype == TILE_COMPLEX64) {
        words_add(&pack->slots, fold_cast(DT_F64, DT_F32, number.imaginary_bits, ROUND_NEAREST));
        words_add(&pack->slots, number.imaginary_bits);
    }
}

static bool is_untyped(const struct pack *pack, const tile_arg *arg)
{
    const struct parameter *parameter = &pack->kernel->parameters[pack->parameter];
    if (arg->kind == TILE_KIND_ABSTRACT && arg->as.abstract.layout && strcmp(arg->as.abstract.layout, "untyped") == 0)
        return parameter->keeps_untyped;
    return arg->kind == TILE_KIND_FLOAT || arg->kind == TILE_KIND_COMPLEX ? parameter->keeps_untyped
                                                                          : parameter->makes_untyped;
}

/* `declared` may be 0. A struct keeps its own dtype, which the specializer compares with the declared one. */
static void add_scalar(struct pack *pack, const tile_arg *arg, tile_dtype declared)
{
    tile_dtype own = own_dtype(pack, arg), dtype = declared && dtype_is_builtin(own) ? declared : own;
    if (dtype_is_builtin(declared) && !dtype_is_builtin(own))
        refuse_kind(pack, arg);
    if (pack->kernel->info.is_host && !declared && dtype == TILE_INT32)
        dtype = TILE_INT64;
    if ((dtype == TILE_FLOAT32 || dtype == TILE_COMPLEX64) && is_untyped(pack, arg)) {
        add_untyped(pack, arg, dtype);
        return;
    }
    key_add_head(&pack->key, ARG_SCALAR, dtype, 0);
    if (arg->kind == TILE_KIND_ABSTRACT)
        add_parts(pack, dtype, NULL);
    else if (arg->kind == TILE_KIND_SCALAR && own == dtype)
        add_parts(pack, dtype, arg->as.scalar.bytes);
    else
        add_converted(pack, arg, dtype);
}

/* Not a dtype, which in a list of instances stands for any scalar. */
static bool is_host_constant(const struct pack *pack, const tile_arg *arg)
{
    return pack->kernel->info.is_host && (arg->kind == TILE_KIND_NONE || arg->kind == TILE_KIND_STR ||
                                          arg->kind == TILE_KIND_ENUM || arg->kind == TILE_KIND_FUNCTION);
}

static void add_run_time(struct pack *pack, const tile_arg *arg, const struct spec_parameter *parameter, int depth)
{
    bool any = parameter->kind == PARAMETER_ANY || parameter->indexed_with_int64;
    require_known_flags(pack, arg);
    if (arg_is_any_array(arg) && parameter->kind != PARAMETER_SCALAR) {
        pack_array(pack, arg);
    } else if (arg->kind == TILE_KIND_LIST && any) {
        require_items(pack, arg, 0);
        pack_list(pack, arg);
    } else if (arg->kind == TILE_KIND_TUPLE && any) {
        require_items(pack, arg, depth);
        key_add_head(&pack->key, ARG_TUPLE, 0, arg->as.sequence.count);
        for (size_t i = 0; i < arg->as.sequence.count; i++)
            add_run_time(pack, &arg->as.sequence.items[i], parameter, depth + 1);
    } else if (arg->kind == KIND_RESULT && pack->results) {
        tile_arg result;
        add_run_time(pack, next_result(pack, arg->as.dtype, &result), parameter, depth);
    } else if (any && is_host_constant(pack, arg)) {
        add_constant(pack, arg, CONSTANT_ANY, depth);
    } else if (parameter->kind == PARAMETER_ARRAY && !depth) {
        refuse_kind(pack, arg);
    } else {
        add_scalar(pack, arg, depth ? 0 : declared_dtype(pack));
    }
}

void pack_value(struct pack *pack, const tile_arg *arg)
{
    const struct spec_parameter *parameter = parameter_of(pack);
    if (arg->kind == TILE_KIND_NONE && parameter->optional)
        key_add_head(&pack->key, ARG_NONE, 0, 0);
    else if (parameter->kind == PARAMETER_CONSTANT)
        add_constant(pack, arg, parameter->constant, 0);
    else
        add_run_time(pack, arg, parameter, 0);
}
