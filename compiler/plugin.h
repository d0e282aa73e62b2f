/* The code generators are a plugin, so that a start with a warm cache does not load LLVM.
 * It is built with libtile and installed with it: this interface may change freely. */
#ifndef TILE_COMPILER_PLUGIN_H
#define TILE_COMPILER_PLUGIN_H

#include "compiler/job.h"

#define PLUGIN_FILE "tile-codegen.so"
#define PLUGIN_ENTRY "tile_codegen_open"

enum job_status { JOB_DONE, JOB_FAILED, JOB_NO_MEMORY };

/* Any thread may call any of these at any time. */
struct plugin {
    /* Fills job->code, or with JOB_FAILED job->error. It returns normally, and leaves the arena's `unwind` as it was.
     */
    enum job_status (*run)(struct job *job);
    /* What host code depends on beyond compiler_identity: the processor, its features and the vector math at hand. */
    const char *host;
    /* For a bundle: the architecture, model and features that host code is made for, as "x86_64 x86-64 +sse2,-avx". */
    const char *processor;
};

/* The one exported symbol. Never NULL. */
typedef const struct plugin *plugin_entry(void);
__attribute__((visibility("default"))) plugin_entry tile_codegen_open;

#endif
