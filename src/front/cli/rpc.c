/* `cloche rpc`. */
#include "front/rpc/rpc.h"
#include "base/fd.h"
#include "front/cli/commands.h"
#include "json/read.h"

#include <errno.h>
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

static int serve(const struct arguments *arguments, struct error *err)
{
    const json_t *given = json_object_get(arguments->values[FLAGS_OWN], "caller");
    uint64_t pid;
    if (!given)
        return rpc_serve(-1, err);
    if (read_count(given, 1, INT_MAX, &pid, err) < 0)
        return fail_within(err, "--caller");
    scoped_fd caller = (int)syscall(SYS_pidfd_open, (pid_t)pid, 0);
    if (caller < 0)
        return fail(err, errno, "cannot watch the caller (Cloche needs Linux 5.15)");
    return rpc_serve(caller, err);
}

static const struct option flags[] = {
    {"caller", "caller", OPTION_SINGLE, "PID", .help = "also end when this process does"},
    {0},
};

const struct command command_rpc = {
    .name = "rpc",
    .summary = "be the engine of an SDK",
    .usage = "Usage: cloche rpc [options]\n\n"
             "The engine, for SDKs. It speaks lines of JSON on standard input and output,\n"
             "and ends every sandbox when its input ends.\n",
    .sets = {{"Options", flags}},
    .run = serve,
};
