/* The verifier's check of where rings and buffers lie, and of when buffers are used. */
#ifndef TILE_GPU_BUFFERS_H
#define TILE_GPU_BUFFERS_H

#include "compiler/gpu/survey.h"

/* Returns an op that is at fault, and says in `*fault` how; NULL if there is none. */
const struct ir_op *find_misused_buffer(const struct survey *s, const char **fault);

#endif
