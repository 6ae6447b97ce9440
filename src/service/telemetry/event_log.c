#include "service/telemetry/event_log.h"

#include "base/timestamp.h"
#include "service/operations/handlers.h"

#include <stdlib.h>
#include <string.h>

#define KEPT_BYTES MIB
#define BACKLOG_BYTES (2 * MIB)
#define SUBSCRIBERS_MAX 64
#define GRACE_MS 1000

struct subscriber {
    LIST_ENTRY(subscriber) link;
    struct operation *operation;
};

/* `id` is that of a run or a sandbox, or "" for all. */
static bool concerns(struct span line, const char *id)
{
    struct error unused;
    if (!id[0])
        return true;
    scoped_json entry =
        memmem(line.data, line.length, id, strlen(id)) ? value_parse(line, &unused) : NULL;
    return value_is(json_object_get(entry, "run"), id) ||
           value_is(json_object_get(entry, "sandbox"), id);
}

static void print(struct event_log *log, const json_t *entry)
{
    if (!log->grace || log->output.queue.length > BACKLOG_BYTES) {
        log->dropped++;
        return;
    }
    value_dump_line(entry, &log->output.queue);
    writer_flush(&log->output);
}

static void keep(struct event_log *log, struct span line)
{
    buffer_add(&log->kept, line);
    struct span rest = buffer_span(&log->kept), oldest;
    while (rest.length > KEPT_BYTES && span_split(&rest, '\n', &oldest))
        ;
    buffer_consume(&log->kept, log->kept.length - rest.length);
}

static const char *id_of(const struct operation *operation)
{
    return value_text(operation_param(operation, "id"));
}

static void unsubscribe(struct operation *operation, int signal_number)
{
    static const struct error behind = {ERROR_SANDBOX, "the log is no longer followed"};
    struct subscriber *subscriber = operation->state;
    LIST_REMOVE(subscriber, link);
    free(subscriber);
    operation->service->events.subscriber_count--;
    operation_finish(operation, (struct outcome){.failure = &behind});
}

static void publish(struct event_log *log, struct span line)
{
    for (struct subscriber *each = LIST_FIRST(&log->subscribers), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->operation->unacknowledged > BACKLOG_BYTES)
            operation_cancel(each->operation, 0);
        else if (concerns(line, id_of(each->operation)))
            operation_send(each->operation, 0, line);
    }
}

void event_log_add(struct event_log *log, const char *event, json_t *fields, json_t *extras)
{
    scoped_json entry = json_pack("{ss ss}", "time", timestamp_now().text, "event", event);
    scoped_buffer line = {0};
    json_object_update_new(entry, fields);
    print(log, entry);
    if (extras)
        json_object_update_new(entry, extras);
    value_dump_line(entry, &line);
    keep(log, buffer_span(&line));
    publish(log, buffer_span(&line));
}

static void finish_output(void *owner)
{
    struct event_log *log = owner;
    writer_finish(&log->output);
    timer_free(log->grace);
    log->grace = NULL;
}

static void on_written(void *owner)
{
    struct event_log *log = owner;
    if (log->is_closing && !log->output.queue.length)
        finish_output(log);
}

void event_log_init(struct event_log *log, uv_loop_t *loop, int fd)
{
    log->grace = timer_new(loop, log);
    writer_init(&log->output, loop, fd, on_written, log);
}

void event_log_close(struct event_log *log)
{
    log->is_closing = true;
    timer_set(log->grace, GRACE_MS, finish_output);
}

void event_log_free(struct event_log *log)
{
    buffer_free(&log->kept);
}

static int subscribe(struct operation *operation, struct span so_far, struct error *err)
{
    static const struct operation_controls controls = {.cancel = unsubscribe};
    struct event_log *log = &operation->service->events;
    if (log->subscriber_count == SUBSCRIBERS_MAX)
        return refuse(operation, REFUSAL_LIMIT, err,
                      "%d clients follow the log, which is the limit", SUBSCRIBERS_MAX);
    struct subscriber *subscriber = operation->state = memory_new(sizeof *subscriber);
    subscriber->operation = operation;
    operation->controls = &controls;
    LIST_INSERT_HEAD(&log->subscribers, subscriber, link);
    log->subscriber_count++;
    operation_send(operation, 0, so_far);
    return 0;
}

/* With "follow", the lines are data, the first of which may be empty. Else they are the outcome. */
int event_log_read(struct operation *operation, struct error *err)
{
    scoped_buffer lines = {0};
    struct span rest = buffer_span(&operation->service->events.kept), line;
    while (span_split(&rest, '\n', &line)) {
        if (concerns(line, id_of(operation)))
            buffer_add(&lines, (struct span){line.data, line.length + 1});
    }
    if (operation_flag(operation, "follow"))
        return subscribe(operation, buffer_span(&lines), err);
    operation_finish(operation, (struct outcome){.bytes = buffer_span(&lines)});
    return 0;
}
