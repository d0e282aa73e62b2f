/* Parsing, compiling and the driver's assembler all recurse, and a caller's thread may have little stack. */
#ifndef TILE_RUNTIME_STACK_H
#define TILE_RUNTIME_STACK_H

#include "runtime/task.h"

/* Calls `work` on this thread with megabytes of stack: its own if it has them, else one made for the call. `work` must
 * return, not jump out. False, with nothing done, if there is no memory for that. */
bool stack_call(void (*work)(void *context), void *context);
/* task_run with such a stack. */
tile_status stack_run_task(task_work *work, void *context, tile_error *err);
/* The same for a part of a task. Its cleanups run as it ends, and its failure is the task's. */
void stack_continue_task(struct task *task, task_work *work, void *context);

#endif
