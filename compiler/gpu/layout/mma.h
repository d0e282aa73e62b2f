/* The layouts in which each kind of matrix instruction takes its tiles. */
#ifndef TILE_GPU_MMA_H
#define TILE_GPU_MMA_H

#include "compiler/gpu/layout/swizzle.h"
#include "compiler/target.h"

enum { MMA_A, MMA_B, MMA_ACC };

/* The index bits of each axis in one of an MMA's three tiles; zero for the axis that it lacks. */
struct mma_axes {
    uint32_t batch, m, n, k;
};

struct mma_form {
    enum mma_unit unit;
    struct mma_axes axes[3];
    struct layout layouts[3];
    int n_extent, width;           /* the columns of one wgmma's part of the accumulator; those that it computes */
    uint32_t rows, columns, depth; /* how many are needed */
};

/* With `transposed`, for the MMA that gives the result's transpose. */
bool mma_fits_wgmma(const struct target *target, const struct ir_op *mma, int thread_bits, bool transposed);
bool mma_fits_tensor_cores(const struct ir_op *mma);
/* With `keep_rows`, whole rows stay in one warp where they can. Its attributes say what is needed of the result. */
struct mma_form mma_choose_form(const struct target *target, const struct ir_op *mma, int thread_bits, bool keep_rows);
/* The one that its attributes record. */
struct mma_form mma_form_of(const struct ir_op *mma);

/* How much of each axis of an operand in shared memory its wgmmas read. */
struct ir_shape wgmma_reach(const struct ir_op *mma, int role);
/* The unit takes the depth in multiples of this. */
int mma_depth_step(const struct ir_op *mma);
/* Whether any thread needs its element of the result that has this index, thread bits aside. */
bool mma_is_needed(const struct mma_form *form, uint32_t index);

/* The index in one tile of an MMA that matches `index` in another. */
uint32_t mma_translate(const struct mma_axes *from, const struct mma_axes *to, uint32_t index);
/* The index in an operand of the element at depth `k` that the accumulator's `index` needs. */
uint32_t mma_operand_index(const struct mma_form *form, int role, uint32_t index, uint32_t k);
/* The registers that an instruction accumulates into, in its order. */
int mma_accumulator_register(const struct mma_form *form, uint32_t first_index, int position);
/* Whether wgmma can read that operand from those panels, and how. */
bool mma_descriptor_form(const struct ir_op *mma, int role, const struct panels *panels, struct descriptor_form *form);

#endif
