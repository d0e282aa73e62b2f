#include "compiler/job.h"

void job_fail(struct job *job, const struct ir_op *op, const char *format, ...)
{
    struct text message = { .arena = job->kernel->arena };
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    job->error = text_string(&message);
    job->error_location = op ? op->location : (struct ir_location){ 0 };
    arena_unwind(job->kernel->arena, UNWIND_ERROR);
}

void job_poll(struct job *job)
{
    if (job->is_unwanted && *job->is_unwanted)
        job_fail(job, NULL, "interrupted");
}
