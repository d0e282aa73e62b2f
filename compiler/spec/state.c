#include "compiler/spec/state.h"

#include "compiler/ir/dead.h"
#include "compiler/spec/eval/scope.h"

#include <fenv.h>
#include <locale.h>
#include <pthread.h>

enum {
    STACK_BYTES = 32 << 20,
    STACK_RESERVE = 4 << 20, /* for thread-local storage, and for what runs between two checks */
    LONGEST_MEASURED_LINE = 512,
};

struct run {
    struct spec state;
    void (*work)(struct spec *, void *);
    void *data;
    enum spec_status status;
    sem_t done;
};

static void run_protected(struct run *run)
{
    struct spec *s = &run->state;
    jmp_buf unwind;
    s->arena->unwind = &unwind;
    s->stack_limit = (uintptr_t)__builtin_frame_address(0) - (STACK_BYTES - STACK_RESERVE);
    switch (setjmp(unwind)) {
    case 0:
        begin_program(s, "");
        run->work(s, run->data);
        run->status = SPEC_OK;
        break;
    case UNWIND_ERROR:
        run->status = s->failure;
        break;
    default:
        break;
    }
}

static void *run_thread(void *context)
{
    struct run *run = context;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (plain) {
        locale_t inherited = uselocale(plain);
        fesetenv(FE_DFL_ENV);
        run_protected(run);
        uselocale(inherited);
        freelocale(plain);
    }
    sem_post(&run->done);
    return NULL;
}

enum spec_status spec_run(struct spec_context *context, void (*work)(struct spec *, void *), void *data)
{
    struct run run = { .state = { .arena = context->arena,
                                  .program = context->program,
                                  .home = context->program->main,
                                  .target = context->target,
                                  .embedder = context->embedder,
                                  .diag = { .arena = context->arena },
                                  .failure = SPEC_BAD_SOURCE },
                       .work = work,
                       .data = data,
                       .status = SPEC_NO_MEMORY };
    jmp_buf *callers_unwind = context->arena->unwind;
    pthread_attr_t attributes;
    pthread_t thread;
    if (pthread_attr_init(&attributes) != 0)
        return SPEC_NO_MEMORY;
    sem_init(&run.done, 0, 0);
    if (pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 &&
        pthread_create(&thread, &attributes, run_thread, &run) == 0) {
        run.state.is_unwanted = context->wait && !context->wait(&run.done);
        pthread_join(thread, NULL);
    }
    sem_destroy(&run.done);
    pthread_attr_destroy(&attributes);
    context->arena->unwind = callers_unwind;
    context->error = run.state.diag.message;
    return run.state.is_unwanted ? SPEC_INTERRUPTED : run.status;
}

void begin_program(struct spec *s, const char *name)
{
    struct ir_kernel *kernel = ir_kernel_new(s->arena, name);
    s->b = (struct ir_builder){ .kernel = kernel, .block = kernel->body };
    s->prologue_end = ir_int(&s->b, DT_BOOL, 0)->op;
    s->frame = NULL;
    s->globals = value_items(s, s->program->decl_count);
    s->builtins = (struct map){ 0 };
    s->record_count = s->named_constant_count = s->message_count = s->scratch_count = 0;
    s->scratches = NULL;
    s->loans = NULL;
    s->messages = NULL;
}

struct ir_kernel *end_program(struct spec *s, struct ir_value *const *results, int count)
{
    ir_build(&s->b, IR_YIELD, results, count);
    ir_remove_dead(s->b.kernel);
    return s->b.kernel;
}

void fail(struct spec *s, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    diag_vfail(&s->diag, s->span, format, arguments);
}

void fail_at(struct spec *s, struct span span, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    diag_vfail(&s->diag, span, format, arguments);
}

const char *name_argument(struct spec *s, int parameter)
{
    return arena_printf(s->arena, "argument #%d ('%s')", parameter, s->entry->parameters[parameter].name);
}

void fail_argument(struct spec *s, int parameter, const char *format, ...)
{
    struct text text = { .arena = s->arena };
    text_printf(&text, "%s of '%s' ", name_argument(s, parameter), s->entry->name);
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    s->diag.message = text_string(&text);
    s->failure = SPEC_BAD_ARGUMENT;
    arena_unwind(s->arena, UNWIND_ERROR);
}

void require_running_kernel(struct spec *s, const char *function)
{
    const char *place = s->mode.is_static   ? "a constant, or what is evaluated while compiling"
                        : s->mode.in_host   ? "a host function, which never reads or writes an element"
                        : s->mode.at_launch ? "what the host works out at launch"
                        : s->is_function    ? "a def compiled alone"
                                            : NULL;
    if (place)
        fail(s, "%s() works only while a kernel runs, not in %s", function, place);
}

void charge(struct spec *s, int64_t steps)
{
    s->steps += steps;
    if (s->is_unwanted)
        fail(s, "interrupted");
    if (s->steps + (int64_t)s->b.kernel->value_count * STEPS_PER_IR_VALUE > MAX_STEPS)
        fail(s,
             "compile-time evaluation and unrolling passed the budget of %d steps; look for a loop or recursion that "
             "does not end, or use a run-time 'for' loop in place of unrolling",
             MAX_STEPS);
    if ((uintptr_t)__builtin_frame_address(0) < s->stack_limit)
        fail(s, "expressions, calls and definitions together nest too deeply here");
}

void locate(struct spec *s, struct span span)
{
    s->span = span;
    if (!span.source || (span.source->in_library && s->frame && s->frame->module != s->home))
        return;
    int line = span_line(span);
    uint32_t offset = span.start - span.source->line_starts[line - 1];
    /* Counting characters on each visit to a huge line would take quadratic time. */
    int column = offset < LONGEST_MEASURED_LINE ? span_column(span) : (int)offset + 1;
    s->b.location = (struct ir_location){ span.source->name, line, column, s->call_site };
}

struct ir_builder open_region(struct spec *s, struct ir_block *region)
{
    if (++s->mode.regions > MAX_REGION_DEPTH)
        fail(s, "run-time branches and loops nest more than %d deep here, counting those of the callers",
             MAX_REGION_DEPTH);
    struct ir_builder outer = s->b;
    s->b = ir_builder_at_end(&outer, region);
    return outer;
}

void close_region(struct spec *s, struct ir_builder outer)
{
    s->mode.regions--;
    s->b = outer;
}

void end_region(struct spec *s, struct ir_block *region, struct ir_value *const *results, int count)
{
    struct ir_builder inner = ir_builder_at_end(&s->b, region);
    ir_build(&inner, IR_YIELD, results, count);
}
