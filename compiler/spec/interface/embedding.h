/* What a front end in another language lends to a program, when it is asked: see tile_module_embed. */
#ifndef TILE_SPEC_INTERFACE_EMBEDDING_H
#define TILE_SPEC_INTERFACE_EMBEDDING_H

#include "compiler/spec/state.h"

/* Each gives NULL if there is no embedder, or it knows of none. */
const struct value *lent_name(struct spec *s, const char *name);
const struct value *lent_attribute(struct spec *s, const struct value *object, const char *name);
/* Whether they stand for two of the embedder's objects, however equal they are. */
bool lent_apart(struct spec *s, const struct value *a, const struct value *b);

#endif
