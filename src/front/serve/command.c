#include "front/cli/commands.h"

int command_serve(char **argv, struct error *err)
{
    return fail_config(err, 0, "serve is not in this version");
}

int command_ps(char **argv, struct error *err)
{
    return fail_config(err, 0, "ps is not in this version");
}

int command_logs(char **argv, struct error *err)
{
    return fail_config(err, 0, "logs is not in this version");
}
