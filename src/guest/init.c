#include "guest/init.h"

#include "base/fd.h"
#include "guest/files.h"
#include "guest/network/dns_server.h"
#include "guest/pipe_drain.h"
#include "guest/program.h"
#include "guest/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

struct guest {
    struct mux mux;
    struct buffer input, output;
    struct relays relays;
    struct program program;
    struct dns_server names;
    struct usage_reporter *meter;
    struct timespec started;
    int child_signals, runner_listener, request_listener, sinks;
};

static void relay_or_refuse(struct guest *guest, struct channel *channel, enum channel_kind kind,
                            int fd, enum relay_direction direction)
{
    if (fd < 0)
        channel_close(channel, errno);
    else
        relay_add(&guest->relays, channel, kind, fd, direction);
}

static void close_whole(struct channel *channel)
{
    channel_close(channel, 0);
}

static void close_partial(struct channel *channel)
{
    channel_close(channel, E2BIG);
}

static void send_names(struct guest *guest, struct channel *channel, enum channel_kind kind,
                       const char *folder)
{
    static const struct channel_ops whole = {.drained = close_whole};
    static const struct channel_ops partial = {.drained = close_partial};
    scoped_buffer names = {0};
    int errnum = kind == CHANNEL_CHANGES ? files_list_changes(guest->started, &names)
                                         : files_list(folder, kind == CHANNEL_LIST_ALL, &names);
    channel->ops = errnum ? &partial : &whole;
    channel_send(channel, buffer_span(&names));
    if (!channel->unsent.length)
        channel_close(channel, errnum);
}

static int on_opened(struct mux *mux, struct channel *channel, uint32_t kind, struct span detail,
                     struct error *err)
{
    struct guest *guest = mux->owner;
    scoped_string path = span_copy(detail);
    switch (kind) {
    case CHANNEL_STDIN:
    case CHANNEL_STDOUT:
    case CHANNEL_STDERR:
        relay_or_refuse(guest, channel, kind, program_pipe(&guest->program, (int)kind),
                        kind == CHANNEL_STDIN ? RELAY_WRITES : RELAY_READS);
        return 0;
    case CHANNEL_RUNNER:
        relay_add(&guest->relays, channel, kind, -1, RELAY_BOTH);
        return 0;
    case CHANNEL_UPLOAD:
        relay_or_refuse(guest, channel, kind, files_create(path), RELAY_WRITES);
        return 0;
    case CHANNEL_DOWNLOAD:
        relay_or_refuse(guest, channel, kind, files_open(path), RELAY_READS);
        return 0;
    case CHANNEL_CHANGES:
    case CHANNEL_LIST:
    case CHANNEL_LIST_ALL:
        send_names(guest, channel, kind, path);
        return 0;
    default:
        return fail(err, 0, "unknown channel kind %u", kind);
    }
}

static void report_exit(struct guest *guest, int exit_code)
{
    if (exit_code < 0)
        return;
    usage_reporter_report(guest->meter, &guest->mux);
    mux_control_number(&guest->mux, FRAME_EXITED, (uint32_t)exit_code);
}

static void start(struct guest *guest, struct span command)
{
    guest->started = files_mark();
    report_exit(guest, program_start(&guest->program, command));
    if (!relay_waiting(&guest->relays))
        program_close_stdio(&guest->program);
}

static void end_turn(struct guest *guest)
{
    guest->program.pid = 0;
    program_close_stdio(&guest->program);
    for (size_t i = 0; i < guest->relays.extent; i++) {
        struct relay *relay = &guest->relays.items[i];
        if (!relay->channel || relay->kind == CHANNEL_STDIN || relay->kind > CHANNEL_RUNNER)
            continue;
        if (relay->fd < 0)
            relay_close(relay, 0);
        else
            relay_wind_down(relay, guest->sinks);
    }
}

static int on_control(struct mux *mux, const struct frame *frame, struct error *err)
{
    struct guest *guest = mux->owner;
    uint32_t number;
    if (frame->type == FRAME_START) {
        start(guest, frame->payload);
        return 0;
    }
    if (frame->type == FRAME_NETWORK)
        return dns_server_start(&guest->names) < 0 ? fail(err, errno, "cannot answer DNS") : 0;
    if (frame_number(frame, &number, err) < 0)
        return -1;
    if (frame->type == FRAME_ADOPT && kill((pid_t)number, 0) == 0)
        guest->program.runner = (pid_t)number;
    if (frame->type == FRAME_SIGNAL && guest->program.pid)
        kill(guest->program.pid, (int)number);
    if (frame->type == FRAME_CLEANUP) {
        usage_reporter_report(guest->meter, &guest->mux);
        report_exit(guest, program_cleanup(&guest->program, number));
    }
    if (frame->type == FRAME_CLEANUP && number & CLEANUP_ENDS_TURN)
        end_turn(guest);
    return 0;
}

/* A runner is handed its descriptors, so it need not have been started with them, or by us. */
static void accept_runner(struct guest *guest)
{
    struct relay *relay = relay_waiting(&guest->relays);
    scoped_fd fd = accept4(guest->runner_listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    /* This fails for a runner that died while it waited, and its successor is still to come. */
    if (fd < 0 || fd_send(fd, span_of("\n"), guest->program.stdio, PROGRAM_STDIO) < 0)
        return;
    relay->fd = fd_take(&fd);
    program_close_stdio(&guest->program);
}

static void accept_request(struct guest *guest)
{
    int fd = accept4(guest->request_listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    usage_reporter_report_for_request(guest->meter, &guest->mux);
    struct channel *channel =
        channel_open(&guest->mux, CHANNEL_REQUEST, (struct span){0}, NULL, NULL);
    relay_add(&guest->relays, channel, CHANNEL_REQUEST, fd, RELAY_BOTH);
}

static void reap_children(struct guest *guest)
{
    struct signalfd_siginfo unused;
    if (read(guest->child_signals, &unused, sizeof unused) > 0)
        report_exit(guest, program_reap(&guest->program));
}

static int read_stream(struct guest *guest, struct error *err)
{
    ssize_t got = fd_read_some(STDIN_FILENO, &guest->input, FRAME_PAYLOAD_MAX);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        return fail(err, 0, "the engine has gone");
    return mux_receive(&guest->mux, &guest->input, err);
}

static int write_stream(struct guest *guest, struct error *err)
{
    struct buffer *output = &guest->output;
    ssize_t written = write(STDOUT_FILENO, buffer_data(output), output->length);
    if (written < 0)
        return errno == EAGAIN ? 0 : fail(err, errno, "cannot write to the engine");
    buffer_consume(output, (size_t)written);
    return 0;
}

enum {
    INPUT,
    OUTPUT,
    CHILDREN,
    RUNNER,
    REQUESTS,
    SINKS,
    METER,
    QUERIES,
    DOORS,
    RELAYS
};

/* Returns how many of `fds` it has filled. */
static nfds_t list_interests(struct guest *guest, struct pollfd *fds)
{
    struct relays *relays = &guest->relays;
    bool has_room = relay_count(relays, CHANNEL_REQUEST) < REQUESTS_MAX;
    bool awaits_runner = guest->program.pid && relay_waiting(relays);
    const struct pollfd fixed[RELAYS] = {
        [INPUT] = {STDIN_FILENO, POLLIN, 0},
        [OUTPUT] = {guest->output.length ? STDOUT_FILENO : -1, POLLOUT, 0},
        [CHILDREN] = {guest->child_signals, POLLIN, 0},
        [RUNNER] = {awaits_runner ? guest->runner_listener : -1, POLLIN, 0},
        [SINKS] = {guest->sinks, POLLIN, 0},
        [METER] = {guest->meter->ticks, POLLIN, 0},
        [REQUESTS] = {has_room ? guest->request_listener : -1, POLLIN, 0},
        [QUERIES] = {dns_server_interest(&guest->names), POLLIN, 0},
        [DOORS] = {egress_listeners_have_room(relays) ? guest->names.doors.knocks : -1, POLLIN, 0},
    };
    memcpy(fds, fixed, sizeof fixed);
    for (size_t i = 0; i < relays->extent; i++)
        fds[RELAYS + i] = relay_interest(&relays->items[i]);
    return RELAYS + relays->extent;
}

static int serve_once(struct guest *guest, struct error *err)
{
    struct pollfd fds[RELAYS + RELAYS_MAX];
    nfds_t count = list_interests(guest, fds);
    if (poll(fds, count, -1) < 0)
        return errno == EINTR || errno == ENOMEM ? 0 : fail(err, errno, "cannot poll");

    for (size_t i = RELAYS; i < count; i++) {
        if (fds[i].revents)
            relay_ready(&guest->relays.items[i - RELAYS]);
    }
    if (fds[DOORS].revents)
        egress_listeners_accept(&guest->names.doors, &guest->mux, &guest->relays);
    if (fds[QUERIES].revents)
        dns_server_take_query(&guest->names, &guest->mux);
    if (fds[RUNNER].revents)
        accept_runner(guest);
    if (fds[REQUESTS].revents)
        accept_request(guest);
    if (fds[SINKS].revents)
        pipe_drain_read(guest->sinks);
    if (fds[METER].revents)
        usage_reporter_tick(guest->meter, &guest->mux);
    if (fds[CHILDREN].revents)
        reap_children(guest);
    if (fds[INPUT].revents && read_stream(guest, err) < 0)
        return -1;
    return guest->output.length ? write_stream(guest, err) : 0;
}

static int listen_on(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(name);
    memcpy(address.sun_path + 1, name, length);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    scoped_fd fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    return fd_take(&fd);
}

/* The program has our uid, so it could send us any signal that we handled. We handle none. */
static int watch_children(void)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, number == SIGPIPE ? SIG_IGN : SIG_DFL);
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_SETMASK, &children, NULL);
    return signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
}

static int set_up(struct guest *guest, struct error *err)
{
    static const struct mux_ops ops = {.opened = on_opened, .control = on_control};
    mux_init(&guest->mux, MUX_GUEST, &guest->output, &ops, guest);
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NAME, "cloche-guest") < 0 ||
        fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK) < 0 ||
        fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK) < 0 ||
        (guest->child_signals = watch_children()) < 0 || (guest->sinks = pipe_drain_new()) < 0 ||
        (guest->runner_listener = listen_on(SOCKET_RUNNER)) < 0 ||
        (guest->request_listener = listen_on(SOCKET_REQUESTS)) < 0)
        return fail(err, errno, "cannot set up");
    return 0;
}

void init_run(struct usage_reporter *meter, struct error *err)
{
    static struct guest guest; /* whose many relays then cost no memory until they are used */
    guest.program = (struct program){.stdio = {-1, -1, -1}};
    guest.names.socket = guest.names.doors.knocks = -1;
    guest.meter = meter;
    for (int status = set_up(&guest, err); status == 0;)
        status = serve_once(&guest, err);
}
