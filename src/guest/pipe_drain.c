#include "guest/pipe_drain.h"

#include "base/memory.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

void pipe_drain_add(int drain_fd, int fd)
{
    if (epoll_ctl(drain_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}) < 0)
        close(fd);
}

void pipe_drain_read(int drain_fd)
{
    struct epoll_event ready[16];
    char bytes[32 * KIB];
    for (int i = epoll_wait(drain_fd, ready, COUNT(ready), 0); i-- > 0;) {
        int fd = ready[i].data.fd;
        ssize_t got = read(fd, bytes, sizeof bytes);
        if (got == 0 || (got < 0 && errno != EAGAIN)) {
            epoll_ctl(drain_fd, EPOLL_CTL_DEL, fd, NULL);
            close(fd);
        }
    }
}
