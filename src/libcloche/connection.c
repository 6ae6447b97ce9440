#include "libcloche/connection.h"

#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROTOCOL_VERSION 1
#define READ_BYTES (256 * KIB)

/* The engine gets none of the caller's signal settings, and of its files only standard error. In a
 * session of its own, it is out of the reach of Ctrl-C. Returns an errno. */
static int spawn(struct connection *connection, char *binary, int stream)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    scoped(posix_spawnattr_destroy) posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    scoped(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    scoped_string caller = string_format("%d", connection->owner);
    char *argv[] = {binary, "rpc", "--caller", caller, NULL};
    return posix_spawn_file_actions_adddup2(&actions, stream, STDIN_FILENO)
               ?: posix_spawn_file_actions_adddup2(&actions, stream, STDOUT_FILENO)
               ?: posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1)
               ?: posix_spawn_file_actions_addchdir_np(&actions, "/")
               ?: posix_spawn(&connection->engine, binary, &actions, &attributes, argv, environ);
}

/* A socket and not pipes, since only a socket can be written without the risk of SIGPIPE. */
static int start(struct connection *connection, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(err, errno, "cannot make a socket for the engine");
    connection->socket = ends[0];
    scoped_fd theirs = ends[1];
    const char *chosen = secure_getenv("CLOCHE_BINARY");
    const char *path = chosen && *chosen ? chosen : ENGINE_PATH;
    scoped_string binary = realpath(path, NULL);
    int errnum = !binary || fcntl(theirs, F_SETFL, O_NONBLOCK) < 0
                     ? errno
                     : spawn(connection, binary, theirs);
    if (errnum)
        return fail(err, errnum, "cannot start %s (CLOCHE_BINARY can name another)", path);
    return 0;
}

int connection_open(struct connection *connection, struct error *err)
{
    *connection = (struct connection){.socket = -1, .owner = getpid()};
    struct message hello;
    if (start(connection, err) < 0 || connection_receive(connection, &hello, err) < 0)
        return -1;
    if (json_integer_value(json_object_get(hello.header, "protocol")) != PROTOCOL_VERSION)
        return fail(err, 0, "the engine is version %s, and this library is " CLOCHE_VERSION,
                    value_text(json_object_get(hello.header, "version")));
    return 0;
}

/* Nobody knows where the stream stands, so it is not used again. */
static int lose(struct connection *connection, int errnum, struct error *err)
{
    shutdown(connection->socket, SHUT_RDWR);
    fd_close(&connection->socket);
    return fail(err, errnum, "the engine ended unexpectedly");
}

int connection_send(struct connection *connection, json_t *header, const struct span *blobs,
                    size_t count, struct error *err)
{
    scoped_buffer out = {0};
    message_write(&out, header, blobs, count);
    if (connection->owner != getpid())
        return fail(err, 0, "the sandbox belongs to the process that opened it, not to its fork");
    if (connection->socket < 0)
        return lose(connection, 0, err);
    while (out.length) {
        ssize_t sent = send(connection->socket, buffer_data(&out), out.length, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return lose(connection, errno, err);
        buffer_consume(&out, sent < 0 ? 0 : (size_t)sent);
    }
    return 0;
}

int connection_receive(struct connection *connection, struct message *event, struct error *err)
{
    for (int status; (status = message_next(&connection->messages, event, err)) <= 0;) {
        if (status < 0) {
            struct error unused;
            lose(connection, 0, &unused);
            return fail_within(err, "cannot read what the engine sent");
        }
        ssize_t got = fd_read_some(connection->socket, &connection->messages.input, READ_BYTES);
        if (got == 0 || (got < 0 && errno != EINTR))
            return lose(connection, got ? errno : 0, err);
    }
    if (!value_is(json_object_get(event->header, "event"), "error"))
        return 0;
    scoped_buffer message = {0};
    value_add_text(json_object_get(event->header, "message"), &message);
    bool is_config = value_is(json_object_get(event->header, "kind"), "config");
    error_set(err, is_config ? ERROR_CONFIG : ERROR_SANDBOX, 0, "%s", buffer_data(&message));
    return -1;
}

void connection_close(struct connection *connection)
{
    if (connection->engine && connection->owner == getpid()) {
        shutdown(connection->socket, SHUT_WR); /* a fork may still hold the socket open */
        while (waitpid(connection->engine, NULL, 0) < 0 && errno == EINTR)
            ;
    }
    fd_close(&connection->socket);
    message_reader_free(&connection->messages);
}
