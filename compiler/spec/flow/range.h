/* A `range` as the IR's loops want it: a trip count, and a counter from 0. */
#ifndef TILE_SPEC_FLOW_RANGE_H
#define TILE_SPEC_FLOW_RANGE_H

#include "compiler/spec/state.h"

struct counted_range {
    struct ir_value *start, *step, *count; /* of the counter's dtype */
    enum dtype dtype;                      /* of the items */
    bool is_unsigned;                      /* some bound is a uint32 or a uint64 */
    bool may_wrap;                         /* on the way to an item */
    struct ir_value *overflowed;           /* the shadow that the bounds give the items, or NULL */
};

struct counted_range count_range(struct spec *s, const struct value *range);
const struct value *counted_item(struct spec *s, const struct counted_range *range, struct ir_value *counter);

#endif
