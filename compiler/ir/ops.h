/* Every op of the tile IR. The enum, the printer, the verifier and the passes all expand this list.
 *
 * Element-wise ops take operands of the result's shape: broadcasting is explicit. Arithmetic takes integers,
 * float16, bfloat16, float32 and float64; tfloat32 and fp8 are only moved, selected, cast and given to mma.
 * No op traps or is undefined, except an access that is told not to check its bounds. */
#ifndef TILE_IR_OPS_H
#define TILE_IR_OPS_H

#include "compiler/ir/gpu_ops.h"

enum ir_class {
    IR_LEAF,        /* no operands and no effect */
    IR_ELEMENTWISE, /* no effect; each result element depends on the same element of each operand */
    IR_PURE,        /* no effect */
    IR_ACCESS,      /* touches memory: see struct ir_access */
    IR_CONTROL,     /* has the effects of its regions */
    IR_ORDERING,    /* always kept, and no access moves across it */
    IR_GPU,         /* see gpu_ops.h */
};

enum { IR_MANY = -1, IR_MAX_ELEMENTWISE_OPERANDS = 3 };

enum ir_effect {
    FX_NONE = 0,
    FX_READ = 1, /* global memory */
    FX_WRITE = 2,
    FX_READ_SHARED = 4,
    FX_WRITE_SHARED = 8,
    FX_ASYNC = 16,    /* which goes on after it, until a wait */
    FX_ORDER = 32,    /* nothing else that has an effect moves across it */
    FX_PRODUCER = 64, /* only the producer warps run it */
    /* These follow from an access's memory order. */
    FX_ORDERED_ACCESS = 128,
    FX_ACQUIRE = 256,
    FX_RELEASE = 512,
};

/* X(id, text, class, operands, regions, effects) */
#define IR_OPS(X)                                                                                                      \
    X(CONST, "const", IR_LEAF, 0, 0, FX_NONE)           /* `bits` in every element of any shape */                     \
    X(TABLE, "table", IR_LEAF, 0, 0, FX_NONE)           /* `table`: every element, row-major, as in memory */          \
    X(IOTA, "iota", IR_LEAF, 0, 0, FX_NONE)             /* int32 of any shape: each element's position along `axis` */ \
    X(PARAM, "param", IR_LEAF, 0, 0, FX_NONE)           /* a scalar: the low bytes of a launch slot */                 \
    X(BID, "bid", IR_LEAF, 0, 0, FX_NONE)               /* int32, along `axis` */                                      \
    X(NUM_BLOCKS, "num_blocks", IR_LEAF, 0, 0, FX_NONE) /* int32, along `axis` */                                      \
    X(REPORTS, "reports", IR_LEAF, 0, 0, FX_NONE)     /* int64 address of the buffer that print and assert write to */ \
    X(WORKSPACE, "workspace", IR_LEAF, 0, 0, FX_NONE) /* int64 address of this block's own workspace_bytes */          \
    X(SCRATCH, "scratch", IR_LEAF, 0, 0, FX_NONE)     /* int64 address of byte `axis` of this block's scratch_bytes */ \
    X(HEADER, "header", IR_LEAF, 0, 0, FX_NONE)       /* the integer at byte `axis` of a GPU's launch header */        \
    X(ADD, "add", IR_ELEMENTWISE, 2, 0, FX_NONE)      /* integers wrap */                                              \
    X(SUB, "sub", IR_ELEMENTWISE, 2, 0, FX_NONE)                                                                       \
    X(MUL, "mul", IR_ELEMENTWISE, 2, 0, FX_NONE)                                                                       \
    X(MUL_HIGH, "mul_high", IR_ELEMENTWISE, 2, 0, FX_NONE)   /* the upper half of an integer product */                \
    X(DIV, "div", IR_ELEMENTWISE, 2, 0, FX_NONE)             /* floats */                                              \
    X(FLOOR_DIV, "floor_div", IR_ELEMENTWISE, 2, 0, FX_NONE) /* integers, as Python; x // 0 is 0; MIN // -1 wraps */   \
    X(MOD, "mod", IR_ELEMENTWISE, 2, 0, FX_NONE)             /* integers, as Python; x % 0 is 0 */                     \
    X(FMA, "fma", IR_ELEMENTWISE, 3, 0, FX_NONE)             /* floats, rounded once */                                \
    X(MIN, "min", IR_ELEMENTWISE, 2, 0, FX_NONE)             /* skips NaN unless told otherwise; -0 is below +0 */     \
    X(MAX, "max", IR_ELEMENTWISE, 2, 0, FX_NONE)                                                                       \
    X(NEG, "neg", IR_ELEMENTWISE, 1, 0, FX_NONE)                                                                       \
    X(ABS, "abs", IR_ELEMENTWISE, 1, 0, FX_NONE)                                                                       \
    X(AND, "and", IR_ELEMENTWISE, 2, 0, FX_NONE) /* integers or bools, as are the next two */                          \
    X(OR, "or", IR_ELEMENTWISE, 2, 0, FX_NONE)                                                                         \
    X(XOR, "xor", IR_ELEMENTWISE, 2, 0, FX_NONE)                                                                       \
    X(SHL, "shl", IR_ELEMENTWISE, 2, 0, FX_NONE)           /* a count outside the width shifts every bit out */        \
    X(SHR, "shr", IR_ELEMENTWISE, 2, 0, FX_NONE)           /* arithmetic if signed */                                  \
    X(POPCOUNT, "popcount", IR_ELEMENTWISE, 1, 0, FX_NONE) /* integers, as is the next */                              \
    X(LEADING_ZEROS, "leading_zeros", IR_ELEMENTWISE, 1, 0, FX_NONE) /* of zero, the width */                          \
    X(EQ, "eq", IR_ELEMENTWISE, 2, 0, FX_NONE) /* these four take bools too; with a NaN only `ne` holds */             \
    X(NE, "ne", IR_ELEMENTWISE, 2, 0, FX_NONE)                                                                         \
    X(LT, "lt", IR_ELEMENTWISE, 2, 0, FX_NONE)                                                                         \
    X(LE, "le", IR_ELEMENTWISE, 2, 0, FX_NONE)                                                                         \
    X(SELECT, "select", IR_ELEMENTWISE, 3, 0, FX_NONE) /* condition, if true, if false */                              \
    X(CAST, "cast", IR_ELEMENTWISE, 1, 0, FX_NONE) /* between any two dtypes, rounded once, as the language defines */ \
    X(BITCAST, "bitcast", IR_ELEMENTWISE, 1, 0, FX_NONE) /* same width, never bool */                                  \
    X(MATH, "math", IR_ELEMENTWISE, IR_MANY, 0, FX_NONE) /* `arith.function` on float32 or float64 */                  \
    X(ASSUME, "assume", IR_ELEMENTWISE, 1, 0, FX_NONE)   /* its integer operand, promised to meet `facts` */           \
    X(RESHAPE, "reshape", IR_PURE, 1, 0, FX_NONE)        /* row-major order */                                         \
    X(PERMUTE, "permute", IR_PURE, 1, 0, FX_NONE)        /* result axis k is operand axis `axes[k]` */                 \
    X(BROADCAST, "broadcast", IR_PURE, 1, 0,                                                                           \
      FX_NONE)                            /* of a scalar, or along the unit axes of a tile of equal rank */            \
    X(PAD, "pad", IR_PURE, 1, 0, FX_NONE) /* to ir_padded_shape, with any values; the first pass removes it */         \
    /* The indices of the next two need only be within the padded tile, and an extract's count padded sub-tiles. */    \
    X(EXTRACT, "extract", IR_PURE, IR_MANY, 0,                                                                         \
      FX_NONE)                              /* tile, then per axis an int32 sub-tile index in range; same rank */      \
    X(TAKE, "take", IR_PURE, 2, 0, FX_NONE) /* 1-D tile, then int32 positions in range, of the result's shape */       \
    X(REDUCE, "reduce", IR_PURE, IR_MANY, 1,                                                                           \
      FX_NONE) /* n tiles to n whose `fold.axis` has extent 1: see struct ir_fold */                                   \
    X(SCAN, "scan", IR_PURE, IR_MANY, 1, FX_NONE) /* inclusive */                                                      \
    X(MMA, "mma", IR_PURE, 3, 0, FX_NONE)         /* a, b, acc: all rank 2, or all rank 3 with equal batches */        \
    X(VIEW, "view", IR_PURE, IR_MANY, 0, FX_NONE) /* see struct ir_view */                                             \
    X(LOAD, "load", IR_ACCESS, IR_MANY, 0, FX_READ)                                                                    \
    X(STORE, "store", IR_ACCESS, IR_MANY, 0, FX_WRITE)                                                                 \
    X(ATOMIC, "atomic", IR_ACCESS, IR_MANY, 0, FX_READ | FX_WRITE) /* gives the old values */                          \
    X(IF, "if", IR_CONTROL, 1, 2, FX_NONE)                         /* a scalar bool; each region yields the results */ \
    /* A signed scalar trip count (none if below 1), then the first carried values. The region's arguments are a */    \
    /* counter from 0 of the count's dtype and the carried values; it yields the next ones. */                         \
    X(FOR, "for", IR_CONTROL, IR_MANY, 1, FX_NONE)                                                                     \
    /* The first carried values. The region runs at least once, and yields a scalar bool, whether to go round */       \
    /* again, then the next values. The results are the last ones yielded. */                                          \
    X(LOOP, "loop", IR_CONTROL, IR_MANY, 1, FX_NONE)                                                                   \
    X(YIELD, "yield", IR_ORDERING, IR_MANY, 0, FX_NONE) /* ends every block, and is the only way out of one */         \
    /* The int64 address of a C function on the host, then its arguments: scalars, or tiles of one shape. It is */     \
    /* called for each element in row-major order, and may touch any memory. One result of that shape, or none. */     \
    X(CALL, "call", IR_ORDERING, IR_MANY, 0, FX_READ | FX_WRITE | FX_ORDER)                                            \
    X(GRID_WAIT, "grid_wait", IR_ORDERING, 0, 0, FX_ORDER)                                                             \
    X(GRID_LAUNCH_DEPENDENTS, "grid_launch_dependents", IR_ORDERING, 0, 0, FX_ORDER)

#define IR_AS_OPCODE(id, ...) IR_##id,
enum ir_opcode { IR_OPS(IR_AS_OPCODE) IR_GPU_OPS(IR_AS_OPCODE) };
enum { IR_OPCODE_COUNT = IR_RECEIVE + 1 };

/* X(id, name, operands). All but rsqrt have C99's name and meaning. */
#define IR_MATH_FUNCTIONS(X)                                                                                           \
    X(SQRT, "sqrt", 1)                                                                                                 \
    X(RSQRT, "rsqrt", 1)                                                                                               \
    X(CBRT, "cbrt", 1)                                                                                                 \
    X(EXP, "exp", 1)                                                                                                   \
    X(EXP2, "exp2", 1)                                                                                                 \
    X(EXPM1, "expm1", 1)                                                                                               \
    X(LOG, "log", 1)                                                                                                   \
    X(LOG2, "log2", 1)                                                                                                 \
    X(LOG10, "log10", 1)                                                                                               \
    X(LOG1P, "log1p", 1)                                                                                               \
    X(SIN, "sin", 1)                                                                                                   \
    X(COS, "cos", 1)                                                                                                   \
    X(TAN, "tan", 1)                                                                                                   \
    X(ASIN, "asin", 1)                                                                                                 \
    X(ACOS, "acos", 1)                                                                                                 \
    X(ATAN, "atan", 1)                                                                                                 \
    X(SINH, "sinh", 1)                                                                                                 \
    X(COSH, "cosh", 1)                                                                                                 \
    X(TANH, "tanh", 1)                                                                                                 \
    X(ERF, "erf", 1)                                                                                                   \
    X(ERFC, "erfc", 1)                                                                                                 \
    X(FLOOR, "floor", 1)                                                                                               \
    X(CEIL, "ceil", 1)                                                                                                 \
    X(TRUNC, "trunc", 1)                                                                                               \
    X(RINT, "rint", 1)                                                                                                 \
    X(ATAN2, "atan2", 2)                                                                                               \
    X(HYPOT, "hypot", 2)                                                                                               \
    X(POW, "pow", 2)                                                                                                   \
    X(FMOD, "fmod", 2)

#define IR_AS_MATH(id, ...) MATH_##id,
enum ir_math { IR_MATH_FUNCTIONS(IR_AS_MATH) };
enum { IR_MATH_COUNT = MATH_FMOD + 1 };

#endif
