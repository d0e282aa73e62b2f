/* A call of a host function starts by running its program to the end, which only lists what is to be done. So a failed
 * assert has nothing to undo, and before anything is allocated it is known which arrays are results, and how long each
 * of the others lives.
 *
 * Meanwhile an address is the number of a storage, above an offset in it. */
#ifndef TILE_RUNTIME_HOST_PLAN_H
#define TILE_RUNTIME_HOST_PLAN_H

#include "runtime/host/program.h"
#include "runtime/launch/pack.h"

enum { OFFSET_BITS = 44, MAX_COMMANDS = 1 << 18, MAX_RECURSION = 200, ARRAY_ALIGNMENT = 256 };

/* The memory of an array among the arguments, or of a new one. */
struct storage {
    char *data;
    const tile_arg *array; /* the caller's, or NULL for a new one */
    const tile_arg *list;  /* the caller's that `array` is in, or NULL */
    bool read_only;
    /* The rest is for a new one. */
    int owner;            /* the first result in it, or -1 */
    uint32_t first, last; /* commands */
    uint64_t bytes, offset;
};

struct plan {
    struct task *task;
    tile_kernel *function;
    const struct host_program *program;
    bool is_drawn; /* its arguments are made up, so an array too large is not for lack of memory */
    /* Each is an action's address, a count, and that many words: its operands, but with strides in elements, with a
     * list as the number of its first storage, and with just the number of what is allocated. */
    struct words commands;
    uint32_t command_count;
    size_t outcome; /* where the return starts, which is the last of them */
    struct storage *storages;
    size_t storage_count, storage_room, argument_count;
    const tile_arg **given; /* for each item of the return, the caller's argument that it keeps, or NULL */
    tile_arg *items;        /* room for any action's */

    uint64_t inline_commands[256];
    struct storage inline_storages[24];
    tile_arg inline_items[24];
};

void plan_start(struct plan *plan, struct task *task, tile_kernel *function);
/* Replaces what the plan held. The pack's arguments must outlive it, and the caller stay among the device's readers. */
void plan_make(struct plan *plan, struct pack *pack, bool keeps);
/* Makes room for so many in all. */
void plan_reserve_storages(struct plan *plan, size_t count);

struct command {
    const struct action *action;
    size_t count;
    uint64_t *words;
};

static inline struct command plan_command(const struct plan *plan, size_t at)
{
    uint64_t *words = plan->commands.items + at;
    return (struct command){ (const struct action *)(uintptr_t)words[0], words[1], words + 2 };
}

#define PLAN_FOR_EACH(plan, command)                                                                                   \
    for (struct command command = plan_command(plan, 0); command.action->kind != ACTION_RETURN;                        \
         command = plan_command(plan, (size_t)(command.words + command.count - (plan)->commands.items)))

/* NULL for the address of an empty array that lies nowhere. */
static inline struct storage *plan_storage(const struct plan *plan, uint64_t address)
{
    uint64_t number = address >> OFFSET_BITS;
    return number ? &plan->storages[number - 1] : NULL;
}

static inline int64_t plan_offset(uint64_t address)
{
    return (int64_t)(address % (UINT64_C(1) << OFFSET_BITS)) - (INT64_C(1) << (OFFSET_BITS - 1));
}

/* A launch's or a return's arguments, in `plan->items`, with arrays where their storages now are. */
tile_arg *plan_fill(struct plan *plan, struct command command);
/* Those of a launch, whose kernel is there. */
tile_instance plan_request(struct plan *plan, struct command command);
/* Gives each new array an address that no real one has. */
void plan_pretend(struct plan *plan);
/* Fails the task, whose error is a launch's, and says where that launch is. */
_Noreturn void plan_blame(const struct plan *plan, struct command command, tile_status status);

/* Hands on what a launch says that it writes, if that is the caller's. */
struct write_relay {
    const struct plan *plan;
    struct command command;
    tile_write_observer observer;
};

tile_write_observer plan_relay_writes(struct write_relay *relay);

#endif
