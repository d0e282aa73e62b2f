/* A lowered kernel in plain words. */
#ifndef TILE_GPU_EXPLAIN_H
#define TILE_GPU_EXPLAIN_H

#include "compiler/gpu/passes.h"
#include "compiler/gpu/survey.h"

/* Adds to the job's explanation. */
void gpu_explain(struct job *job, enum economy economy);
/* For a kernel whose buffers take more shared memory than there is. */
_Noreturn void fail_to_fit(struct job *job);

#endif
