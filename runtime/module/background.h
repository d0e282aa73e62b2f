/* LLVM cannot be stopped in the middle of a pass. So where the host may interrupt, a code generator runs on a thread of
 * its own, which the caller can leave behind. Such an orphan stops at the end of its pass, and exit() waits for it. */
#ifndef TILE_RUNTIME_MODULE_BACKGROUND_H
#define TILE_RUNTIME_MODULE_BACKGROUND_H

#include "compiler/plugin.h"
#include "runtime/task.h"

/* As plugin->run, for a job in the task's arena. An interrupt fails the task. */
enum job_status background_run(struct task *task, const struct plugin *plugin, struct job *job);
/* As arena_free, for an arena that a job's IR may point into: its memory lasts until no orphan is left. */
void background_free(struct arena *arena);

#endif
