/* `cloche mcp`. */
#include "front/cli/commands.h"

int command_mcp(char **argv, struct error *err)
{
    return fail_config(err, 0, "mcp is not in this version");
}
