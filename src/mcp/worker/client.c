#include "mcp/worker/client.h"

#include "base/fd.h"
#include "loop/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define READ_BYTES (256 * KIB)
#define HUB_LOST "the process that holds the MCP servers has ended"

struct mcp_worker {
    size_t holders;
    pid_t pid;
    int door;
    struct buffer start; /* the request that starts the servers */
    json_t *definitions;
    struct tool refresher;
};

/* One invocation: first it writes, and then it reads. */
struct visit {
    struct invocation *invocation;
    int fd;
    struct writer writer;
    struct watch *watch;
    struct buffer reply;
};

/* Returns our end of a new socket to the hub. */
static int knock(const struct mcp_worker *worker, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(err, errno, "cannot reach the MCP servers");
    scoped_fd ours = ends[0];
    scoped_fd theirs = ends[1];
    return fd_send(worker->door, span_of("."), &theirs, 1) < 0 ? fail(err, 0, HUB_LOST)
                                                               : fd_take(&ours);
}

static enum tool_outcome read_reply(struct span reply, struct span *body)
{
    struct span name;
    enum tool_outcome outcome;
    if (reply.length && !reply.data[--reply.length] && span_split(&reply, '\n', &name) &&
        tool_outcome_named(name, &outcome)) {
        *body = reply;
        return outcome;
    }
    *body = span_of(HUB_LOST);
    return TOOL_LOST;
}

static int take_definitions(struct mcp_worker *worker, struct span list, struct error *err)
{
    json_t *definitions = value_parse(list, err);
    if (!definitions)
        return fail_within(err, "the list of tools");
    json_decref(worker->definitions);
    worker->definitions = definitions;
    return 0;
}

static void visit_free(struct visit *visit)
{
    writer_finish(&visit->writer);
    watch_free(visit->watch);
    fd_close(&visit->fd);
    buffer_free(&visit->reply);
    free(visit);
}

static bool is_refresh(const struct invocation *invocation)
{
    return !invocation->tool->definition;
}

static void on_readable(void *owner)
{
    struct visit *visit = owner;
    struct invocation *invocation = visit->invocation;
    ssize_t got = fd_read_some(visit->fd, &visit->reply, READ_BYTES);
    if (got > 0 || (got < 0 && errno == EAGAIN))
        return;
    struct error unused;
    struct span body;
    enum tool_outcome outcome = read_reply(buffer_span(&visit->reply), &body);
    if (is_refresh(invocation) && outcome == TOOL_RETURNED)
        take_definitions(invocation->tool->context, body, &unused);
    invocation_finish(invocation, outcome, body);
    visit_free(visit);
}

static void on_written(void *owner)
{
    struct visit *visit = owner;
    if (visit->writer.queue.length)
        return;
    writer_finish(&visit->writer);
    visit->watch = watch_new(visit->invocation->loop, visit->fd, UV_READABLE, on_readable, visit);
    watch_enable(visit->watch, true);
}

static void add_call(const struct tool *tool, struct span args, struct buffer *line)
{
    buffer_add_text(line, "call {\"name\":");
    value_dump(json_object_get(tool->definition, "name"), line);
    buffer_add_text(line, ",\"arguments\":");
    buffer_add(line, args);
    buffer_add_text(line, "}\n");
}

static int revive(struct mcp_worker *worker, struct error *err);

static int invoke(struct invocation *invocation, struct span args, struct error *err)
{
    struct mcp_worker *worker = invocation->tool->context;
    int fd = revive(worker, err) < 0 ? -1 : knock(worker, err);
    if (fd < 0)
        return -1;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    struct visit *visit = invocation->state = memory_new(sizeof *visit);
    *visit = (struct visit){.invocation = invocation, .fd = fd};
    writer_init(&visit->writer, invocation->loop, fd, on_written, visit);
    if (is_refresh(invocation))
        buffer_add_text(&visit->writer.queue, "list {}\n");
    else
        add_call(invocation->tool, args, &visit->writer.queue);
    writer_flush(&visit->writer);
    return 0;
}

static void abandon(struct invocation *invocation)
{
    visit_free(invocation->state);
}

static void release(void *worker)
{
    mcp_worker_release(worker);
}

static const struct tool_provider provider = {invoke, abandon, release};

/* In a session of its own, so that Ctrl-C reaches neither it nor the servers. */
static int spawn(struct mcp_worker *worker, int door)
{
    static char *const argv[] = {"cloche", "mcp", "--worker", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, door, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    int errnum = posix_spawn(&worker->pid, "/proc/self/exe", &actions, &attributes, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return errnum;
}

/* Returns the socket on which it has been asked to start the servers. */
static int launch(struct mcp_worker *worker, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(err, errno, "cannot start the MCP servers");
    scoped_fd theirs = ends[1];
    worker->door = ends[0];
    int errnum = spawn(worker, theirs);
    if (errnum)
        return fail(err, errnum, "cannot start a process for the MCP servers");
    scoped_fd fd = knock(worker, err);
    if (fd >= 0 && fd_write_all(fd, buffer_span(&worker->start)) < 0)
        return fail(err, errno, HUB_LOST);
    return fd_take(&fd);
}

static void stop(struct mcp_worker *worker)
{
    fd_close(&worker->door);
    if (worker->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(worker->pid, NULL, 0));
    worker->pid = 0;
}

/* Replaces a hub that has ended. The servers' start is not waited for: the hub takes requests in
 * the order of their arrival, and holds a call until its server is up. */
static int revive(struct mcp_worker *worker, struct error *err)
{
    if (worker->door >= 0 && poll(&(struct pollfd){worker->door, POLLRDHUP, 0}, 1, 0) <= 0)
        return 0;
    stop(worker);
    scoped_fd starting = launch(worker, err);
    if (starting >= 0)
        return 0;
    stop(worker);
    return -1;
}

static int start_first(struct mcp_worker *worker, struct error *err)
{
    scoped_buffer reply = {0};
    scoped_fd fd = launch(worker, err);
    if (fd < 0)
        return -1;
    if (fd_read_all(fd, &reply, GIB) < 0)
        return fail(err, errno, HUB_LOST);
    struct span body;
    enum tool_outcome outcome = read_reply(buffer_span(&reply), &body);
    if (outcome == TOOL_LOST)
        return fail(err, 0, HUB_LOST);
    if (outcome != TOOL_RETURNED)
        return fail_config(err, 0, "%.*s", (int)body.length, body.data);
    return take_definitions(worker, body, err);
}

struct mcp_worker *mcp_worker_start(const json_t *servers, const char *folder, struct error *err)
{
    struct mcp_worker *worker = memory_new(sizeof *worker);
    *worker = (struct mcp_worker){
        .holders = 1,
        .door = -1,
        .refresher = {.name = "the list of tools", .provider = &provider, .context = worker},
    };
    scoped_json settings =
        json_pack("{sO so}", "servers", servers, "folder", value_from_name(span_of(folder)));
    buffer_add_text(&worker->start, "start ");
    value_dump(settings, &worker->start);
    buffer_add_byte(&worker->start, '\n');
    if (start_first(worker, err) == 0)
        return worker;
    mcp_worker_release(worker);
    return NULL;
}

int mcp_worker_add_tools(struct mcp_worker *worker, struct toolset *tools, struct error *err)
{
    for (size_t i = 0; i < json_array_size(worker->definitions); i++) {
        if (toolset_add(tools, json_array_get(worker->definitions, i), &provider, worker, err) < 0)
            return -1;
        worker->holders++;
    }
    return 0;
}

const struct tool *mcp_worker_refresher(const struct mcp_worker *worker)
{
    return &worker->refresher;
}

void mcp_worker_release(struct mcp_worker *worker)
{
    if (!worker || --worker->holders)
        return;
    stop(worker);
    buffer_free(&worker->start);
    json_decref(worker->definitions);
    free(worker);
}
