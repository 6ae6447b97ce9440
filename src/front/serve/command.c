/* `cloche serve`. */
#include "front/cli/commands.h"
#include "front/serve/server.h"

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
    if (flags_parse(argv, sets, false, &arguments, err) < 0)
        return -1;
    if (arguments.wants_help) {
        fputs(USAGE, stdout);
        flags_print_help(stdout, sets);
        return 0;
    }
    if (arguments.operands.count)
        return fail_config(err, 0, "serve takes no arguments, and got '%.100s'",
                           arguments.operands.items[0]);
    return settings_read(&settings, &arguments, err) < 0 ? -1 : server_run(&settings, err);
}
