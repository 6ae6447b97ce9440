/* `cloche agent`. */
#include "front/cli/commands.h"

int command_agent(char **argv, struct error *err)
{
    return fail_config(err, 0, "agent is not in this version");
}
