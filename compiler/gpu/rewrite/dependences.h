/* The dependences among the ops of one loop's body, for the scheduler. An op stands for all that is in its regions. */
#ifndef TILE_GPU_DEPENDENCES_H
#define TILE_GPU_DEPENDENCES_H

#include "compiler/gpu/layout/mma.h"
#include "compiler/gpu/survey.h"

struct node {
    struct ir_op *op;     /* whose note it is */
    struct node **inputs; /* what must come before it */
    int input_count;
    bool is_async; /* a wgmma */
    int height;    /* the tile ops on the longest path from it to the end of the step */
};

struct graph {
    struct job *job;
    struct ir_op *loop;
    struct node *nodes; /* in the body's order, without its yield */
    int count;
    const int *uses; /* by id */
    const struct needed *needed;
    struct ir_effects effects;
    int register_budget; /* for the accumulators and other tiles that live long */
};

/* NULL unless the loop is an innermost one with wgmmas, and of a size that is quick to schedule. */
struct graph *graph_of(struct job *job, struct ir_op *loop);
/* By the nodes' places: those that use `source`, however indirectly. */
bool *graph_dependents(const struct graph *g, const struct ir_value *source);
/* The node that defines `value`; NULL for an argument of the loop, or a value from outside it. */
struct node *graph_node(const struct graph *g, const struct ir_value *value);
/* The registers that the loop carries. */
int graph_carried_registers(const struct graph *g);
/* Those that an MMA's accumulator takes beside them. */
int graph_fresh_registers(const struct graph *g, const struct node *mma);

/* delay_mma.c: moves the MMAs that end a step into the next one, where it can. Returns the new loop, or NULL. */
struct ir_op *delay_mmas(const struct graph *g);

#endif
