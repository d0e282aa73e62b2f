/* tilec -MD: what an output depends on, in make's syntax. */
#ifndef TILE_TOOLS_MAKE_RULE_H
#define TILE_TOOLS_MAKE_RULE_H

#include "tools/files.h"
#include "tools/words.h"

/* The first of `inputs` is the main file. */
void make_rule_write(struct output_set *outputs, const char *path, struct words targets, struct words inputs);

#endif
