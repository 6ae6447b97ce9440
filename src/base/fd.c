#include "base/fd.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union passed_fds {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(FD_PASS_MAX * sizeof(int))];
};

static _Thread_local int shortage;

void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

void fd_note_error(int errnum)
{
    if (errnum == EMFILE || errnum == ENFILE)
        shortage = errnum;
}

int fd_noted(int result)
{
    if (result < 0)
        fd_note_error(errno);
    return result;
}

int fd_take_shortage(void)
{
    int errnum = shortage;
    shortage = 0;
    return errnum;
}

int fd_write_all(int fd, struct span bytes)
{
    while (bytes.length) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.data, bytes.length));
        if (written < 0)
            return -1;
        span_take(&bytes, (size_t)written);
    }
    return 0;
}

ssize_t fd_read_some(int fd, struct buffer *into, size_t limit)
{
    char *room = buffer_reserve(into, limit);
    ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, limit));
    buffer_commit(into, got > 0 ? (size_t)got : 0);
    return got;
}

int fd_read_all(int fd, struct buffer *into, size_t limit)
{
    ssize_t got;
    while ((got = fd_read_some(fd, into, 16 * KIB)) > 0) {
        if (into->length > limit) {
            errno = EFBIG;
            return -1;
        }
    }
    return (int)got;
}

int fd_send(int socket, struct span message, const int *fds, size_t count)
{
    assert(count <= FD_PASS_MAX);
    union passed_fds control = {0};
    struct iovec part = {(void *)message.data, message.length};
    struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};
    if (count) {
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(count * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(count * sizeof(int));
        memcpy(control.bytes + CMSG_LEN(0), fds, count * sizeof(int));
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL)) < 0 ? -1 : 0;
}

ssize_t fd_receive(int socket, void *message, size_t size, int fds[FD_PASS_MAX])
{
    union passed_fds control = {0};
    struct iovec part = {message, size};
    struct msghdr header = {
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control,
    };
    for (size_t i = 0; i < FD_PASS_MAX; i++)
        fds[i] = -1;
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
    if (got < 0)
        return -1;
    if (header.msg_controllen && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fds, control.bytes + CMSG_LEN(0), control.header.cmsg_len - CMSG_LEN(0));
    if (header.msg_flags & MSG_CTRUNC) {
        for (size_t i = 0; i < FD_PASS_MAX; i++)
            fd_close(&fds[i]);
        errno = EMFILE;
        return -1;
    }
    return got;
}

int file_read(int dir, const char *path, struct buffer *into, size_t limit)
{
    scoped_fd fd = fd_noted(openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY));
    return fd < 0 ? -1 : fd_read_all(fd, into, limit);
}

int file_write(int dir, const char *path, const char *text)
{
    scoped_fd fd = fd_noted(openat(dir, path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW));
    return fd < 0 ? -1 : fd_write_all(fd, span_of(text));
}

int file_read_number(int dir, const char *path, const char *key, uint64_t *number)
{
    char content[4 * KIB];
    scoped_fd fd = fd_noted(openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY));
    ssize_t got = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, content, sizeof content - 1));
    if (got < 0)
        return -1;
    content[got] = '\0';
    struct span line;
    for (struct span rest = span_of(content); span_split(&rest, '\n', &line);) {
        if (span_equals(span_take(&line, strlen(key)), key)) {
            *number = strtoull(line.data, NULL, 10);
            return 0;
        }
    }
    errno = ENODATA;
    return -1;
}
