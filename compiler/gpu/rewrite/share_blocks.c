/* With num_ctas, a host whose kernel strides over its work launches fewer blocks than there are SMs, and counts on each
 * to take several. So the two hardware blocks of a cluster both run the block, each for half of the tiles that it
 * writes. They need not meet, as long as an element is always the same one's, and neither reads what is written. */
#include "compiler/gpu/layout/tma.h"
#include "compiler/gpu/rewrite/rewrite.h"
#include "compiler/ir/build.h"
#include "compiler/ir/effects.h"

enum { MIN_SHARED_ELEMENTS = 16384 };

/* NULL unless the kernel has one plain store, and no other effect than to read what it does not write. */
static struct ir_op *only_write(const struct ir_kernel *kernel)
{
    struct ir_effects all = ir_block_effects(kernel->body);
    struct ir_op *write = NULL;
    if (all.flags & (FX_ORDER | FX_ORDERED_ACCESS))
        return NULL;
    IR_WALK(op, kernel->body) {
        struct ir_effects own = ir_own_effects(op);
        if ((own.written && write) || (own.read & all.written))
            return NULL;
        write = own.written ? op : write;
    }
    return write;
}

static bool has_op(const struct ir_kernel *kernel, enum ir_opcode code)
{
    IR_WALK(op, kernel->body)
        if (op->code == code)
            return true;
    return false;
}

/* Whether any two of its tiles coincide or are disjoint. */
static bool writes_a_tiling(struct job *job, const struct ir_op *write)
{
    const struct survey *s = survey_kernel(job, SURVEY_FACTS);
    const struct ir_view *view = &ir_access_view(write)->as.view;
    return access_is_tiled(s, write) && access_has_fixed_view(write) && !view->self_overlap &&
           write->as.access.checked == low_bits(view->rank);
}

static void take_every_other_piece(struct ir_kernel *kernel, struct ir_op *loop, int64_t pieces)
{
    struct ir_builder b = ir_builder_before(kernel, loop);
    struct ir_value *rank = ir_binary(&b, IR_AND, ir_build_value(&b, IR_CTA_ID, DT_I32, NULL, NULL, 0),
                                      ir_int(&b, DT_I32, CLUSTER_BLOCKS - 1));
    loop->operands[0] = ir_int(&b, DT_I32, pieces / CLUSTER_BLOCKS);
    struct ir_value *step = loop->regions[0]->args[0];
    b = ir_builder_before(kernel, loop->regions[0]->first);
    struct ir_value *first = ir_binary(&b, IR_MUL, step, ir_int(&b, DT_I32, CLUSTER_BLOCKS));
    struct ir_value *piece = ir_binary(&b, IR_ADD, first, rank);
    for (struct ir_op *op = b.before; op; op = ir_walk_next(op, loop->regions[0]))
        for (int i = 0; i < op->noperands; i++)
            op->operands[i] = op->operands[i] == step ? piece : op->operands[i];
}

bool gpu_share_blocks(struct job *job, struct opt_tile_limits limits)
{
    if (job->kernel->hints.num_ctas < CLUSTER_BLOCKS || !target_has(&job->target, HAS_MULTICAST) ||
        !has_op(job->kernel, IR_NUM_BLOCKS) || !has_op(job->kernel, IR_MMA))
        return false;
    const struct ir_op *whole = only_write(job->kernel);
    int64_t elements = whole ? ir_shape_size(&whole->as.access.shape) : 0, pieces;
    if (elements < MIN_SHARED_ELEMENTS || !writes_a_tiling(job, whole))
        return false;
    struct ir_kernel *kernel = ir_clone_kernel(job->kernel);
    limits.max_elements = lesser(limits.max_elements, elements / CLUSTER_BLOCKS);
    opt_split_large_tiles(kernel, &limits);
    const struct ir_op *write = kernel->workspace_bytes ? NULL : only_write(kernel);
    struct ir_op *loop = write ? write->block->owner : NULL;
    if (!loop || loop->code != IR_FOR || loop->nresults || !ir_const_int(loop->operands[0], &pieces) ||
        pieces < CLUSTER_BLOCKS || pieces * ir_shape_size(&write->as.access.shape) != elements)
        return false;
    take_every_other_piece(kernel, loop, pieces);
    opt_simplify(kernel);
    kernel->gpu.shared = true;
    kernel->gpu.cluster = CLUSTER_BLOCKS;
    job->kernel = kernel;
    return true;
}
