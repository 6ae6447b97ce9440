/* `cloche serve`. */
#include "front/cli/commands.h"
#include "front/http/server.h"

#define USAGE \
    "Usage: cloche serve [options]\n\n" \
    "Offers sandboxes over HTTP and MCP. A request can only narrow the options given here.\n" \
    "Clients need the token in " TOKEN_VARIABLE ", which is made and printed if it is not set.\n" \
    "Approving a tool call, on the page at /, needs the one in " REVIEWER_TOKEN_VARIABLE ".\n" \
    "The log goes to standard output, as JSON Lines.\n"

int command_serve(char **argv, struct error *err)
{
    const struct flag_set sets[] = {SHARED_FLAG_SETS(serve_flags), {0}};
    scoped(arguments_free) struct arguments arguments = {0};
    scoped(settings_free) struct settings settings = {0};
    int status = flags_read_alone("serve", USAGE, argv, sets, &arguments, err);
    if (status)
        return status < 0 ? -1 : 0;
    return settings_read(&settings, &arguments, err) < 0 ? -1 : server_run(&settings, err);
}
