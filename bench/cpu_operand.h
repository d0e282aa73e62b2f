#ifndef TILE_BENCH_CPU_OPERAND_H
#define TILE_BENCH_CPU_OPERAND_H

#include <stdbool.h>
#include <stdint.h>

/* An int32 or float32 array in C order, as cpu.py passes it. */
struct operand {
    void *data;
    const int64_t *shape;
    int rank;
    bool is_integer;
};

#endif
