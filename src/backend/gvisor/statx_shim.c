/* A library to preload. Before 2023 gVisor refuses AT_NO_AUTOMOUNT, which `ls -l` and `stat` pass,
 * and which means nothing there. It is linked with no libc, so that it loads under any. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int statx(int dir, const char *path, int flags, unsigned wanted, struct statx *status)
{
    return (int)syscall(SYS_statx, dir, path, flags & ~AT_NO_AUTOMOUNT, wanted, status);
}
