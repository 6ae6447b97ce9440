/* `cloche mcp`. */
#include "front/cli/commands.h"
#include "front/cli/job_control.h"
#include "front/mcp/stdio.h"
#include "mcp/worker/main.h"

#include <string.h>

static int serve(const struct arguments *arguments, struct error *err)
{
    scoped_string path = own_flag_value(arguments, "config");
    scoped(config_free) struct config config = {0};
    if (path && strcmp(path, "-") == 0)
        return fail_config(err, 0, "--config needs a file, since standard input is the client's");
    job_control_start();
    return load_config(arguments, &config, err) < 0 ? -1 : mcp_serve_stdio(&config, err);
}

int command_mcp_worker(struct error *err)
{
    struct engine engine;
    if (engine_init(&engine, err) < 0)
        return -1;
    mcp_worker_serve(&engine.loop);
    engine_run(&engine);
    return 0;
}

static const struct option flags[] = {CONFIG_FLAG, {0}};

const struct command command_mcp = {
    .name = "mcp",
    .summary = "be an MCP server on standard input and output",
    .usage =
        "Usage: cloche mcp [options]\n\n"
        "An MCP server on standard input and output, which gives a client's model a persistent "
        "sandbox.\n"
        "Its programs can call the tools and mcpServers of a config file. Here --timeout is 50 by\n"
        "default, and a call that needs approval is put to the client's user.\n\n"
        "  {\"mcpServers\": {\"cloche\": {\"command\": \"cloche\", \"args\": [\"mcp\"]}}}\n",
    .sets = {SHARED_FLAG_SETS(flags)},
    .run = serve,
};
