/* `cloche mcp`. */
#include "front/cli/commands.h"
#include "front/mcp/hub_process.h"
#include "sandbox/engine.h"

#include <string.h>

int command_mcp(char **argv, struct error *err)
{
    struct engine engine;
    if (!*argv || strcmp(*argv, "--hub") != 0)
        return fail_config(err, 0, "mcp is not in this version");
    if (engine_init(&engine, err) < 0)
        return -1;
    hub_serve(&engine.loop);
    engine_run(&engine);
    return 0;
}
