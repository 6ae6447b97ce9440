#include "os/locked_file.h"

#include "base/fd.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define LOCK_PAUSE_US 200

static uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

int file_lock_within(int fd, int operation, struct lock_wait *wait)
{
    uint64_t deadline_ms = now_ms() + wait->patience_ms;
    for (bool is_first = true; flock(fd, operation | LOCK_NB) < 0; is_first = false) {
        if (errno != EWOULDBLOCK)
            return -1;
        if (!is_first && now_ms() >= deadline_ms) {
            wait->has_timed_out = true;
            errno = ETIMEDOUT;
            return -1;
        }
        usleep(LOCK_PAUSE_US);
    }
    return 0;
}

int file_lock(int fd, int operation)
{
    return file_lock_within(fd, operation, &(struct lock_wait){.patience_ms = LOCK_PATIENCE_MS});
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

int file_open_locked(const char *path, int extra_flags, struct lock_wait *wait, struct stat *status)
{
    for (;;) {
        scoped_fd fd = file_open_private(path, extra_flags);
        struct stat named;
        if (fd < 0 || file_lock_within(fd, LOCK_EX, wait) < 0 || fstat(fd, status) < 0)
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
