#include "base/timestamp.h"
#include "front/http/routes.h"
#include "loop/timer.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEPT_BYTES MIB
#define BACKLOG_BYTES (2 * MIB)
#define FOLLOWERS_MAX 64
#define FAREWELL_MS 1000

struct follower {
    LIST_ENTRY(follower) others;
    struct request *request;
    char *id; /* of the run or the sandbox whose lines it wants, or NULL for all */
};

static bool concerns(struct span line, const char *id)
{
    struct error unused;
    if (!id)
        return true;
    scoped_json entry =
        memmem(line.data, line.length, id, strlen(id)) ? value_parse(line, &unused) : NULL;
    return value_is(json_object_get(entry, "run"), id) ||
           value_is(json_object_get(entry, "sandbox"), id);
}

static void print(struct chronicle *chronicle, const json_t *entry)
{
    if (!chronicle->farewell || chronicle->output.queue.length > BACKLOG_BYTES) {
        chronicle->dropped++;
        return;
    }
    value_dump_line(entry, &chronicle->output.queue);
    writer_flush(&chronicle->output);
}

static void keep(struct chronicle *chronicle, struct span line)
{
    buffer_add(&chronicle->kept, line);
    struct span rest = buffer_span(&chronicle->kept), oldest;
    while (rest.length > KEPT_BYTES && span_split(&rest, '\n', &oldest))
        ;
    buffer_consume(&chronicle->kept, chronicle->kept.length - rest.length);
}

static void pass_on(struct chronicle *chronicle, struct span line)
{
    for (struct follower *each = LIST_FIRST(&chronicle->followers); each;
         each = LIST_NEXT(each, others)) {
        if (each->request->unsent_bytes > BACKLOG_BYTES)
            request_break(each->request);
        else if (concerns(line, each->id))
            request_write(each->request, line);
    }
}

void chronicle_add_with(struct chronicle *chronicle, const char *event, json_t *fields,
                        json_t *extras)
{
    scoped_json entry = json_pack("{ss ss}", "time", timestamp_now().text, "event", event);
    scoped_buffer line = {0};
    json_object_update_new(entry, fields);
    print(chronicle, entry);
    if (extras)
        json_object_update_new(entry, extras);
    value_dump_line(entry, &line);
    keep(chronicle, buffer_span(&line));
    pass_on(chronicle, buffer_span(&line));
}

void chronicle_add(struct chronicle *chronicle, const char *event, json_t *fields)
{
    chronicle_add_with(chronicle, event, fields, NULL);
}

static void finish_output(void *owner)
{
    struct chronicle *chronicle = owner;
    writer_finish(&chronicle->output);
    timer_free(chronicle->farewell);
    chronicle->farewell = NULL;
}

static void on_written(void *owner)
{
    struct chronicle *chronicle = owner;
    if (chronicle->is_closing && !chronicle->output.queue.length)
        finish_output(chronicle);
}

void chronicle_init(struct chronicle *chronicle, uv_loop_t *loop)
{
    chronicle->farewell = timer_new(loop, chronicle);
    writer_init(&chronicle->output, loop, STDOUT_FILENO, on_written, chronicle);
}

void chronicle_close(struct chronicle *chronicle)
{
    chronicle->is_closing = true;
    timer_set(chronicle->farewell, FAREWELL_MS, finish_output);
}

void chronicle_free(struct chronicle *chronicle)
{
    buffer_free(&chronicle->kept);
}

static void unfollow(void *work)
{
    struct follower *follower = work;
    LIST_REMOVE(follower, others);
    request_release(follower->request);
    free(follower->id);
    free(follower);
}

static void follow(struct request *request, struct span so_far)
{
    static const struct work_ops ops = {.cancel = unfollow, .is_endless = true};
    struct chronicle *chronicle = &request->server->chronicle;
    size_t count = 0;
    for (struct follower *each = LIST_FIRST(&chronicle->followers); each;
         each = LIST_NEXT(each, others))
        count++;
    if (count == FOLLOWERS_MAX) {
        request_refuse(request, 429, "%zu clients follow the log, which is the limit", count);
        return;
    }
    struct follower *follower = memory_new(sizeof *follower);
    follower->request = request;
    follower->id = request_parameter(request, "id");
    LIST_INSERT_HEAD(&chronicle->followers, follower, others);
    request_hold(request, &ops, follower);
    request_stream(request, LINES_HEADER);
    if (so_far.length)
        request_write(request, so_far);
}

void serve_logs(struct request *request)
{
    scoped_string id = request_parameter(request, "id");
    scoped_buffer lines = {0};
    struct span rest = buffer_span(&request->server->chronicle.kept), line;
    while (span_split(&rest, '\n', &line)) {
        if (concerns(line, id))
            buffer_add(&lines, (struct span){line.data, line.length + 1});
    }
    if (request_switch(request, "follow"))
        follow(request, buffer_span(&lines));
    else
        request_send(request, 200, LINES_HEADER, buffer_span(&lines));
}
