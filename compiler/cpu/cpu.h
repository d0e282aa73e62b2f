/* The CPU code generator. */
#ifndef TILE_CPU_H
#define TILE_CPU_H

#include "compiler/llvm/unit.h"

/* Fills the code of the unit's job. Its entry is a cpu_entry: see abi.h. */
void cpu_generate(struct unit *unit);
/* For a job with a `function`: a C function on the CPU, or a device function in PTX. */
void cpu_generate_function(struct unit *unit);

#endif
