/* Arrays overlap if some indices make their addresses equal. That is a linear equation in bounded integers, which is
 * searched from the largest stride down. Views of one array leave a few candidates at each level. */
#include "runtime/launch/overlap.h"

#include "compiler/spec/signature.h"

#include <stdlib.h>
#include <sys/param.h>

enum { MAX_TERMS = 2 * MAX_RANK + 1, MAX_TRIES = 1 << 20 };
/* Far beyond any memory, and low enough that no sum overflows. */
static const int64_t MAX_REACH = INT64_C(1) << 58;

/* The terms add up to `total`. Each is `step` times a number from 0 to `most`, and they are in order of step. */
struct equation {
    struct term {
        int64_t step, most;
    } terms[MAX_TERMS];
    int count;
    int64_t total;
};

static int64_t last_index(struct strided x, int axis)
{
    return (int64_t)x.slots[1 + axis] - 1;
}

static int64_t stride(struct strided x, int axis)
{
    return (int64_t)x.slots[1 + x.rank + axis];
}

/* How far from its address an array may extend: 0 if it is empty, and at most MAX_REACH. */
static int64_t reach(struct strided x)
{
    int64_t sum = x.item_size, part;
    bool is_huge = sum >= MAX_REACH;
    for (int axis = 0; axis < x.rank; axis++) {
        if ((int64_t)x.slots[1 + axis] < 1 || x.item_size < 1)
            return 0;
        is_huge = is_huge || __builtin_mul_overflow(stride(x, axis), last_index(x, axis), &part) || part < -MAX_REACH ||
                  part > MAX_REACH || (sum += llabs(part)) >= MAX_REACH;
    }
    return is_huge ? MAX_REACH : sum;
}

/* Adds `step` times a number from `low` to `high`. */
static void add_term(struct equation *e, int64_t step, int64_t low, int64_t high)
{
    e->total -= step * (step < 0 ? high : low);
    if (!step || low == high)
        return;
    int place = e->count++;
    for (; place && e->terms[place - 1].step > llabs(step); place--)
        e->terms[place] = e->terms[place - 1];
    e->terms[place] = (struct term){ llabs(step), high - low };
}

/* A term that fills the gaps of the next one makes one run with it. */
static void merge_terms(struct equation *e)
{
    int kept = 0;
    for (const struct term *term = e->terms; term < e->terms + e->count; term++) {
        struct term *last = kept ? &e->terms[kept - 1] : NULL;
        if (last && term->step % last->step == 0 && term->step / last->step <= last->most + 1)
            last->most += term->step / last->step * term->most;
        else
            e->terms[kept++] = *term;
    }
    e->count = kept;
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* Whether the first `count` terms can make `total`. `limits[n]` is the most that the first n make. */
static bool search(const struct term *terms, const int64_t *limits, int count, int64_t total, int *tries)
{
    if (total < 0 || total > limits[count] || !count)
        return !total;
    /* The larger terms give a multiple of their common divisor, and the others must make up the rest. */
    int64_t divisor = 0;
    for (int i = count - 1; i >= 0; i--) {
        divisor = common_divisor(terms[i].step, divisor);
        if (total % divisor > limits[i])
            return false;
    }
    struct term top = terms[count - 1];
    int64_t times = MIN(total / top.step, top.most);
    for (; times >= 0 && total - times * top.step <= limits[count - 1]; times--)
        if (++*tries > MAX_TRIES || search(terms, limits, count - 1, total - times * top.step, tries))
            return true;
    return false;
}

/* Completes the equation with the axes from `first` on, and with the bytes of an element. */
static bool can_meet(struct equation e, struct strided x, struct strided y, int first)
{
    for (int axis = first; axis < x.rank; axis++)
        add_term(&e, stride(x, axis), 0, last_index(x, axis));
    for (int axis = first; axis < y.rank; axis++)
        add_term(&e, stride(y, axis), -last_index(y, axis), 0);
    add_term(&e, 1, 1 - y.item_size, x.item_size - 1);
    merge_terms(&e);
    int64_t limits[MAX_TERMS + 1] = { 0 };
    for (int i = 0; i < e.count; i++)
        limits[i + 1] = limits[i] + e.terms[i].step * e.terms[i].most;
    return search(e.terms, limits, e.count, e.total, &(int){ 0 });
}

/* Whether elements can meet whose indices first differ on `axis`, that of `x` being the larger. */
static bool can_meet_ahead(struct strided x, struct strided y, int axis)
{
    if (!last_index(x, axis))
        return false;
    struct equation e = { .total = (int64_t)(y.slots[0] - x.slots[0]) };
    add_term(&e, stride(x, axis), 1, last_index(x, axis));
    return can_meet(e, x, y, axis + 1);
}

bool strided_overlap(struct strided x, struct strided y, int paired)
{
    int64_t x_reach = reach(x), y_reach = reach(y), distance = (int64_t)(y.slots[0] - x.slots[0]);
    if (x_reach < 1 || y_reach < 1 || distance >= x_reach + y_reach || distance <= -(x_reach + y_reach))
        return false;
    if (x_reach == MAX_REACH || y_reach == MAX_REACH)
        return true;
    for (int axis = 0; axis < paired; axis++)
        if (last_index(x, axis) && last_index(y, axis) && stride(x, axis) != stride(y, axis))
            paired = 0;
    for (int axis = 0; axis < paired; axis++)
        if (can_meet_ahead(x, y, axis) || can_meet_ahead(y, x, axis))
            return true;
    return !paired && can_meet((struct equation){ .total = distance }, x, y, 0);
}
