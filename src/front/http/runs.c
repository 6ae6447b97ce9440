/* A run for a request: in a fresh sandbox, or as a turn of an open one. */
#include "base/text.h"
#include "front/http/narrow.h"
#include "front/http/order.h"
#include "front/http/routes.h"
#include "front/http/sandboxes.h"
#include "json/read.h"

#include <signal.h>
#include <stdlib.h>

/* Output that the client has not read. Past this, the program waits. */
#define OUTPUT_WINDOW (512 * KIB)

#define SENT_AGAIN \
    "The same request was sent before, and its client hung up, so this run resumed that one."

struct attempt {
    LIST_ENTRY(attempt) others;
    struct digest asked; /* the same for the same request */
    struct request *request;
    struct run *run;
    struct record *record;
    bool streams, has_tools, was_sent_again, was_cancelled;
    struct buffer partial[2]; /* the start of a character whose end is yet to come */
};

static const char *const stream_names[] = {"stdout", "stderr"};

/* Takes ownership of `value`. */
static void send_line(struct request *request, const char *key, json_t *value)
{
    scoped_json event = json_pack("{so}", key, value);
    scoped_buffer line = {0};
    value_dump(event, &line);
    buffer_add_byte(&line, '\n');
    request_write(request, buffer_span(&line));
}

static void send_output(struct attempt *attempt, int stream, size_t length)
{
    struct buffer *partial = &attempt->partial[stream];
    if (length)
        send_line(attempt->request, stream_names[stream],
                  value_from_text((struct span){buffer_data(partial), length}));
    buffer_consume(partial, length);
}

static void on_output(void *owner, int stream, struct span bytes)
{
    struct attempt *attempt = owner;
    if (!attempt->streams)
        return;
    buffer_add(&attempt->partial[stream], bytes);
    send_output(attempt, stream, text_whole_length(buffer_span(&attempt->partial[stream])));
    run_hold_output(attempt->run, attempt->request->unsent_bytes > OUTPUT_WINDOW);
}

static void on_drained(void *work)
{
    run_hold_output(((struct attempt *)work)->run, false);
}

static void cancel(void *work)
{
    struct attempt *attempt = work;
    attempt->streams = false;
    attempt->was_cancelled = true;
    run_hold_output(attempt->run, false);
    run_cancel(attempt->run, SIGINT);
}

static json_t *describe(const struct result *result)
{
    json_t *whole = json_copy(result->fields);
    for (int stream = 0; stream < 2; stream++)
        json_object_set_new(whole, stream_names[stream], value_from_text(result->output[stream]));
    return whole;
}

static void end_stream(struct attempt *attempt, const struct result *result,
                       const struct error *failure)
{
    for (int stream = 0; stream < 2; stream++)
        send_output(attempt, stream, attempt->partial[stream].length);
    if (result)
        send_line(attempt->request, "result", describe(result));
    else
        send_line(attempt->request, "error", value_from_text(span_of(failure->message)));
    request_write(attempt->request, span_of(""));
}

static void on_finished(void *owner, const struct result *result, const struct error *failure)
{
    struct attempt *attempt = owner;
    struct request *request = attempt->request;
    if (result && attempt->was_sent_again)
        json_array_append_new(json_object_get(result->fields, "notes"), json_string(SENT_AGAIN));
    board_leave(request->server, attempt->run, result, failure);
    LIST_REMOVE(attempt, others);
    bool is_unheard = attempt->was_cancelled || request_is_abandoned(request);
    attempt->record->ended_ms = server_now_ms(request->server);
    history_update(&request->server->history, attempt->record,
                   is_unheard ? attempt->asked : (struct digest){0}, result);
    if (attempt->streams)
        end_stream(attempt, result, failure);
    else if (result)
        request_answer(request, 200, describe(result));
    else
        sandboxes_fail(request, failure);
    request_release(request);
    buffer_free(&attempt->partial[0]);
    buffer_free(&attempt->partial[1]);
    free(attempt);
}

static bool read_content(const json_t *value, struct buffer *content)
{
    if (value_type(value) != VALUE_STRING)
        return json_object_size(value) == 1 &&
               value_add_bytes(json_object_get(value, "base64"), content);
    value_add_text(value, content);
    return true;
}

static struct record *find_unheard(const struct attempt *attempt)
{
    const struct server *server = attempt->request->server;
    struct record *record = history_find_unheard(&server->history, attempt->asked, true);
    return record && server_now_ms(server) - record->ended_ms < server->settings->idle_ms ? record
                                                                                          : NULL;
}

/* Leaves `record` NULL for a first attempt. A client that timed out has no id to give, and sends
 * the same request again. */
static int read_resume(struct attempt *attempt, const json_t *body, struct run_spec *spec,
                       struct error *err)
{
    const struct history *history = &attempt->request->server->history;
    const json_t *id = value_member(body, "resume");
    if (read_member_type(body, "resume", VALUE_STRING, err) < 0)
        return -1;
    if (attempt->request->id && value_is(id, "previous")) {
        spec->conversation = CONVERSATION_FOLLOWS;
        return 0;
    }
    attempt->record = id ? history_find(history, value_text(id)) : find_unheard(attempt);
    attempt->was_sent_again = attempt->record && !id;
    if (!attempt->record)
        return id ? fail_config(err, 0, "resume: no run is remembered by the id '%.100s'",
                                value_text(id))
                  : 0;
    if (attempt->record->is_in_use)
        return fail_config(err, 0, "resume: another request is resuming that run right now");
    return journal_load(&spec->journal, buffer_span(&attempt->record->journal), err);
}

static int read_job(struct attempt *attempt, const json_t *body, struct run_spec *spec,
                    struct error *err)
{
    attempt->streams = json_is_true(json_object_get(body, "stream"));
    if (read_member_type(body, "stream", VALUE_BOOLEAN, err) < 0 ||
        order_read_program(body, spec, err) < 0 ||
        order_read_files(body, read_content, "text, or {\"base64\": ...}", spec, err) < 0 ||
        read_resume(attempt, body, spec, err) < 0)
        return -1;
    return order_add_gate(attempt->request->server, spec, err);
}

static struct run *start(struct attempt *attempt, struct sandbox *sandbox, struct error *err)
{
    static const char *const keys[] = {"code",  "language", "argv",   "stdin",
                                       "files", "resume",   "stream", NULL};
    static const struct run_client client = {.output = on_output, .finished = on_finished};
    struct server *server = attempt->request->server;
    scoped(run_spec_free) struct run_spec spec;
    run_spec_init(&spec);
    scoped_json body = request_json(attempt->request, err);
    scoped_json asked = body ? narrow_pick(body, keys, err) : NULL;
    if (!asked || read_job(attempt, body, &spec, err) < 0)
        return NULL;
    attempt->has_tools = spec.gate.tools.count > 0;
    if (sandbox)
        return narrow_check_turn(&sandbox->options, asked, err) < 0
                   ? NULL
                   : run_in(sandbox, asked, &spec, &client, attempt, err);
    scoped(options_free) struct options options;
    options_init(&options);
    if (settings_apply_options(server->settings, &options, err) < 0 ||
        narrow_options(&options, asked, err) < 0)
        return NULL;
    return run_once(&server->engine, &options, &spec, &client, attempt, err);
}

static struct digest digest_request(const struct request *request)
{
    struct digest body = digest_of(buffer_span(&request->body));
    scoped_string both = string_format("%s %s", digest_hex(body).text, request->id ?: "");
    return digest_of(span_of(both));
}

/* Whether a run of the same request, whose client has gone, may be making effects, and has yet to
 * end. */
static bool is_still_ending(const struct server *server, struct digest asked)
{
    const struct attempt *each;
    LIST_FOREACH(each, &server->attempts, others)
    {
        if (digest_equals(each->asked, asked) && each->has_tools &&
            (each->was_cancelled || request_is_abandoned(each->request)))
            return true;
    }
    return false;
}

/* `session` is NULL for a fresh sandbox. */
static void run_for(struct request *request, struct sandbox *sandbox)
{
    static const struct work_ops ops = {.cancel = cancel, .drained = on_drained};
    struct digest asked = digest_request(request);
    if (is_still_ending(request->server, asked)) {
        request_refuse(request, 409, "the same request is still being cancelled; send it again");
        return;
    }
    struct attempt *attempt = memory_new(sizeof *attempt);
    struct error err;
    *attempt = (struct attempt){.request = request, .asked = asked};
    attempt->run = start(attempt, sandbox, &err);
    if (!attempt->run) {
        request_fail(request, &err);
        free(attempt);
        return;
    }
    if (!attempt->record)
        attempt->record = history_add(&request->server->history);
    attempt->record->is_in_use = true;
    LIST_INSERT_HEAD(&request->server->attempts, attempt, others);
    request_hold(request, &ops, attempt);
    const char *id = board_enter(request->server, attempt->run, "http");
    if (attempt->streams) {
        request_stream(request, LINES_HEADER);
        send_line(request, "id", json_string(id));
    }
}

void serve_run(struct request *request)
{
    run_for(request, NULL);
}

void serve_turn(struct request *request)
{
    const struct berth *berth = sandboxes_claim(request);
    if (berth)
        run_for(request, berth->sandbox);
}
