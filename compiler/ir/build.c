#include "compiler/ir/build.h"

#include "compiler/ir/fold.h"

struct ir_kernel *ir_kernel_new(struct arena *arena, const char *name)
{
    struct ir_kernel *kernel = ARENA_NEW(arena, struct ir_kernel);
    *kernel = (struct ir_kernel){ .arena = arena, .name = name, .body = ARENA_NEW(arena, struct ir_block) };
    return kernel;
}

struct ir_builder ir_builder_before(struct ir_kernel *kernel, struct ir_op *op)
{
    return (struct ir_builder){ .kernel = kernel, .block = op->block, .before = op, .location = op->location };
}

struct ir_builder ir_builder_at_end(const struct ir_builder *b, struct ir_block *block)
{
    return (struct ir_builder){ .kernel = b->kernel, .block = block, .location = b->location };
}

struct ir_op *ir_build(struct ir_builder *b, enum ir_opcode code, struct ir_value *const *operands, int noperands)
{
    struct ir_op *op = ARENA_NEW(b->kernel->arena, struct ir_op);
    static const struct ir_gpu no_attributes;
    op->code = code;
    op->gpu = &no_attributes;
    op->location = b->location;
    op->nregions = ir_op_table[code].regions;
    for (int i = 0; i < op->nregions; i++) {
        op->regions[i] = ARENA_NEW(b->kernel->arena, struct ir_block);
        op->regions[i]->owner = op;
    }
    for (int i = 0; i < noperands; i++)
        ir_add_operand(b->kernel, op, operands[i]);
    ir_op_insert(op, b->block, b->before);
    return op;
}

void ir_add_operand(struct ir_kernel *kernel, struct ir_op *op, struct ir_value *operand)
{
    ARENA_PUSH(kernel->arena, op->operands, op->noperands, operand);
}

static struct ir_value *new_value(struct ir_kernel *kernel, struct ir_block *block, int index, enum dtype dtype,
                                  const struct ir_shape *shape)
{
    struct ir_value *value = ARENA_NEW(kernel->arena, struct ir_value);
    *value = (struct ir_value){ .id = kernel->value_count++, .dtype = dtype, .block = block, .index = index };
    if (shape)
        value->shape = *shape;
    return value;
}

struct ir_value *ir_add_result(struct ir_kernel *kernel, struct ir_op *op, enum dtype dtype,
                               const struct ir_shape *shape)
{
    struct ir_value *value = new_value(kernel, op->block, op->nresults, dtype, shape);
    value->op = op;
    ARENA_PUSH(kernel->arena, op->results, op->nresults, value);
    return value;
}

struct ir_value *ir_add_arg(struct ir_kernel *kernel, struct ir_block *block, enum dtype dtype,
                            const struct ir_shape *shape)
{
    struct ir_value *value = new_value(kernel, block, block->nargs, dtype, shape);
    ARENA_PUSH(kernel->arena, block->args, block->nargs, value);
    return value;
}

struct ir_value *ir_build_value(struct ir_builder *b, enum ir_opcode code, enum dtype dtype,
                                const struct ir_shape *shape, struct ir_value *const *operands, int noperands)
{
    return ir_add_result(b->kernel, ir_build(b, code, operands, noperands), dtype, shape);
}

static void record_copy(const struct ir_value *value, struct ir_value *copy, struct ir_value **map, int map_size)
{
    copy->layout = value->layout;
    if (value->id < map_size)
        map[value->id] = copy;
}

static struct ir_op *clone_without_contents(struct ir_builder *b, const struct ir_op *op, struct ir_value **map,
                                            int map_size)
{
    struct ir_op *copy = ir_build(b, op->code, op->operands, op->noperands);
    copy->as = op->as;
    copy->gpu = op->gpu;
    copy->location = op->location;
    for (int i = 0; i < op->noperands; i++)
        if (op->operands[i]->id < map_size && map[op->operands[i]->id])
            copy->operands[i] = map[op->operands[i]->id];
    for (int i = 0; i < op->nresults; i++) {
        const struct ir_value *result = op->results[i];
        record_copy(result, ir_add_result(b->kernel, copy, result->dtype, &result->shape), map, map_size);
    }
    for (int r = 0; r < op->nregions; r++) {
        for (int i = 0; i < op->regions[r]->nargs; i++) {
            const struct ir_value *arg = op->regions[r]->args[i];
            record_copy(arg, ir_add_arg(b->kernel, copy->regions[r], arg->dtype, &arg->shape), map, map_size);
        }
    }
    return copy;
}

void ir_clone_region(struct ir_builder inner, const struct ir_block *region, struct ir_value **map, int map_size)
{
    IR_WALK(op, region) {
        struct ir_op *copy = clone_without_contents(&inner, op, map, map_size);
        if (copy->nregions)
            inner.block = copy->regions[0];
        else if (op == region->last)
            break;
        else if (ir_op_ends_owner(copy))
            inner.block = inner.block->owner->block;
        else if (copy->code == IR_YIELD)
            inner.block = inner.block->owner->regions[1];
    }
}

struct ir_op *ir_clone(struct ir_builder *b, const struct ir_op *op, struct ir_value **map, int map_size)
{
    struct ir_op *copy = clone_without_contents(b, op, map, map_size);
    for (int r = 0; r < op->nregions; r++)
        ir_clone_region(ir_builder_at_end(b, copy->regions[r]), op->regions[r], map, map_size);
    return copy;
}

struct ir_kernel *ir_clone_kernel(const struct ir_kernel *kernel)
{
    struct ir_kernel *copy = arena_copy(kernel->arena, kernel, 1, sizeof *kernel);
    copy->body = ARENA_NEW(kernel->arena, struct ir_block);
    copy->value_count = 0;
    ir_clone_region((struct ir_builder){ .kernel = copy, .block = copy->body }, kernel->body,
                    ARENA_ARRAY(kernel->arena, struct ir_value *, kernel->value_count), kernel->value_count);
    return copy;
}

struct ir_value *ir_const(struct ir_builder *b, enum dtype dtype, const struct ir_shape *shape, uint64_t bits)
{
    struct ir_value *value = ir_build_value(b, IR_CONST, dtype, shape, NULL, 0);
    value->op->as.bits = dtype == DT_BOOL ? bits != 0 : bits & UINT64_MAX >> (64 - 8 * dtype_size(dtype));
    return value;
}

struct ir_value *ir_header(struct ir_builder *b, size_t offset, enum dtype dtype)
{
    struct ir_value *field = ir_build_value(b, IR_HEADER, dtype, NULL, NULL, 0);
    field->op->as.axis = (int)offset;
    return field;
}

struct ir_value *ir_int(struct ir_builder *b, enum dtype dtype, int64_t value)
{
    return ir_const(b, dtype, NULL, fold_from_int(dtype, value));
}
