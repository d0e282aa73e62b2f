#include "tools/measure.h"

#include <ctype.h>
#include <inttypes.h>
#include <unistd.h>

/* A terminal sees the line change; a log gets only its last state. */
static void show_progress(void *context, size_t done, size_t total)
{
    (void)context;
    bool terminal = isatty(STDERR_FILENO);
    if (terminal || done == total)
        fprintf(stderr, "%stuning: %zu of %zu%s", terminal ? "\r" : "", done, total, done == total ? "\n" : "");
}

void launch_tune(struct launch *launch)
{
    struct tool *tool = launch->tool;
    tile_tune_opts opts = { .size = sizeof opts, .progress = show_progress };
    tile_buffer *table = tool_buffer(tool);
    tool_check(tool, tile_tune(launch->kernel, launch->grid, launch->args, launch->nargs, &opts, table, &tool->err));
    fwrite(table->data, 1, table->size, stdout);
}

/* An axis of stride zero adds no memory. */
static double distinct_bytes(const struct value *value)
{
    const struct array *array = value->array;
    double bytes = array ? (double)tile_dtype_size(array->dtype) : 0;
    for (int axis = 0; array && axis < array->rank; axis++)
        if (array->strides[axis] || !array->shape[axis])
            bytes *= (double)array->shape[axis];
    for (size_t i = 0; i < value->nitems; i++)
        bytes += distinct_bytes(&value->items[i]);
    return bytes;
}

static double bytes_moved(struct launch *launch)
{
    const unsigned char *access = launch_access(launch);
    double bytes = 0;
    for (size_t i = 0; i < launch->arguments.count; i++)
        bytes += distinct_bytes(&launch->arguments.items[i].value) *
                 (!!(access[i] & TILE_READS) + !!(access[i] & TILE_WRITES));
    return bytes;
}

/* Writes what an argument's name, followed by `rest`, stands for; returns what is left of `rest`. */
static const char *substitute(struct tool *tool, FILE *out, const struct value *value, const char *rest)
{
    if (!value->array) {
        fprintf(out, "(%s)", value->text);
        return rest;
    }
    if (strncmp(rest, ".size", strlen(".size")) == 0) {
        fprintf(out, "%" PRId64, array_count(value->array));
    } else if (strncmp(rest, ".shape", strlen(".shape")) == 0) {
        fputc('(', out);
        for (int axis = 0; axis < value->array->rank; axis++)
            fprintf(out, "%" PRId64 ",", value->array->shape[axis]);
        fputc(')', out);
    } else {
        tool_fail(tool, "of an array, only .shape and .size can be used");
    }
    return skip_name(rest + 1, false);
}

static double count_flops(struct launch *launch, const char *expression)
{
    struct tool *tool = launch->tool;
    tool->subject = "--flops";
    struct memstream *memstream = memstream_open(tool);
    fputs("1.0 * (", memstream->stream);
    for (const char *at = expression; *at;) {
        const char *end = skip_name(at, false);
        bool starts_name = end > at && (at == expression || !(isalnum((unsigned char)at[-1]) || at[-1] == '.'));
        const struct argument *argument =
            starts_name ? arguments_find(&launch->arguments, tool_substring(tool, at, end)) : NULL;
        if (argument) {
            at = substitute(tool, memstream->stream, &argument->value, end);
        } else {
            end += end == at;
            fwrite(at, 1, (size_t)(end - at), memstream->stream);
            at = end;
        }
    }
    fputc(')', memstream->stream);
    tile_arg flops = scope_evaluate(&launch->arguments.scope, memstream_text(tool, memstream).data);
    if (flops.kind != TILE_KIND_FLOAT || !(flops.as.real >= 0))
        tool_fail(tool, "'%s' is not a count of operations", expression);
    tool->subject = NULL;
    return flops.as.real;
}

/* With the SI prefix that leaves one to three digits before the point. */
static const char *with_unit(struct tool *tool, double value, const char *unit)
{
    static const char *const prefixes[] = { "n", "u", "m", "", "k", "M", "G", "T", "P" };
    size_t prefix = 3;
    for (; value >= 1000 && prefix + 1 < LENGTH(prefixes); prefix++)
        value /= 1000;
    for (; value > 0 && value < 1 && prefix > 0; prefix--)
        value *= 1000;
    return tool_format(tool, "%.4g %s%s", value, prefixes[prefix], unit);
}

void launch_bench(struct launch *launch, const char *flops)
{
    struct tool *tool = launch->tool;
    double operations = flops ? count_flops(launch, flops) : 0, bytes = bytes_moved(launch);
    tile_timing timing = { .size = sizeof timing };
    tool_check(tool, tile_time(launch->kernel, launch->grid, launch->args, launch->nargs, NULL, &timing, &tool->err));
    printf("%s on %s: median %s (%s to %s, %d runs), %s", tile_kernel_name(launch->kernel),
           tile_device_name(launch->device), with_unit(tool, timing.median, "s"), with_unit(tool, timing.fastest, "s"),
           with_unit(tool, timing.slowest, "s"), (int)timing.runs, with_unit(tool, bytes / timing.median, "B/s"));
    if (flops)
        printf(", %s", with_unit(tool, operations / timing.median, "FLOP/s"));
    putchar('\n');
}
