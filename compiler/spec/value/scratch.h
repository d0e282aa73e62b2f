/* Arrays that belong to a block. They lie in one area, where those that are not in use at once share bytes. */
#ifndef TILE_SPEC_VALUE_SCRATCH_H
#define TILE_SPEC_VALUE_SCRATCH_H

#include "compiler/spec/value/array.h"

/* A new one, row-major and zeroed. */
const struct value *scratch_array(struct spec *s, const struct element_type *element, const int64_t *extents, int rank);

static inline bool is_scratch(const struct array *array)
{
    return array->sources[0]->scratch != NULL;
}

/* Fails if the array's memory may have been handed out again. */
void require_current_scratch(struct spec *s, const struct array *array);
/* `op` is an access or a call that uses the array. */
void note_scratch_use(struct spec *s, const struct array *array, struct ir_op *op);
/* `value` as a loop's next iteration has it, where scratch arrays from number `first` on are made anew. */
const struct value *expire_scratch(struct spec *s, const struct value *value, int first);
/* Once the kernel is whole, gives each array its bytes, and each access its alias classes. */
void place_scratch(struct spec *s);

#endif
