/* A server that is a child process, with a message on each line. */
#include "loop/timer.h"
#include "mcp/message_buffer.h"
#include "mcp/protocol.h"
#include "mcp/transport.h"
#include "tools/subprocess.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#define GRACE_MS 1000
#define UNREAD_MAX TOOL_VALUE_MAX

struct stdio {
    struct transport transport;
    struct subprocess *child; /* NULL once it has ended */
    struct message_buffer incoming;
    struct timer *timer;
    bool is_ending, is_after_bracket;
};

static void stdio_free(void *owner)
{
    struct stdio *stdio = owner;
    message_buffer_free(&stdio->incoming);
    timer_free(stdio->timer);
    free(stdio);
}

static void kill_server(void *owner)
{
    subprocess_signal(((struct stdio *)owner)->child, SIGKILL);
}

static void terminate_server(void *owner)
{
    struct stdio *stdio = owner;
    subprocess_signal(stdio->child, SIGTERM);
    timer_set(stdio->timer, GRACE_MS, kill_server);
}

static void end_server(struct stdio *stdio)
{
    if (stdio->is_ending)
        return;
    stdio->is_ending = true;
    subprocess_end_input(stdio->child);
    timer_set(stdio->timer, GRACE_MS, terminate_server);
}

/* What a server prints with no newline would spoil the message that follows it. So a message
 * starts only at "{", and a batch at "[{". */
static void skip_noise(struct stdio *stdio, struct span *bytes)
{
    while (!stdio->incoming.size && bytes->length && bytes->data[0] != '{') {
        char byte = span_take(bytes, 1).data[0];
        if (byte != ' ' && byte != '\t')
            stdio->is_after_bracket = byte == '[';
    }
    if (bytes->length && stdio->is_after_bracket) {
        message_buffer_add(&stdio->incoming, span_of("["));
        stdio->is_after_bracket = false;
    }
}

static void take_message(void *owner, json_t *message, const struct error *parse_error)
{
    const struct transport *transport = owner;
    if (transport->client)
        transport->client->received(transport->owner, message, parse_error);
}

static void on_output(void *owner, struct span bytes)
{
    struct stdio *stdio = owner;
    const struct transport *transport = &stdio->transport;
    if (!bytes.length)
        end_server(stdio);
    while (transport->client && bytes.length) {
        skip_noise(stdio, &bytes);
        if (message_buffer_add_line(&stdio->incoming, &bytes))
            message_buffer_dispatch(&stdio->incoming, take_message, &stdio->transport);
    }
}

static void on_ended(void *owner, const struct subprocess_exit *ending)
{
    struct stdio *stdio = owner;
    const struct transport *transport = &stdio->transport;
    stdio->child = NULL;
    timer_stop(stdio->timer);
    scoped_string why = WIFSIGNALED(ending->status)
                            ? string_format("was killed by signal %d", WTERMSIG(ending->status))
                            : string_format("exited with %d", WEXITSTATUS(ending->status));
    if (transport->client)
        transport->client->lost(transport->owner, why, ending->stderr_tail);
    else
        stdio_free(stdio);
}

static struct transport *stdio_open(uv_loop_t *loop, const struct endpoint *endpoint,
                                    struct error *err)
{
    struct stdio *stdio = memory_new(sizeof *stdio);
    stdio->incoming.limit = TOOL_VALUE_MAX;
    stdio->timer = timer_new(loop, stdio);
    stdio->child =
        subprocess_start_persistent(loop, endpoint->command, on_output, on_ended, stdio, err);
    if (stdio->child)
        return &stdio->transport;
    stdio_free(stdio);
    return NULL;
}

static int stdio_send(struct transport *transport, const struct outgoing_message *outgoing,
                      struct error *err)
{
    struct stdio *stdio = (struct stdio *)transport;
    if (!stdio->child || subprocess_unread(stdio->child) > UNREAD_MAX)
        return fail(err, 0, "does not read what it is sent");
    scoped_buffer line = {0};
    value_dump(outgoing->message, &line);
    subprocess_write_line(stdio->child, buffer_span(&line));
    return 0;
}

static void stdio_withdraw(struct transport *transport, json_int_t id)
{
    struct error unused;
    scoped_json message = mcp_cancellation(json_integer(id));
    stdio_send(transport, &(struct outgoing_message){.message = message}, &unused);
}

static void stdio_close(struct transport *transport)
{
    struct stdio *stdio = (struct stdio *)transport;
    transport->client = NULL;
    if (stdio->child)
        end_server(stdio);
    else
        timer_defer(stdio->timer, stdio_free);
}

const struct transport_ops stdio_transport = {stdio_open, stdio_send, stdio_withdraw, NULL,
                                              stdio_close};
