/* `cloche rpc`. */
#include "front/rpc/rpc.h"
#include "base/fd.h"
#include "front/cli/commands.h"
#include "front/cli/flags.h"
#include "json/read.h"

#include <errno.h>
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

#define USAGE \
    "Usage: cloche rpc [options]\n\n" \
    "The engine, for SDKs. It speaks lines of JSON on standard input and output,\n" \
    "and ends every sandbox when its input ends.\n"

static int open_caller(const json_t *value, struct error *err)
{
    uint64_t pid;
    if (read_count(value, 1, INT_MAX, &pid, err) < 0)
        return fail_within(err, "--caller");
    int pidfd = (int)syscall(SYS_pidfd_open, (pid_t)pid, 0);
    return pidfd < 0 ? fail(err, errno, "cannot watch the caller (Cloche needs Linux 5.15)")
                     : pidfd;
}

int command_rpc(char **argv, struct error *err)
{
    static const struct option flags[] = {
        {"caller", "caller", OPTION_SINGLE, "PID", .help = "also end when this process does"},
        {0},
    };
    const struct flag_set sets[] = {{"Options", flags}, {0}};
    scoped(arguments_free) struct arguments arguments = {0};
    int status = flags_read_alone("rpc", USAGE, argv, sets, &arguments, err);
    if (status)
        return status < 0 ? -1 : 0;
    const json_t *pid = json_object_get(arguments.values[0], "caller");
    scoped_fd caller = pid ? open_caller(pid, err) : -1;
    return pid && caller < 0 ? -1 : rpc_serve(caller, err);
}
