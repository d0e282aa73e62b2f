/* The part of the command line that both tools share, and opening what it names. */
#ifndef TILE_TOOLS_COMMAND_H
#define TILE_TOOLS_COMMAND_H

#include "tools/words.h"

#include <getopt.h>

/* A tool numbers its own options from OPTION_OWN, and lists COMMON_OPTIONS last. */
enum { OPTION_HELP = 256, OPTION_VERSION, OPTION_TARGET, OPTION_CHECKED, OPTION_STATS, OPTION_OWN };

#define COMMON_OPTIONS                                                                                                 \
    { "help", no_argument, NULL, OPTION_HELP }, { "version", no_argument, NULL, OPTION_VERSION },                      \
        { "target", required_argument, NULL, OPTION_TARGET }, { "checked", no_argument, NULL, OPTION_CHECKED },        \
        { "stats", no_argument, NULL, OPTION_STATS },                                                                  \
    {                                                                                                                  \
        0                                                                                                              \
    }

struct syntax {
    const char *help;    /* up to the common options */
    const char *letters; /* the tool's own short options, as for getopt */
    const struct option *options;
    const int *repeatable; /* its own options whose values add up; a zero ends them */
    void (*take)(struct tool *tool, void *settings, int option, const char *text);
    bool takes_targets; /* more than one */
};

struct command {
    const char *file, *kernel; /* NULL if not given */
    struct words assignments, include_dirs, defines;
    const char *target; /* the first of `targets`, or NULL */
    struct words targets;
    bool line_info, checked, stats;
};

/* Answers --help and --version itself, and hands the tool's own options to `syntax->take`. */
struct command command_read(struct tool *tool, const struct syntax *syntax, void *settings, int argc, char **argv);

/* The run closes these. */
tile_device *command_open_device(struct tool *tool, const char *name, tile_device_opts opts);
tile_module *command_load(struct tool *tool, const struct command *command, tile_device *device);

/* The line for --stats, if it was asked for. */
void command_report_stats(const struct command *command, tile_device *device);

/* The whole of each tool, apart from its `main`. */
void tilerun(struct tool *tool, int argc, char **argv);
void tilec(struct tool *tool, int argc, char **argv);

#endif
