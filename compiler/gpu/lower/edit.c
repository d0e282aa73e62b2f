#include "compiler/gpu/lower/edit.h"

struct ir_op *build_op(struct ir_builder *b, enum ir_opcode code, struct ir_value *const *operands, int count,
                       const struct ir_gpu *gpu)
{
    struct ir_op *op = ir_build(b, code, operands, count);
    if (gpu)
        op->gpu = arena_copy(b->kernel->arena, gpu, 1, sizeof *gpu);
    return op;
}

struct ir_value *build_handle(struct ir_builder *b, enum ir_opcode code, struct ir_value *const *operands, int count,
                              const struct ir_gpu *gpu)
{
    return ir_add_result(b->kernel, build_op(b, code, operands, count, gpu), DT_I32, NULL);
}

struct ir_value *add_result_like(struct ir_kernel *kernel, struct ir_op *op, const struct ir_value *like,
                                 const struct layout *layout)
{
    struct ir_value *result = ir_add_result(kernel, op, like->dtype, &like->shape);
    if (layout)
        set_layout(kernel, result, layout);
    return result;
}

struct ir_value *build_shared_tile(struct ir_builder *b, struct ir_value *base, int offset, const struct ir_value *like,
                                   const struct panels *panels)
{
    const struct ir_gpu *where = WITH(.offset = offset, .offsets = panels->plain, .swizzle = panels->width);
    return add_result_like(b->kernel, build_op(b, IR_SHARED_TILE, OPERANDS(base), where), like, NULL);
}

struct ir_builder open_empty_region(struct ir_kernel *kernel, struct ir_block *region)
{
    struct ir_builder b = { kernel, region, .location = region->owner->location };
    b.before = ir_build(&b, IR_YIELD, NULL, 0);
    return b;
}

struct ir_value *hand_down(struct ir_kernel *kernel, struct ir_value *value, struct ir_op *heir)
{
    struct ir_value *fresh = ir_add_result(kernel, heir, value->dtype, &value->shape), was = *value;
    fresh->layout = value->layout;
    value->op = heir;
    value->block = heir->block;
    value->index = fresh->index;
    heir->results[value->index] = value;
    fresh->op = was.op;
    fresh->block = was.block;
    fresh->index = was.index;
    return was.op->results[was.index] = fresh;
}

struct ir_value *keep_facts(struct ir_builder *b, struct ir_value *value, struct ir_facts facts)
{
    if (!dtype_is_integer(value->dtype))
        return value;
    struct ir_value *assumed = ir_build_value(b, IR_ASSUME, value->dtype, &value->shape, &value, 1);
    assumed->op->as.facts = facts;
    assumed->layout = value->layout;
    return assumed;
}
