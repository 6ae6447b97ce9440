/* `cloche serve`. */
#include "front/cli/commands.h"
#include "front/cli/job_control.h"
#include "front/http/server.h"

static int serve(const struct arguments *arguments, struct error *err)
{
    scoped(settings_free) struct settings settings = {0};
    job_control_start();
    return settings_read(&settings, arguments, err) < 0 ? -1 : server_run(&settings, err);
}

const struct command command_serve = {
    .name = "serve",
    .summary = "offer sandboxes over HTTP, with a page for approvals",
    .usage =
        "Usage: cloche serve [options]\n\n"
        "Offers sandboxes over HTTP and MCP. A request can only narrow the options given here.\n"
        "Clients need the token in " TOKEN_VARIABLE
        ", which is made and printed if it is not set.\n"
        "Approving a tool call, on the page at /, needs the one in " REVIEWER_TOKEN_VARIABLE ".\n"
        "The log goes to standard output, as JSON Lines.\n",
    .sets = {SHARED_FLAG_SETS(serve_flags)},
    .run = serve,
};
