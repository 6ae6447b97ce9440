/* `cloche mcp`. */
#include "front/cli/commands.h"
#include "front/cli/load_config.h"
#include "front/config.h"
#include "front/mcp/streams.h"
#include "mcp/worker/main.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define USAGE \
    "Usage: cloche mcp [options]\n\n" \
    "An MCP server on standard input and output, which gives a client's model a lasting " \
    "sandbox.\n" \
    "Its programs can call the tools and mcpServers of a config file. Here --timeout is 50 by\n" \
    "default, and a call that needs approval is put to the client's user.\n\n" \
    "  {\"mcpServers\": {\"cloche\": {\"command\": \"cloche\", \"args\": [\"mcp\"]}}}\n"

/* The file is read once, and applied for each sandbox and each run. */
struct sources {
    const struct arguments *arguments;
    const char *cwd;
    struct config config;
};

static int apply_options(void *owner, struct options *options, struct error *err)
{
    const struct sources *sources = owner;
    return setup_apply_options(sources->arguments, &sources->config, sources->cwd, options, err);
}

static int apply_gate(void *owner, struct gate_settings *gate, struct error *err)
{
    const struct sources *sources = owner;
    return setup_apply_gate(sources->arguments, &sources->config, sources->cwd, gate, err);
}

static int serve_from(struct sources *sources, struct error *err)
{
    const struct mcp_setup setup = {apply_options, apply_gate, sources, sources->config.worker};
    struct engine engine;
    if (engine_init(&engine, err) < 0)
        return -1;
    struct mcp_service *service = mcp_service_new(&engine, &setup, err);
    if (service)
        mcp_serve_stdio(&engine, service);
    else
        engine_run(&engine);
    return service ? 0 : -1;
}

static int serve(const struct arguments *arguments, struct error *err)
{
    scoped_string path = own_flag_value(arguments, "config");
    scoped_string cwd = getcwd(NULL, 0);
    if (!cwd)
        return fail_config(err, errno, "cannot find the current folder");
    if (path && strcmp(path, "-") == 0)
        return fail_config(err, 0, "--config needs a file, since standard input is the client's");
    struct sources sources = {.arguments = arguments, .cwd = cwd};
    int status = path ? config_load(&sources.config, path, err) : 0;
    if (status == 0)
        status = serve_from(&sources, err);
    config_free(&sources.config);
    return status;
}

static int serve_as_hub(struct error *err)
{
    struct engine engine;
    if (engine_init(&engine, err) < 0)
        return -1;
    mcp_worker_serve(&engine.loop);
    engine_run(&engine);
    return 0;
}

int command_mcp(char **argv, struct error *err)
{
    static const struct option flags[] = {CONFIG_FLAG, {0}};
    const struct flag_set sets[] = {SHARED_FLAG_SETS(flags), {0}};
    scoped(arguments_free) struct arguments arguments = {0};
    if (*argv && strcmp(*argv, "--worker") == 0)
        return serve_as_hub(err);
    int status = flags_read_alone("mcp", USAGE, argv, sets, &arguments, err);
    if (status)
        return status < 0 ? -1 : 0;
    return serve(&arguments, err);
}
