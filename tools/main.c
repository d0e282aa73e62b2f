/* The `main` of both tools: TOOL is tilerun or tilec. */
#include "tools/command.h"

#include <signal.h>

#define STRINGIFY(name) #name
#define NAME_OF(tool) STRINGIFY(tool)

int main(int argc, char **argv)
{
    /* A closed pipe or a limit on file size is then an ordinary failed write. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return tool_run(NAME_OF(TOOL), TOOL, argc, argv);
}
