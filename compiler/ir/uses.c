#include "compiler/ir/uses.h"

int *ir_count_uses(const struct ir_kernel *kernel)
{
    int *uses = ARENA_ARRAY(kernel->arena, int, kernel->value_count);
    IR_WALK(op, kernel->body)
        for (int i = 0; i < op->noperands; i++)
            uses[op->operands[i]->id]++;
    return uses;
}

struct ir_users *ir_find_users(const struct ir_kernel *kernel)
{
    struct ir_users *all = ARENA_ARRAY(kernel->arena, struct ir_users, kernel->value_count);
    IR_WALK(op, kernel->body) {
        for (int i = 0; i < op->noperands; i++) {
            struct ir_users *users = &all[op->operands[i]->id];
            ARENA_PUSH(kernel->arena, users->ops, users->count, op);
        }
    }
    return all;
}
