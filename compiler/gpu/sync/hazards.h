/* Follows the consumers' accesses to buffers and to global memory, and finds those that another thread's, or an
 * asynchronous one, may not be ordered with. */
#ifndef TILE_GPU_HAZARDS_H
#define TILE_GPU_HAZARDS_H

#include "compiler/gpu/survey.h"

/* Whether both values are tiles in buffers that have been placed, and may share bytes. */
bool buffers_overlap(const struct ir_value *a, const struct ir_value *b);
/* Returns the first op that has a hazard, and says in `*lack` what it needs; NULL if there is none. Needs SURVEY_FACTS.
 */
const struct ir_op *find_hazard(const struct survey *s, const char **lack);

#endif
