#include "tools/files.h"
#include "tools/measure.h"
#include "tools/npy.h"
#include "tools/results.h"

static const char help[] = "Runs a kernel or a host function, whose results are named result, or result0 and so on.\n"
                           "With no option for output, shows the arrays that it wrote.\n"
                           "\n"
                           "      --device DEVICE   auto, cpu, cuda, cuda:N or emu (default: $TILE_DEVICE, else auto)\n"
                           "      --target TARGET   which GPU code to run, such as sm_80 or sm_90a\n"
                           "      --grid X[,Y[,Z]]  the blocks to run (default: the kernel's @grid, else 1)\n"
                           "      --repeat N        launch N times\n"
                           "      --seed N          for rand and randn (default: 0)\n"
                           "      --print NAME      print every element\n"
                           "      --save NAME=FILE  write a .npy file\n"
                           "      --expect NAME=VALUE\n"
                           "                        fail unless the argument ends up with this value\n"
                           "      --compare DEVICE  run there too, and fail unless every array agrees\n"
                           "      --rtol R, --atol A\n"
                           "                        tolerances for those two (default: 0)\n"
                           "      --bench           time the kernel with cold caches\n"
                           "      --flops EXPR      the operations in one launch, such as '2*c.size*a.shape[1]'\n"
                           "      --tune            time the @tune candidates, and remember the best\n";

enum { DEVICE = OPTION_OWN, GRID, REPEAT, SEED, PRINT, SAVE, EXPECT, COMPARE, RTOL, ATOL, BENCH, FLOPS, TUNE };

static const struct option options[] = {
    { "device", required_argument, NULL, DEVICE }, { "grid", required_argument, NULL, GRID },
    { "repeat", required_argument, NULL, REPEAT }, { "seed", required_argument, NULL, SEED },
    { "print", required_argument, NULL, PRINT },   { "save", required_argument, NULL, SAVE },
    { "expect", required_argument, NULL, EXPECT }, { "compare", required_argument, NULL, COMPARE },
    { "rtol", required_argument, NULL, RTOL },     { "atol", required_argument, NULL, ATOL },
    { "bench", no_argument, NULL, BENCH },         { "flops", required_argument, NULL, FLOPS },
    { "tune", no_argument, NULL, TUNE },           COMMON_OPTIONS,
};

/* A --print, --save or --expect. */
struct request {
    int option;
    const char *text; /* after the '=' */
    struct expectation about;
};

struct settings {
    const char *device, *compare, *flops;
    tile_grid grid;
    int64_t repeat, seed;
    tile_compare_opts tolerances;
    bool bench, tune;
    struct request *requests;
    size_t nrequests;
};

static int64_t count_option(struct tool *tool, const char *name, const char *text, int least)
{
    int64_t value;
    if (!read_integer(text, &value) || value < least)
        tool_misuse(tool, "--%s takes an integer of %d or more, not '%s'", name, least, text);
    return value;
}

static double tolerance_option(struct tool *tool, const char *name, const char *text)
{
    double value;
    if (!read_real(text, &value) || !(value >= 0))
        tool_misuse(tool, "--%s takes a number of 0 or more, not '%s'", name, text);
    return value;
}

static tile_grid grid_option(struct tool *tool, const char *text)
{
    struct words words = split(tool, text, ",");
    int64_t extents[] = { 1, 1, 1 };
    if (words.count < 1 || words.count > LENGTH(extents))
        tool_misuse(tool, "--grid takes one to three extents, not '%s'", text);
    for (size_t i = 0; i < words.count; i++)
        extents[i] = count_option(tool, "grid", words.items[i], 0);
    return tile_blocks(extents[0], extents[1], extents[2]);
}

static const char *option_name(int option)
{
    return options[option - OPTION_OWN].name;
}

static void add_request(struct tool *tool, struct settings *settings, int option, const char *text)
{
    struct request request = { .option = option, .about = { .name = text, .source = "the expected value" } };
    if (option != PRINT) {
        struct argument assignment = split_assignment(tool, text);
        if (!assignment.name || !*assignment.value.text)
            tool_misuse(tool, "--%s takes NAME=%s, not '%s'", option_name(option),
                        option == SAVE ? "FILE.npy" : "VALUE", text);
        request.about.name = assignment.name;
        request.text = assignment.value.text;
    }
    TOOL_PUSH(tool, settings->requests, settings->nrequests, request);
}

static void take_option(struct tool *tool, void *context, int option, const char *text)
{
    struct settings *settings = context;
    switch (option) {
    case DEVICE:
        settings->device = text;
        break;
    case GRID:
        settings->grid = grid_option(tool, text);
        break;
    case REPEAT:
        settings->repeat = count_option(tool, "repeat", text, 1);
        break;
    case SEED:
        settings->seed = count_option(tool, "seed", text, 0);
        break;
    case COMPARE:
        settings->compare = text;
        break;
    case RTOL:
        settings->tolerances.rtol = tolerance_option(tool, "rtol", text);
        break;
    case ATOL:
        settings->tolerances.atol = tolerance_option(tool, "atol", text);
        break;
    case FLOPS:
        settings->flops = text;
        settings->bench = true;
        break;
    case BENCH:
        settings->bench = true;
        break;
    case TUNE:
        settings->tune = true;
        break;
    default:
        add_request(tool, settings, option, text);
    }
}

/* Before the launch, so that a slip costs no waiting. */
static void resolve_request(struct launch *launch, struct request *request)
{
    struct tool *tool = launch->tool;
    struct expectation *about = &request->about;
    tool->subject = tool_format(tool, "--%s %s", option_name(request->option), about->name);
    about->actual = result_named(&launch->arguments, about->name);
    if (request->option == EXPECT)
        about->expected = result_expected(&launch->arguments, &about->actual, request->text);
    if (request->option == SAVE && !about->actual.array)
        tool_fail(tool, "that argument is not an array%s", about->actual.items ? "; name one item, as x[0]" : "");
    tool->subject = NULL;
}

/* Once every input is read. An array may go back to its own file, as in x=a.npy --save x=a.npy. */
static void claim_file(struct tool *tool, const struct request *request)
{
    const struct expectation *about = &request->about;
    bool goes_back = strcmp(about->actual.text, request->text) == 0;
    file_claim_output(tool, request->text, goes_back ? tool_format(tool, "argument %s", about->name) : NULL);
}

static void answer_request(struct tool *tool, const struct settings *settings, const struct request *request)
{
    if (request->option == PRINT)
        result_print(tool, request->about.name, &request->about.actual, false);
    else if (request->option == SAVE)
        npy_write(tool, request->text, request->about.actual.array);
    else
        result_compare(tool, &request->about, &settings->tolerances);
}

static void show_written(struct launch *launch)
{
    const unsigned char *access = launch_access(launch);
    for (size_t i = 0; i < launch->arguments.count; i++)
        if (access[i] & TILE_WRITES)
            result_print(launch->tool, launch->arguments.items[i].name, &launch->arguments.items[i].value, true);
}

/* `stream` is NULL to drop the text. */
static void print_to(void *stream, const char *text, size_t length)
{
    if (stream)
        fwrite(text, 1, length, stream);
}

static struct launch *prepare(struct tool *tool, const struct command *command, const struct settings *settings,
                              const char *name, FILE *output)
{
    /* When the CPU is one of two devices, --target is for the other. */
    bool untargeted = settings->compare && name && strcmp(name, "cpu") == 0;
    tile_device_opts opts = { .target = untargeted ? NULL : command->target,
                              .print = print_to,
                              .print_context = output };
    return launch_prepare(tool, command, command_open_device(tool, name, opts), settings->grid,
                          (uint64_t)settings->seed);
}

static void compare_launches(const struct settings *settings, const struct launch *launch, const struct launch *other)
{
    const char *source = tool_format(launch->tool, "the result on %s", tile_device_name(other->device));
    for (size_t i = 0; i < launch->arguments.count; i++) {
        const struct argument *argument = &launch->arguments.items[i];
        struct expectation expectation = { argument->name, argument->value, other->arguments.items[i].value, source };
        result_compare(launch->tool, &expectation, &settings->tolerances);
    }
}

void tilerun(struct tool *tool, int argc, char **argv)
{
    struct settings settings = { .grid = tile_default_grid(),
                                 .repeat = 1,
                                 .tolerances.size = sizeof settings.tolerances };
    struct syntax syntax = { help, "", options, (const int[]){ PRINT, SAVE, EXPECT, 0 }, take_option, false };
    struct command command = command_read(tool, &syntax, &settings, argc, argv);
    if (!command.file)
        tool_misuse(tool, "no source file was given");

    struct launch *launch = prepare(tool, &command, &settings, settings.device, stdout);
    struct launch *other = settings.compare ? prepare(tool, &command, &settings, settings.compare, NULL) : NULL;
    for (size_t i = 0; i < settings.nrequests; i++)
        resolve_request(launch, &settings.requests[i]);
    for (size_t i = 0; i < settings.nrequests; i++)
        if (settings.requests[i].option == SAVE)
            claim_file(tool, &settings.requests[i]);

    if (settings.tune)
        launch_tune(launch);
    launch_run(launch, settings.repeat - (settings.tune && !launch->nresults)); /* tuning drops results */
    command_report_stats(&command, launch->device);

    for (size_t i = 0; i < settings.nrequests; i++)
        answer_request(tool, &settings, &settings.requests[i]);
    if (other) {
        tool->subject = tool_format(tool, "the run on %s", tile_device_name(other->device));
        launch_run(other, settings.repeat);
        tool->subject = NULL;
        compare_launches(&settings, launch, other);
    }
    if (settings.bench)
        launch_bench(launch, settings.flops);
    else if (!settings.nrequests && !other && !settings.tune)
        show_written(launch);
}
