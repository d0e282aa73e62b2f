/* The answers to an editor's questions about one document, as the protocol spells them. NULL stands for null. */
#ifndef TILE_TOOLS_EDITOR_FEATURES_H
#define TILE_TOOLS_EDITOR_FEATURES_H

#include "tools/editor/analysis.h"
#include "tools/editor/protocol.h"

struct question {
    const struct analysis *a; /* which has a program */
    const char *uri;
    uint32_t offset; /* of the cursor, in the text as written */
};

json_t *answer_hover(const struct question *question);
json_t *answer_definition(const struct question *question);
json_t *answer_completion(const struct question *question);
json_t *answer_symbols(const struct question *question);
json_t *list_diagnostics(const struct analysis *a);

#endif
