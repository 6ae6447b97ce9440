/* The guest: PID 1 of a sandbox. When it exits, the kernel ends all else in there.
 * Being static, it runs in any image, so it also serves as three other programs. */
#include "guest/init.h"
#include "guest/probe.h"
#include "guest/runsc_supervisor.h"
#include "guest/setup/setup.h"
#include "guest/tool/tool.h"
#include "wire/handshake.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
/* Or it would change its core limit, and a fork of a template would be found to differ. */
const char *__asan_default_options(void)
{
    return "disable_coredump=0";
}
#endif

int main(int argc, char **argv)
{
    if (argc && strcmp(basename(argv[0]), "tool") == 0)
        return tool_run(argc, argv);
    if (argc > 2 && strcmp(argv[1], "--probe") == 0)
        return probe_run(argv[2], argv + 3);
    struct usage_reporter reporter = {.timer_fd = -1};
    struct error err;
    umask(022);
    /* Anywhere else, a clean-up would kill every process of the user. */
    if (getpid() != 1)
        error_set(&err, ERROR_SANDBOX, 0, "the guest runs only as the first process of a sandbox");
    else if (argc > 2 && strcmp(argv[1], GUEST_SUPERVISE) == 0)
        runsc_supervisor_run(argv + 2, &err);
    else if (argc < 2 || setup_run(argv + 1, &reporter, &err) == 0)
        init_run(&reporter, &err);
    dprintf(STDERR_FILENO, "cloche-guest: %s\n", err.message);
    _exit(1);
}
