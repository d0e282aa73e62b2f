#include "tools/command.h"

#include "tools/files.h"

#include <inttypes.h>

static const char common_help[] =
    "  -I DIR                look for imports in DIR too\n"
    "  -D NAME=VALUE         override a top-level constant of FILE\n"
    "  -g                    keep source lines, for profilers and debuggers\n"
    "      --checked         report stray accesses, zero divisors and false assumptions\n"
    "      --stats           count compiles and cache hits, on standard error\n"
    "  -h, --help, --version\n"
    "\n"
    "FILE may also be a library module, such as kernels.matmul. A VALUE is one of:\n"
    "  42  1e-6  True  None  float16  Mode.FAST  (64,64)   a constant expression\n"
    "  float32[8,4]  float32[8]:randn  int32[3]:1,2,3      a new array; also :rand, :arange\n"
    "  x.npy  x.npy:bfloat16                               a NumPy file, converted if asked\n"
    "  x  x[1:,::-2]  x.T  x[*8,:]                         an earlier argument, or a view\n"
    "  [a.npy,b.npy]                                       a list of arrays\n"
    "\n"
    "Exit status: 0 for success, 1 for an error or a failed comparison, 2 for bad usage.\n";

static void take_operand(struct tool *tool, struct command *command, const char *word)
{
    if (!command->file)
        command->file = word;
    else if (*word != '=' && strchr(word, '='))
        TOOL_PUSH(tool, command->assignments.items, command->assignments.count, word);
    else if (!command->kernel && !command->assignments.count)
        command->kernel = word;
    else
        tool_misuse(tool, "expected NAME=VALUE, not '%s'", word);
}

static _Noreturn void refuse_option(struct tool *tool, int code, const char *word)
{
    const char *name = optopt > 0 && optopt < OPTION_HELP ? tool_format(tool, "-%c", optopt) : word;
    if (code == ':')
        tool_misuse(tool, "%s needs a value", name);
    if (optopt >= OPTION_HELP)
        tool_misuse(tool, "%.*s takes no value", (int)strcspn(word, "="), word);
    tool_misuse(tool, "unknown or ambiguous option %s", name);
}

/* The options so far that can have only one value. */
struct choices {
    struct words names, values;
};

static void choose(struct tool *tool, struct choices *choices, const char *name, const char *value)
{
    for (size_t i = 0; i < choices->names.count; i++)
        if (strcmp(choices->names.items[i], name) == 0 && strcmp(choices->values.items[i], value) != 0)
            tool_misuse(tool, "%s is given twice, as '%s' and as '%s'; give only one", name, choices->values.items[i],
                        value);
    TOOL_PUSH(tool, choices->names.items, choices->names.count, name);
    TOOL_PUSH(tool, choices->values.items, choices->values.count, value);
}

static void take_own(struct tool *tool, const struct syntax *syntax, struct choices *choices, int code, void *settings)
{
    const int *repeatable = syntax->repeatable;
    const struct option *option = syntax->options;
    while (*repeatable && *repeatable != code)
        repeatable++;
    while (option->name && option->val != code)
        option++;
    syntax->take(tool, settings, code, optarg);
    if (optarg && !*repeatable)
        choose(tool, choices, option->name ? tool_format(tool, "--%s", option->name) : tool_format(tool, "-%c", code),
               optarg);
}

static void add_target(struct tool *tool, struct command *command, const char *target)
{
    for (size_t i = 0; i < command->targets.count; i++)
        if (strcmp(command->targets.items[i], target) == 0)
            return;
    TOOL_PUSH(tool, command->targets.items, command->targets.count, target);
    command->target = command->targets.items[0];
}

struct command command_read(struct tool *tool, const struct syntax *syntax, void *settings, int argc, char **argv)
{
    struct command command = { 0 };
    struct choices choices = { 0 };
    const char *letters = tool_format(tool, "-:I:D:gh%s", syntax->letters);
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, letters, syntax->options, NULL)) != -1;) {
        switch (code) {
        case 1:
            take_operand(tool, &command, optarg);
            break;
        case 'I':
            TOOL_PUSH(tool, command.include_dirs.items, command.include_dirs.count, optarg);
            break;
        case 'D':
            if (*optarg == '=' || !strchr(optarg, '='))
                tool_misuse(tool, "-D takes NAME=VALUE, not '%s'", optarg);
            choose(tool, &choices, tool_format(tool, "-D %.*s", (int)strcspn(optarg, "="), optarg),
                   strchr(optarg, '=') + 1);
            TOOL_PUSH(tool, command.defines.items, command.defines.count, optarg);
            break;
        case 'g':
            command.line_info = true;
            break;
        case OPTION_TARGET:
            if (!syntax->takes_targets)
                choose(tool, &choices, "--target", optarg);
            add_target(tool, &command, optarg);
            break;
        case OPTION_CHECKED:
            command.checked = true;
            break;
        case OPTION_STATS:
            command.stats = true;
            break;
        case 'h':
        case OPTION_HELP:
            printf("Usage: %s [OPTION]... FILE.tile [KERNEL] [NAME=VALUE]...\n%s%s", tool->name, syntax->help,
                   common_help);
            tool_exit(tool);
        case OPTION_VERSION:
            printf("%s %s\n", tool->name, tile_version());
            tool_exit(tool);
        case ':':
        case '?':
            refuse_option(tool, code, argv[optind - 1]);
        default:
            take_own(tool, syntax, &choices, code, settings);
        }
    }
    for (int i = optind; i < argc; i++)
        take_operand(tool, &command, argv[i]);
    return command;
}

static void close_device(void *device)
{
    tile_device_close(device);
}

tile_device *command_open_device(struct tool *tool, const char *name, tile_device_opts opts)
{
    tile_device *device;
    opts.size = sizeof opts;
    tile_status status = tile_device_open(name, &opts, &device, &tool->err);
    if (status == TILE_EARG)
        tool_misuse(tool, "%s", tool->err.message);
    tool_check(tool, status);
    tool_defer(tool, close_device, device);
    return device;
}

static void free_module(void *module)
{
    tile_module_free(module);
}

tile_module *command_load(struct tool *tool, const struct command *command, tile_device *device)
{
    tile_module_opts opts = { .size = sizeof opts,
                              .include_dirs = command->include_dirs.items,
                              .ninclude_dirs = command->include_dirs.count,
                              .defines = command->defines.items,
                              .ndefines = command->defines.count,
                              .line_info = command->line_info,
                              .checked = command->checked };
    tile_module *module;
    tool_check(tool, tile_module_load(device, command->file, &opts, &module, &tool->err));
    tool_defer(tool, free_module, module);
    const char *source;
    for (size_t i = 0; (source = tile_module_file(module, i)); i++)
        file_note_input(tool, source, "source");
    return module;
}

void command_report_stats(const struct command *command, tile_device *device)
{
    if (!command->stats)
        return;
    tile_stats stats = { .size = sizeof stats };
    tile_device_stats(device, &stats);
    fprintf(stderr, "compiled=%" PRIu64 " disk_hits=%" PRIu64 " memory_hits=%" PRIu64 " compile_ms=%.1f\n",
            stats.compiled, stats.disk_hits, stats.memory_hits, 1e3 * stats.compile_seconds);
}
