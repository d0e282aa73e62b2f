#include "compiler/gpu/explain.h"

#include "compiler/gpu/layout/access.h"
#include "compiler/gpu/layout/mma.h"
#include "compiler/gpu/resources.h"

#include "base/map.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_CALLERS = 4 };

static void explain_type(enum dtype dtype, const struct ir_shape *shape, struct text *text)
{
    text_add(text, dtype_name(dtype));
    for (int i = 0; i < shape->rank; i++)
        text_printf(text, "%c%d", i ? ',' : '[', shape->dims[i]);
    text_add(text, shape->rank ? "]" : "");
}

/* "k.tile:3 (called from k.tile:9)" */
static void explain_place(const struct ir_location *place, struct text *text)
{
    int callers = 0;
    text_printf(text, "%s:%d", place->file ? place->file : "?", place->line);
    for (; place->caller && place->caller->file && callers < MAX_CALLERS; place = place->caller)
        if (place->caller->line != place->line || place->caller->file != place->file)
            text_printf(text, "%s %s:%d", callers++ ? "," : " (called from", place->caller->file, place->caller->line);
    text_add(text, callers ? ")" : "");
}

/* "line 3", where that is enough after `known` has been named. */
static void explain_nearby(const struct ir_location *place, const struct ir_location *known, struct text *text)
{
    bool is_called = place->caller && place->caller->file;
    if (!is_called && place->file && known->file && strcmp(place->file, known->file) == 0)
        text_printf(text, "line %d", place->line);
    else
        explain_place(place, text);
}

static void explain_tile(const struct ir_op *op, const char *what, enum dtype dtype, const struct ir_shape *shape,
                         struct text *text)
{
    explain_place(&op->location, text);
    text_printf(text, ": %s of ", what);
    explain_type(dtype, shape, text);
}

static const char *why_not_wider(const struct survey *s, const struct ir_op *op, const struct vector *used)
{
    struct layout layout = access_layout_of(op);
    if (access_max_count(s, op) == used->count)
        return op->code == IR_ATOMIC ? "the target has no wider atomic of this kind; additions of floats whose result "
                                       "is unused are widest"
                                     : "an ordered access takes one element at a time";
    if (access_vector(s, op, UINT32_MAX, VECTOR_PLAUSIBLE).count > used->count)
        return layout_register_count(&layout) > used->count
                   ? "it shares its layout with an MMA, or with an access that is wider, transposed or less aligned"
               : s->kernel->gpu.warps > 1 ? "a thread has no more elements; use a larger tile or fewer warps"
                                          : "a thread has no more elements; use a larger tile";
    if (access_bit_at(s, op, (int64_t)used->count * dtype_size(access_dtype(op))))
        return "the array's address or a stride is not a multiple of 16 bytes; pad the rows";
    return "no more elements are known to lie side by side; index a contiguous axis with a start plus a range";
}

static void explain_vectors(const struct survey *s, const struct ir_op *op, struct text *text)
{
    struct vector used = access_vector_of(op, false);
    int bytes = used.count * dtype_size(access_dtype(op));
    text_printf(text, "%d-byte accesses", bytes);
    if (op->gpu->unproven && !op->gpu->misaligned)
        text_add(text, " where a run-time test finds them aligned and whole");
    if (op->gpu->granule)
        text_add(text, op->gpu->misaligned ? ", realigned" : ", and else realigned");
    if (bytes < VECTOR_BYTES && index_bit_count(&op->as.access.shape))
        text_printf(text, "; not wider: %s", why_not_wider(s, op, &used));
}

static void explain_copy(const struct survey *s, const struct ir_op *op, struct text *text)
{
    static const char *const fills[] = {
        [FILL_TMA] = "TMA",
        [FILL_CP_ASYNC] = "cp.async",
        [FILL_TESTED] = "cp.async where a run-time test finds vectors aligned and whole",
        [FILL_REGISTERS] = "plain loads",
    };
    const struct ir_value *tile =
        op->nresults ? s->users[op->results[0]->id].ops[0]->operands[0] : op->operands[ACCESS_EXPECTED];
    const struct ir_gpu *ring = ring_of(shared_base(tile))->gpu;
    text_printf(text, "%s, by the producer, %d stages%s",
                op->gpu->bytes ? "TMA where a run-time test finds it to be a whole tile" : fills[ring->fill],
                ring->stages / ring->slots, op->gpu->multicast ? ", multicast" : "");
}

static void explain_access(const struct survey *s, const struct ir_op *op, struct text *text)
{
    const char *array = ir_access_view(op)->as.view.name;
    bool writes = ir_has_effect(op, FX_WRITE);
    explain_tile(op,
                 op->code == IR_ATOMIC || op->gpu->adds ? "atomic"
                 : writes                               ? "store"
                                                        : "load",
                 access_dtype(op), ir_access_live(op), text);
    text_printf(text, " %s %s: ", writes ? "to" : "from", array ? array : "memory");
    if (op->gpu->fill)
        explain_copy(s, op, text);
    else if (op->gpu->box)
        text_add(text, op->gpu->deferred ? "TMA, overlapped with the MMAs of the next tile" : "TMA");
    else
        explain_vectors(s, op, text);
    if (op->gpu->remark)
        text_printf(text, "; not %s: %s", op->gpu->fill || writes ? "TMA" : "pipelined", op->gpu->remark);
}

static bool is_tile_work(const struct survey *s, const struct ir_op *op)
{
    return op->nresults && op->results[0]->layout && s->residences[op->results[0]->id] == IN_REGISTERS &&
           op->code != IR_MMA_ASYNC && op->code != IR_MMA_WAIT && op->code != IR_UNDEFINED;
}

static bool ends_block(const struct ir_op *wait)
{
    const struct ir_op *op = wait->next;
    while (op->code == IR_STAGE_RELEASE || op->code == IR_FENCE)
        op = op->next;
    return op->code == IR_YIELD;
}

/* Follows a wgmma to its wait, and says what runs meanwhile. */
static void explain_overlap(const struct survey *s, const struct ir_op *mma, struct text *text)
{
    const struct ir_op *op = mma->next;
    bool has_work = false, takes_turns = false;
    for (int later = 0; op->code != IR_YIELD && !(op->code == IR_MMA_WAIT && later >= op->gpu->count); op = op->next) {
        later += op->code == IR_MMA_ASYNC;
        has_work |= is_tile_work(s, op);
        takes_turns |= op->code == IR_PING_PONG_SIGNAL;
    }
    if (op->code == IR_YIELD)
        text_add(text, ", overlapped with the next step's");
    else if (has_work)
        text_add(text, ", overlapped with element-wise work");
    if (takes_turns)
        text_add(text, ", in ping-pong between the warpgroups");
    if (op->code == IR_YIELD || has_work)
        return;
    text_printf(text, "; not overlapped%s: %s", takes_turns ? " otherwise" : "", op->gpu->remark);
    if (!ends_block(op) && op->location.file) {
        text_add(text, " at ");
        explain_nearby(&op->location, &mma->location, text);
    }
    if (mma->gpu->remark && ir_enclosing_loop(mma->block))
        text_printf(text, ", and it cannot run a step late, since %s", mma->gpu->remark);
}

static void explain_mma(const struct survey *s, const struct ir_op *op, struct text *text)
{
    enum dtype dtype = op->operands[MMA_A]->dtype;
    int depth = MMA_K_BYTES / dtype_size(dtype);
    explain_tile(op, "mma", op->results[0]->dtype, opt_needed_shape(s->needed, op->results[0]), text);
    if (op->gpu->unit == MMA_WGMMA) {
        text_printf(text, ": wgmma m64n%dk%d on %s", mma_form_of(op).width, depth, dtype_name(dtype));
        explain_overlap(s, op, text);
    } else if (op->gpu->unit == MMA_SYNC) {
        bool is_halved = dtype == DT_F64 && !target_has(s->target, HAS_F64_M16);
        text_printf(text, ": mma.sync m%dn8k%d on %s", is_halved ? 8 : 16, depth, dtype_name(dtype));
    } else {
        text_printf(text, ": multiply-add, since %s",
                    dtype == DT_F32 ? "tensor cores do not take float32; cast to tfloat32" : "K is under 32 bytes");
    }
}

static void explain_op(const struct survey *s, const struct ir_op *op, struct text *text)
{
    if (ir_op_class(op) == IR_ACCESS) {
        explain_access(s, op, text);
    } else if (op->gpu->unit) {
        explain_mma(s, op, text);
    } else if (op->code == IR_SHARED_ADD) {
        explain_tile(op, "atomic", op->operands[2]->dtype, &op->operands[2]->shape, text);
        text_printf(text, ": privatized in shared memory, if the array has at most %d elements",
                    op->operands[0]->shape.dims[0]);
    }
}

static void explain_kernel(const struct survey *s, enum economy economy, struct text *text)
{
    const struct ir_kernel *kernel = s->kernel;
    const struct ir_op *roles = roles_of(kernel);
    text_printf(text, "%s: %d warp%s%s, %d bytes of shared memory, %d registers a thread at most%s%s\n", kernel->name,
                kernel->gpu.warps, kernel->gpu.warps > 1 ? "s" : "", roles ? " and 4 producer warps" : "",
                kernel->gpu.shared_bytes, register_limit(kernel),
                roles && roles->gpu->consumer_registers ? " with those that the producer gives up" : "",
                kernel->gpu.persistent || kernel->gpu.queued ? ", persistent" : "");
    if (kernel->gpu.shared)
        text_printf(text, "%d hardware blocks share each block, as num_ctas asks%s\n", kernel->gpu.cluster,
                    kernel->hints.num_ctas > kernel->gpu.cluster ? ", and no more can" : "");
    else if (kernel->hints.num_ctas > 1 && !kernel->gpu.cluster)
        text_printf(text, "num_ctas=%d is set aside, so a block has one SM: %s\n", kernel->hints.num_ctas,
                    target_has(s->target, HAS_MULTICAST)
                        ? "neighbours along bid(0) load no tile in step, and it is no loop by num_blocks "
                          "that writes just one large MMA result"
                        : "the target has no multicast");
    if (kernel->hints.occupancy > greater(kernel->gpu.min_blocks, 1))
        text_printf(
            text,
            "occupancy=%d is set aside: an SM has the threads, registers and shared memory for %d at full speed\n",
            kernel->hints.occupancy, (int)greater(kernel->gpu.min_blocks, 1));
    if (kernel->workspace_bytes)
        text_printf(text, "tiles too large for registers take %lld bytes of global memory for each block\n",
                    (long long)kernel->workspace_bytes);
    if (economy >= NO_EXTRA_BUFFERS)
        text_printf(text, "shared memory has no room for %s; use smaller tiles\n",
                    economy == NO_PIPELINE ? "pipelined loads" : "TMA stores or privatized atomics");
}

/* The op that makes the tile, and not one that only hands it on. A carried tile is made in its loop. */
static const struct ir_op *maker_of(const struct ir_value *tile)
{
    const struct ir_op *op = tile->op ? tile->op : tile->block->owner;
    for (int i = 0; i < OPT_SEARCH_BUDGET && (op->code == IR_MMA_WAIT || ir_op_class(op) == IR_CONTROL); i++) {
        int index = tile->index - (!tile->op && op->code == IR_FOR);
        tile = op->code == IR_MMA_WAIT ? op->operands[index] : *ir_yielded(op->regions[0], index);
        op = tile->op ? tile->op : tile->block->owner;
    }
    return op;
}

static void explain_pressure(const struct survey *s, struct text *text)
{
    struct pressure peak = find_peak_pressure(s);
    if (!peak.op)
        return;
    text_printf(text, "tiles take the most registers, about %d, at ", peak.registers);
    explain_place(&peak.op->location, text);
    for (size_t i = 0; i < COUNT_OF(peak.largest) && peak.largest[i]; i++) {
        const struct ir_value *tile = peak.largest[i];
        text_add(text, i ? ", " : ": ");
        explain_type(tile->dtype, opt_needed_shape(s->needed, tile), text);
        text_add(text, " of ");
        explain_nearby(&maker_of(tile)->location, &peak.op->location, text);
    }
    bool is_tight = peak.registers + SPARE_REGISTERS > register_limit(s->kernel);
    text_add(text, is_tight ? "; that may spill, so use smaller tiles or keep fewer alive there\n" : "\n");
}

struct line {
    int source_line, position;
    const char *text, *step;
};

/* The scheduler may take a loop's first and last steps out of it. What it says of those must not pass for the loop. */
static const char *step_of(const struct survey *s, const struct ir_op *op)
{
    for (int i = 0; i < s->op_count && (op->gpu->unit == MMA_WGMMA || op->code == IR_ASYNC_COPY); i++) {
        const struct ir_op *twin = s->ops[i], *loop = twin->code == op->code ? ir_enclosing_loop(twin->block) : NULL;
        const struct ir_location *a = &op->location, *b = &twin->location;
        if (loop && loop->block == op->block && a->file == b->file && a->line == b->line && a->column == b->column &&
            a->caller == b->caller)
            return op->mark < i ? " (in the loop's first step)" : " (in the loop's last step)";
    }
    return "";
}

static int by_source_order(const void *x, const void *y)
{
    const struct line *a = x, *b = y;
    if (a->source_line != b->source_line)
        return a->source_line - b->source_line;
    return !*a->step != !*b->step ? !*b->step - !*a->step : a->position - b->position;
}

void gpu_explain(struct job *job, enum economy economy)
{
    const struct survey *s = survey_kernel(job, SURVEY_FACTS);
    struct line *lines = NULL;
    int count = 0;
    explain_kernel(s, economy, job->explanation);
    IR_WALK(op, s->kernel->body) {
        struct text text = { .arena = s->arena };
        const struct ir_location *outermost = &op->location;
        while (outermost->caller && outermost->caller->file)
            outermost = outermost->caller;
        explain_op(s, op, &text);
        if (text.length)
            ARENA_PUSH(s->arena, lines, count,
                       ((struct line){ outermost->line, op->mark, text.chars, step_of(s, op) }));
    }
    if (count)
        qsort(lines, count, sizeof *lines, by_source_order);
    struct map said = { 0 }; /* unrolling, the two roles and a store's rounds all repeat a line */
    for (int i = 0; i < count; i++) {
        if (!map_get(&said, lines[i].text))
            text_printf(job->explanation, "%s%s\n", lines[i].text, lines[i].step);
        map_put(s->arena, &said, lines[i].text, &said);
    }
    explain_pressure(s, job->explanation);
}

void fail_to_fit(struct job *job)
{
    const struct ir_op *blamed = NULL;
    int bytes = job->kernel->gpu.shared_bytes;
    IR_WALK(op, job->kernel->body) { /* the tile halfway up is of the kind that fills the memory */
        const struct ir_gpu *buffer = op->code == IR_SHARED_TILE ? op->operands[0]->op->gpu : NULL;
        if (!blamed && buffer && buffer->offset + buffer->bytes > bytes / 2)
            blamed = op;
    }
    struct text blame = { .arena = job->kernel->arena };
    if (job->kernel->scratch_bytes) {
        IR_WALK(op, job->kernel->body)
            blamed = op->code == IR_SCRATCH ? op : blamed;
        text_printf(&blame, "; scratch arrays take %d, so make them smaller",
                    (job->kernel->scratch_bytes + 1023) / 1024);
    } else if (blamed) {
        text_add(&blame, ", for the tiles that it holds there at once, among them this ");
        explain_type(blamed->results[0]->dtype, &blamed->results[0]->shape, &blame);
    }
    job_fail(job, blamed, "the kernel needs %d KiB of shared memory, and a block has %d%s", (bytes + 1023) / 1024,
             target_shared_bytes(&job->target) / 1024, text_string(&blame));
}
