#include "os/locked_file.h"

#include "base/fd.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_PAUSE_US 200
#define LOCK_TRIES 50000 /* ten seconds or more */

int file_lock(int fd, int operation)
{
    for (int tries = 0; tries < LOCK_TRIES; tries++, usleep(LOCK_PAUSE_US)) {
        if (flock(fd, operation | LOCK_NB) == 0)
            return 0;
        if (errno != EWOULDBLOCK)
            return -1;
    }
    errno = ETIMEDOUT;
    return -1;
}

int file_open_private(const char *path, int extra_flags)
{
    int flags = O_RDWR | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    scoped_fd fd = open(path, flags | extra_flags, 0600);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    errno = ESPIPE;
    return S_ISREG(status.st_mode) ? fd_take(&fd) : -1;
}

int file_open_locked(const char *path, int extra_flags, struct stat *status)
{
    for (;;) {
        scoped_fd fd = file_open_private(path, extra_flags);
        struct stat named;
        if (fd < 0 || file_lock(fd, LOCK_EX) < 0 || fstat(fd, status) < 0)
            return -1;
        if (stat(path, &named) == 0 && named.st_ino == status->st_ino)
            return fd_take(&fd);
    }
}

int file_make_folder(const char *path)
{
    scoped_string folder = path_parent(path);
    if (access(folder, F_OK) == 0)
        return 0;
    if (errno != ENOENT || file_make_folder(folder) < 0)
        return -1;
    return mkdir(folder, 0700) < 0 && errno != EEXIST ? -1 : 0;
}

int file_sync_folder(const char *path)
{
    scoped_string folder = path_parent(path);
    scoped_fd dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 ? -1 : fsync(dir);
}
