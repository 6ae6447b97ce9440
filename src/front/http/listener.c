#include "front/http/listener.h"

#include "base/fd.h"
#include "loop/timer.h"
#include "loop/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define RETRY_MS 100
#define LINGER_MS 10000
#define CLOSING_SOCKETS_MAX 256

struct closing_socket {
    LIST_ENTRY(closing_socket) others;
    struct listener *listener;
    int fd;
    struct watch *watch;
    struct timer *timer;
};

struct listener {
    uv_loop_t *loop;
    int fd;
    char *url;
    struct http_server *http;
    struct watch *watch;
    struct timer *retry;
    LIST_HEAD(, closing_socket) closing_sockets;
    size_t closing_count;
};

static void closing_free(void *owner)
{
    struct closing_socket *closing = owner;
    LIST_REMOVE(closing, others);
    closing->listener->closing_count--;
    watch_free(closing->watch);
    timer_free(closing->timer);
    fd_close(&closing->fd);
    free(closing);
}

static void discard_input(void *owner)
{
    struct closing_socket *closing = owner;
    char unused[64 * KIB];
    ssize_t got = recv(closing->fd, unused, sizeof unused, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        closing_free(closing);
}

void listener_linger(struct listener *listener, int socket)
{
    int fd = listener->closing_count < CLOSING_SOCKETS_MAX ? fcntl(socket, F_DUPFD_CLOEXEC, 0) : -1;
    if (fd < 0)
        return;
    struct closing_socket *closing = memory_new(sizeof *closing);
    closing->listener = listener;
    closing->fd = fd;
    closing->watch = watch_new(listener->loop, fd, UV_READABLE, discard_input, closing);
    closing->timer = timer_new(listener->loop, closing);
    LIST_INSERT_HEAD(&listener->closing_sockets, closing, others);
    listener->closing_count++;
    watch_enable(closing->watch, true);
    timer_set(closing->timer, LINGER_MS, closing_free);
}

static void listen_again(void *owner)
{
    watch_enable(((struct listener *)owner)->watch, true);
}

static void on_connection(void *owner)
{
    struct listener *listener = owner;
    struct error unused;
    int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        http_server_add(listener->http, fd, &unused);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        /* Out of descriptors, the socket stays ready, and the loop would spin. */
        watch_enable(listener->watch, false);
        timer_set(listener->retry, RETRY_MS, listen_again);
    }
}

static int bind_to(const struct addrinfo *address)
{
    scoped_fd fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    return fd_take(&fd);
}

static int open_socket(const char *host, const char *port, struct error *err)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses;
    int status = getaddrinfo(host, port, &hints, &addresses);
    if (status != 0)
        return fail_config(err, 0, "cannot listen on %.100s: %s", host, gai_strerror(status));
    int fd = bind_to(addresses);
    if (fd < 0)
        error_set(err, ERROR_CONFIG, errno, "cannot listen on %.100s:%s", host, port);
    freeaddrinfo(addresses);
    return fd;
}

static char *url_of(int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getsockname(fd, (struct sockaddr *)&address, &size);
    getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return string_format(strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s", host, port);
}

struct listener *listener_new(uv_loop_t *loop, const char *host, const char *port,
                              struct http_server *http, struct error *err)
{
    int fd = open_socket(host, port, err);
    if (fd < 0)
        return NULL;
    struct listener *listener = memory_new(sizeof *listener);
    *listener = (struct listener){.loop = loop, .fd = fd, .url = url_of(fd), .http = http};
    listener->watch = watch_new(loop, fd, UV_READABLE, on_connection, listener);
    listener->retry = timer_new(loop, listener);
    listen_again(listener);
    return listener;
}

const char *listener_url(const struct listener *listener)
{
    return listener->url;
}

void listener_free(struct listener *listener)
{
    while (!LIST_EMPTY(&listener->closing_sockets))
        closing_free(LIST_FIRST(&listener->closing_sockets));
    watch_free(listener->watch);
    timer_free(listener->retry);
    fd_close(&listener->fd);
    free(listener->url);
    free(listener);
}
