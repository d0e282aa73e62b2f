/* Whether this x86-64 processor can run a bundle's code, found without LLVM. */
#ifndef TILE_RUNTIME_DEVICE_CPU_PROCESSOR_H
#define TILE_RUNTIME_DEVICE_CPU_PROCESSOR_H

/* `needs` is the architecture, model and features, as "x86_64 x86-64 +sse2,-avx". Returns where in it the first thing
 * that the processor lacks starts, or NULL. */
const char *processor_lacks(const char *needs);

#endif
