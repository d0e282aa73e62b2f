#ifndef TILE_IR_READ_H
#define TILE_IR_READ_H

#include "compiler/ir/ir.h"

/* Reads what ir_print writes. Values may have names, and `#` starts a comment. The kernel is not verified.
 * Gives NULL if the text is malformed, and then `*error` names the line. */
struct ir_kernel *ir_read(struct arena *arena, const char *text, const char **error);

#endif
