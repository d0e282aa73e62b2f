#include "runtime/host/symbolic.h"

#include "runtime/host/reshape.h"

enum { MAX_ROUNDS = 64, MAX_WORK = 1 << 18 };

struct change {
    uint32_t target;
    const struct formula *formula;
};

struct machine {
    struct symbolic *symbolic;
    struct formulas *all;
    const struct host_expr *expr;
    const struct action *actions;
    const struct formula **registers;
    const struct formula **arms[2]; /* NULL but while the two sides of a branch are merged */
    int *loop_ends;                 /* for each step at which a loop starts */
    struct change *undo;            /* what each write replaced */
    int undo_count;
    const struct formula *path; /* the condition under which a call gets here */
    const struct formula *zero, *one, *unknown;
    int work;
};

static bool run(struct machine *machine, int start, int end, bool enters_loop);

static void put(struct machine *machine, uint32_t target, const struct formula *formula)
{
    ARENA_PUSH(machine->all->arena, machine->undo, machine->undo_count,
               ((struct change){ target, machine->registers[target] }));
    machine->registers[target] = formula;
}

static bool give_up(struct machine *machine)
{
    machine->symbolic->required = machine->unknown;
    machine->work = MAX_WORK;
    return false;
}

struct arm {
    bool goes_on;
    const struct formula *start, *path;
    struct change *changes;
    int count;
};

static struct arm run_arm(struct machine *machine, const struct formula *path, int start, int end)
{
    int mark = machine->undo_count;
    struct arm arm = { .start = machine->path = path };
    arm.goes_on = run(machine, start, end, true);
    arm.path = machine->path;
    arm.count = machine->undo_count - mark;
    arm.changes = ARENA_ARRAY(machine->all->arena, struct change, arm.count);
    for (int i = 0; i < arm.count; i++) {
        uint32_t target = machine->undo[mark + i].target;
        arm.changes[i] = (struct change){ target, machine->registers[target] };
    }
    for (; machine->undo_count > mark; machine->undo_count--)
        machine->registers[machine->undo[machine->undo_count - 1].target] =
            machine->undo[machine->undo_count - 1].formula;
    return arm;
}

static void merge(struct machine *machine, const struct formula *condition, const struct arm *arms)
{
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < arms[side].count; i++)
            machine->arms[side][arms[side].changes[i].target] = arms[side].changes[i].formula;
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < arms[side].count; i++) {
            uint32_t target = arms[side].changes[i].target;
            const struct formula *yes = machine->arms[0][target], *no = machine->arms[1][target];
            if (yes && no) /* what only one side writes does not outlive it */
                put(machine, target, formula_select(machine->all, condition, yes, no));
            machine->arms[0][target] = machine->arms[1][target] = NULL;
        }
}

/* The first side ends with a jump over the second. */
static bool run_branch(struct machine *machine, int at, int middle, int end)
{
    struct formulas *all = machine->all;
    const struct formula *condition = machine->registers[machine->expr->steps[at].operands[0]], *path = machine->path;
    if (formula_is(condition, "constant"))
        return condition->value ? run(machine, at + 1, middle - 1, true) : run(machine, middle, end, true);
    struct arm arms[2];
    arms[0] = run_arm(machine, formula_select(all, path, condition, machine->zero), at + 1, middle - 1);
    arms[1] = run_arm(
        machine, formula_select(all, path, formula_select(all, condition, machine->zero, machine->one), machine->zero),
        middle, end);
    bool has_returned = arms[0].path != arms[0].start || arms[1].path != arms[1].start;
    machine->path = has_returned ? formula_select(all, arms[0].path, machine->one, arms[1].path) : path;
    if (arms[0].goes_on && arms[1].goes_on) {
        merge(machine, condition, arms);
        return true;
    }
    const struct arm *left = &arms[arms[1].goes_on];
    for (int i = 0; i < left->count; i++)
        put(machine, left->changes[i].target, left->changes[i].formula);
    return left->goes_on;
}

static const struct action *action_at(const struct machine *machine, int at)
{
    const struct step *step = &machine->expr->steps[at];
    return step->kind == STEP_ACT && machine->actions ? &machine->actions[step->operands[0]] : NULL;
}

/* Gives what holds the count of rounds to the present one, which may be unknown. */
static const struct formula *go_round(struct machine *machine, int start, int test, int end)
{
    const struct formula *rounds = machine->zero;
    for (int round = 0; round < MAX_ROUNDS && machine->path->value; round++) {
        if (!run(machine, start, test, false))
            return machine->unknown;
        const struct formula *more = machine->registers[machine->expr->steps[test].operands[0]];
        rounds = formula_given(machine->all, rounds, more);
        if (!more->value)
            return rounds;
        if (!run(machine, test + 1, end - 1, true))
            return machine->unknown;
    }
    return machine->unknown;
}

static bool run_loop(struct machine *machine, int start, int end)
{
    const struct step *steps = machine->expr->steps;
    int test = start;
    while (test < end && (steps[test].kind != STEP_JUMP_UNLESS || (int)steps[test].target != end))
        test++;
    if (test == end)
        return give_up(machine);
    const struct formula *rounds = go_round(machine, start, test, end);
    machine->work += end - start;
    for (int at = start; at < end; at++) {
        const struct action *action = action_at(machine, at);
        if (steps[at].kind == STEP_MOVE) /* only these write what a loop carries */
            put(machine, steps[at].target, formula_given(machine->all, machine->registers[steps[at].target], rounds));
        if (action && action->kind == ACTION_RETURN)
            machine->symbolic->required = formula_given(machine->all, machine->symbolic->required, rounds);
    }
    return true;
}

/* The operands are the size of an element, `rank` extents, as many strides, and the new extents. */
static void reshape(struct machine *machine, uint32_t target, const struct formula **operands, int rank, int new_rank)
{
    int64_t values[1 + 3 * MAX_RANK], results[1 + 2 * MAX_RANK];
    struct axes from = { rank, values + 1, values + 1 + rank }, to = { new_rank, results + 1, results + 1 + new_rank };
    struct text list = { .arena = machine->all->arena };
    bool is_known = true;
    for (int i = 0; i < 1 + 2 * rank + new_rank; i++) {
        is_known &= operands[i]->is_known;
        values[i] = operands[i]->value;
        text_printf(&list, " %d", operands[i]->number);
    }
    for (int axis = 0; axis < new_rank; axis++) {
        to.extents[axis] = values[1 + 2 * rank + axis];
        to.strides[axis] = 0;
    }
    is_known = is_known && reshape_extents(from, to);
    results[0] = is_known && reshape_strides(from, to, values[0]);
    for (int i = 0; i < 1 + 2 * new_rank; i++)
        put(machine, target + i,
            is_known ? formula_new(machine->all, results[i], "reshaped %d %d%s", i, rank, list.chars)
                     : machine->unknown);
}

/* The operands are the list's offset in the tables, its length, and an index. */
static void read_list(struct machine *machine, uint32_t target, const struct formula **operands, size_t width)
{
    const struct symbolic *symbolic = machine->symbolic;
    uint64_t index = operands[2]->value, start = (uint64_t)operands[0]->value / sizeof(uint64_t) + index * width;
    bool is_inside =
        index < (uint64_t)operands[1]->value && start < symbolic->table_words && start + width <= symbolic->table_words;
    for (size_t i = 0; i < width; i++) {
        const struct formula *word = is_inside ? symbolic->tables[start + i] : machine->zero;
        for (int k = 0; k < 3; k++)
            word = formula_given(machine->all, word, operands[k]);
        put(machine, target + i, word);
    }
}

/* What a recursion gives is unknown. Returns its last step. */
static int skip_recursion(struct machine *machine, int at, int end)
{
    int entry = (int)machine->expr->steps[at].operands[0];
    for (; at < end; at++) {
        const struct action *action = action_at(machine, at);
        if (action && action->kind == ACTION_RETURN)
            break;
        if (!action || action->kind != ACTION_LEAVE || action->number != entry)
            continue;
        for (uint32_t i = 0; i < action->step->operands[2]; i++)
            put(machine, action->step->target + i, machine->unknown);
        return at;
    }
    give_up(machine);
    return end;
}

/* False if the call ends. */
static bool act(struct machine *machine, const struct action *action)
{
    struct symbolic *symbolic = machine->symbolic;
    const struct step *step = action->step;
    int count = (int)step->operands[2];
    const struct formula **operands = ARENA_ARRAY(machine->all->arena, const struct formula *, count);
    for (int i = 0; i < count; i++)
        operands[i] = machine->registers[machine->expr->lists[step->operands[1] + i]];
    if (action->kind == ACTION_ALLOCATE) {
        struct text list = { .arena = machine->all->arena };
        for (int i = 0; i < count; i++)
            text_printf(&list, " %d", operands[i]->number);
        put(machine, step->target, formula_new(machine->all, 1, "new %d%s", machine->work, list.chars));
    } else if (action->kind == ACTION_RESHAPE) {
        reshape(machine, step->target, operands, action->number, count - 1 - 2 * action->number);
    } else if (action->kind == ACTION_READ_LIST) {
        read_list(machine, step->target, operands, 1 + 2 * action->number);
    } else if (action->kind == ACTION_LAUNCH) {
        struct symbolic_launch launch = { machine->path, 0 };
        for (int i = 0; i < count; i++)
            launch.arrays |= operands[i]->arrays;
        ARENA_PUSH(machine->all->arena, symbolic->launches, symbolic->launch_count, launch);
    } else if (action->kind == ACTION_RETURN) {
        ARENA_PUSH(machine->all->arena, symbolic->returns, symbolic->return_count,
                   ((struct symbolic_return){ action, machine->path, operands }));
        machine->path = machine->zero;
    }
    return action->kind != ACTION_RETURN && action->kind != ACTION_FAIL;
}

static const struct formula *compute(struct machine *machine, const struct step *step)
{
    const struct formula *const *registers = machine->registers;
    switch (step->kind) {
    case STEP_SLOT:
        return formula_narrow(machine->all, step, machine->symbolic->slots[step->operands[0]]);
    case STEP_MOVE:
        return registers[step->operands[0]];
    case STEP_MULTIPROCESSORS:
        return formula_constant(machine->all, machine->symbolic->multiprocessors);
    case STEP_OVERLAPS:
    case STEP_ACT:
        return machine->unknown;
    default:
        return formula_compute(machine->all, step,
                               (const struct formula *[]){ registers[step->operands[0]], registers[step->operands[1]],
                                                           registers[step->operands[2]] });
    }
}

/* False if every call that gets to `start` ends before `end`. A damaged bundle's jumps may go anywhere. */
static bool run(struct machine *machine, int start, int end, bool enters_loop)
{
    const struct step *steps = machine->expr->steps;
    for (int at = start, next; at < end; at = next) {
        const struct step *step = &steps[at];
        const struct action *action = action_at(machine, at);
        int target = (int)step->target;
        bool goes_on = true;
        next = at + 1;
        if (++machine->work >= MAX_WORK || step->kind == STEP_JUMP) {
            goes_on = give_up(machine);
        } else if (machine->loop_ends[at] && (enters_loop || at > start)) {
            next = machine->loop_ends[at];
            goes_on = next <= end ? run_loop(machine, at, next) : give_up(machine);
        } else if (step->kind == STEP_JUMP_UNLESS) {
            next = target > at + 1 && target <= end && steps[target - 1].kind == STEP_JUMP
                       ? (int)steps[target - 1].target
                       : 0;
            goes_on =
                next >= target && next > at && next <= end ? run_branch(machine, at, target, next) : give_up(machine);
        } else if (action && action->kind == ACTION_ENTER) {
            next = skip_recursion(machine, at, end) + 1;
        } else if (action) {
            goes_on = act(machine, action);
        } else {
            put(machine, step->target, compute(machine, step));
        }
        if (!goes_on)
            return false;
    }
    return true;
}

const struct formula **symbolic_run(struct symbolic *symbolic, const struct host_expr *expr,
                                    const struct action *actions)
{
    struct formulas *all = symbolic->all;
    struct machine machine = { .symbolic = symbolic, .all = all, .expr = expr, .actions = actions };
    machine.zero = formula_constant(all, 0);
    machine.path = machine.one = formula_constant(all, 1);
    machine.unknown = formula_unknown(all);
    machine.registers = ARENA_ARRAY(all->arena, const struct formula *, expr->register_count);
    for (int side = 0; side < 2; side++)
        machine.arms[side] = ARENA_ARRAY(all->arena, const struct formula *, expr->register_count);
    for (int i = 0; i < expr->register_count; i++)
        machine.registers[i] =
            i < expr->constant_count ? formula_constant(all, (int64_t)expr->constants[i]) : machine.unknown;
    machine.loop_ends = ARENA_ARRAY(all->arena, int, expr->step_count);
    for (int at = 0; at < expr->step_count; at++)
        if (expr->steps[at].kind == STEP_JUMP && (int)expr->steps[at].target <= at)
            machine.loop_ends[expr->steps[at].target] = at + 1;
    run(&machine, 0, expr->step_count, true);
    return machine.registers;
}
