/* Loads text that may be half typed. The parser stops at its first error, so the statement that has it is replaced by a
 * harmless one, and the parser runs again. All the rest keeps its line and column. */
#ifndef TILE_LANG_RECOVER_H
#define TILE_LANG_RECOVER_H

#include "lang/module.h"

struct problem {
    struct span span; /* in the text as it was written */
    bool is_warning;
    const char *summary; /* for an editor, which shows the place itself */
    const char *message; /* as lang/diag.h formats it */
};

struct recovery {
    const struct source *written;
    const struct program *program; /* whose main source is the mended text; NULL if nothing would mend it */
    struct problem *problems;
    int problem_count;
    struct span *lost_words; /* in `written`: those that were taken out, any of which may have bound a name */
    int lost_count;
};

/* Unwinds only if memory runs out. `written` has the file's path for its name, and need not be valid text. */
struct recovery program_recover(struct arena *arena, const struct source *written, const struct load_options *options);

#endif
