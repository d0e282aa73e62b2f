/* The functions of `core` that are written in C, and the checks on their arguments. */
#ifndef TILE_SPEC_BUILTINS_BUILTIN_H
#define TILE_SPEC_BUILTINS_BUILTIN_H

#include "compiler/spec/typing/typing.h"

enum builtin_flags {
    BUILTIN_ON_DEVICE = 1,    /* touches memory or the grid */
    BUILTIN_LAZY = 2,         /* evaluates its own arguments */
    BUILTIN_FIELDWISE = 4,    /* given a struct first, is applied to each field */
    BUILTIN_KEYWORDS = 8,     /* takes any keywords, and gets its arguments unbound */
    BUILTIN_ELEMENTWISE = 16, /* hands over to a struct's method __map__ */
    BUILTIN_ON_STRUCTS = 32,  /* never hands over to a struct's method __NAME__ */
    BUILTIN_ON_ITEMS = 64,    /* given a tuple first, is Python's and takes no keywords */
    /* Its result has a shadow, as that of an operation of this kind. A BUILTIN_ELEMENTWISE computes by default. */
    BUILTIN_SCALES = 128,
    BUILTIN_MOVES = 256,
    BUILTIN_FOLDS = 512,
    BUILTIN_ITERATES = 1024, /* takes iterators as they are, not as tuples */
    BUILTIN_ON_BITS = 2048,  /* takes an integer as it is, wrapped or not, so its result has no shadow */
    BUILTIN_ON_HOST = 4096,  /* a BUILTIN_ON_DEVICE that a host function may call too */
};

struct call {
    const struct builtin *builtin;
    const struct input *inputs;
    int count;
};

/* A name that starts with "_" is private to the standard library, and one like "Array.slice" is a method. */
struct builtin {
    const char *name;
    const char *parameters; /* as a def would list them */
    const struct value *(*run)(struct spec *s, const struct call *call);
    int variant; /* tells apart those that share `run` */
    unsigned flags;
};

/* Each ends with an entry that has no name. */
extern const struct builtin python_builtins[], static_builtins[], creation_builtins[], shape_builtins[],
    elementwise_builtins[], reduction_builtins[], matrix_builtins[], memory_builtins[], grid_builtins[],
    output_builtins[], overlap_builtins[], reorder_builtins[], host_builtins[], embedding_builtins[];
/* All of the above, then NULL. */
extern const struct builtin *const builtin_families[];

/* A builtin function, dtype or annotation; NULL if there is none. */
const struct value *find_builtin(struct spec *s, const char *name);
void suggest_builtins(struct suggestion *suggestion);
bool is_builtin(const struct value *value, const char *name);
/* Whether some builtin hands over to a struct's method of this name. */
bool is_builtin_method(struct spec *s, const char *name);
const struct value *call_builtin(struct spec *s, const struct function *function, const struct input *arguments,
                                 int count);
const struct value *run_builtin(struct spec *s, const struct call *call);
/* Runs the builtin for each field of `model`, with that field in place of each struct among the inputs. */
const struct value *map_fields(struct spec *s, const struct call *call, const struct value *model);
/* The items of an iterable, or a lone value as one item. */
const struct value *as_tuple(struct spec *s, const struct value *value);

/* NULL if the builtin has no such parameter. */
const struct input *input_named(const struct call *call, const char *name);
/* Whether the parameter exists and is not None. */
bool is_given(const struct input *input);
/* `input` with another value, such as one of its items. */
struct input input_part(const struct input *input, const struct value *value);
/* Says that the input must be `expected`, and what it is instead. */
_Noreturn void fail_input(struct spec *s, const struct input *input, const char *expected);

int64_t want_int(struct spec *s, const struct input *input);
/* False if `input` is NULL. */
bool want_bool(struct spec *s, const struct input *input);
const char *want_string(struct spec *s, const struct input *input);
/* The position of a member of one of core's enums. */
int want_member(struct spec *s, const struct input *input, const char *enum_name);
const struct element_type *want_dtype(struct spec *s, const struct input *input);
enum dtype want_scalar_dtype(struct spec *s, const struct input *input);
int32_t want_extent(struct spec *s, const struct input *input);
struct ir_shape want_shape(struct spec *s, const struct input *input);
/* Negative axes count from the end. */
int want_axis(struct spec *s, const struct input *input, int rank);
void want_permutation(struct spec *s, const struct input *input, int rank, int8_t *axes);
struct ir_value *want_tile(struct spec *s, const struct input *input);
struct ir_value *want_integers(struct spec *s, const struct input *input);
struct ir_value *want_integer_scalar(struct spec *s, const struct input *input);
const struct array *want_array(struct spec *s, const struct input *input);

#define ROUNDING_BIT(mode) (1U << (mode))
enum {
    DIRECTED_ROUNDINGS =
        ROUNDING_BIT(ROUND_NEAREST) | ROUNDING_BIT(ROUND_ZERO) | ROUNDING_BIT(ROUND_DOWN) | ROUNDING_BIT(ROUND_UP)
};

/* From whichever of rounding_mode, flush_to_zero and propagate_nan the builtin has. */
struct ir_arith want_controls(struct spec *s, const struct call *call, unsigned roundings);

#endif
