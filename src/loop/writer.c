#include "loop/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

static ssize_t write_without_blocking(const struct writer *writer)
{
    struct span bytes = buffer_span(&writer->queue);
    if (!writer->may_block)
        return write(writer->fd, bytes.data, bytes.length);
    /* A descriptor that polls as writable has room for this much. */
    if (poll(&(struct pollfd){.fd = writer->fd, .events = POLLOUT}, 1, 0) > 0)
        return write(writer->fd, bytes.data, MIN(bytes.length, PIPE_BUF));
    errno = EAGAIN;
    return -1;
}

static void on_writable(void *owner)
{
    struct writer *writer = owner;
    while (writer->queue.length && !writer->errnum) {
        ssize_t written = write_without_blocking(writer);
        if (written >= 0)
            buffer_consume(&writer->queue, (size_t)written);
        else if (errno == EAGAIN || errno == EINTR)
            break;
        else
            writer->errnum = errno;
    }
    if (writer->errnum)
        buffer_free(&writer->queue);
    watch_enable(writer->watch, writer->queue.length > 0);
    writer->progress(writer->owner);
}

void writer_init(struct writer *writer, uv_loop_t *loop, int fd, watch_callback *progress,
                 void *owner)
{
    struct stat status;
    bool is_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    *writer = (struct writer){
        .fd = fd,
        .may_block = !is_file && !(fcntl(fd, F_GETFL) & O_NONBLOCK),
        .watch = watch_new(loop, fd, UV_WRITABLE, on_writable, writer),
        .progress = progress,
        .owner = owner,
    };
}

void writer_flush(struct writer *writer)
{
    if (writer->watch)
        watch_poke(writer->watch);
}

void writer_finish(struct writer *writer)
{
    watch_free(writer->watch);
    writer->watch = NULL;
    buffer_free(&writer->queue);
}
