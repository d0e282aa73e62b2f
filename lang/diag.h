/* Errors in source text. The first one ends the work: it is formatted, and the arena unwinds with UNWIND_ERROR.
 *
 *     k.tile:3:12: error: unknown name 'lod'; did you mean 'load'?
 *         3 |     return lod(x, 0, N)
 *           |            ^~~
 *     k.tile:7:9: note: in the call of 'helper'
 *         7 |     t = helper(x, N)
 *           |         ^~~~~~~~~~~~
 *     note: with N=4
 */
#ifndef TILE_LANG_DIAG_H
#define TILE_LANG_DIAG_H

#include "base/text.h"
#include "lang/source.h"

/* One link in the chain of calls or imports that led to the work in hand. It may live on the C stack. */
struct diag_frame {
    const struct diag_frame *outer;
    struct span span;
    const char *what; /* "in the call of" */
    const char *name; /* shown in quotes after `what`; may be NULL */
};

/* Start with `{ .arena = arena }`. Keep it outside the frame of the function that calls setjmp. */
struct diag {
    struct arena *arena;
    const struct diag_frame *frames; /* the innermost; its owner pushes and pops by assigning */
    const char *constants;           /* the Constants in force, as "N=4, mode=Mode.FAST"; may be NULL */
    const char *message;             /* the result: several lines, with no final line end */
    struct span span, origin;        /* where that places the error; and the outermost frame, or that place again */
    const char *summary;             /* its text alone */
};

/* As the first lines of a message, with "error" or "warning" for `severity`. */
const char *diag_format(struct arena *arena, struct span span, const char *severity, const char *text);

/* An error inside the standard library is shown at the innermost frame that the user wrote.
 * Without a place the message is the bare text, with no "error: " before it. */
PRINTF_LIKE(3, 4) _Noreturn void diag_fail(struct diag *diag, struct span span, const char *format, ...);
PRINTF_LIKE(3, 0) _Noreturn void diag_vfail(struct diag *diag, struct span span, const char *format, va_list arguments);
/* Adds a second place, such as the earlier definition; `note` is its text. */
PRINTF_LIKE(5, 6)
_Noreturn void diag_fail_noting(struct diag *diag, struct span span, struct span other, const char *note,
                                const char *format, ...);

#endif
