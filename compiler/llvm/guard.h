/* LLVM ends the process when it runs out of memory or gives up. This gets control back instead. */
#ifndef TILE_LLVM_GUARD_H
#define TILE_LLVM_GUARD_H

#include <stdbool.h>

enum guard_outcome { GUARD_RETURNED, GUARD_NO_MEMORY, GUARD_GAVE_UP };

enum { GUARD_REASON_SIZE = 256 };

/* Once, before any other use of LLVM. */
void guard_install(void);
/* Calls `work`. Unless that returns, the LLVM objects that it was using can be neither used nor freed. */
enum guard_outcome guard_call(void (*work)(void *context), void *context, char reason[GUARD_REASON_SIZE]);
/* Whether there is memory to start a step in LLVM. Stopping between steps loses nothing, and
 * leaves none of LLVM's one-time setting up half done. */
bool llvm_has_room(void);

#endif
