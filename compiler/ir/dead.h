#ifndef TILE_IR_DEAD_H
#define TILE_IR_DEAD_H

#include "compiler/ir/ir.h"

/* Removes the ops, results and carried values that neither an effect nor the body's own yield depends on. A weak load
 * is no effect. Returns whether any went. */
bool ir_remove_dead(struct ir_kernel *kernel);

#endif
