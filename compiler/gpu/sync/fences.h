/* Where the memory model asks for fences: see docs/synchronization.md. The pass and the verifier both go by this. */
#ifndef TILE_GPU_FENCES_H
#define TILE_GPU_FENCES_H

#include "compiler/gpu/survey.h"

/* How the tiles in a buffer, or in any stage of a ring, are read. By the id of the buffer or the ring. */
enum reader { READ_BY_THREADS = 1, READ_ASYNC = 2 };
unsigned *find_readers(const struct survey *s);

/* Whether the op must be followed by fence.proxy.async, or for a stage's release, be preceded by one. */
bool needs_proxy_fence(const struct ir_op *op, const unsigned *readers);
/* Whether the block may have made any access that this release has to order. */
bool orders_earlier_accesses(const struct survey *s, const struct ir_op *op);
bool uses_tma(const struct ir_kernel *kernel);

#endif
