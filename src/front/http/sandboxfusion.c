/* POST /run_code, as the clients of SandboxFusion know it. */
#include "front/http/narrow.h"
#include "front/http/order.h"
#include "front/http/routes.h"
#include "sandbox/transfer.h"
#include "json/read.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_TIMEOUT_SECONDS 10
#define FETCHES_MAX 1000

struct fusion {
    struct request *request;
    struct run *run;           /* until it has finished */
    struct sandbox *sandbox;   /* only if files are wanted, for which it must outlast the run */
    struct transfer *transfer; /* of wanted.items[fetched] */
    struct strings wanted;
    size_t fetched, fetched_bytes;
    struct buffer content;
    json_t *answer;
    bool is_abandoned;
};

static void fusion_free(struct fusion *fusion)
{
    if (fusion->sandbox)
        sandbox_close(fusion->sandbox, NULL, NULL);
    strings_free(&fusion->wanted);
    json_decref(fusion->answer);
    free(fusion);
}

static void cancel(void *work)
{
    struct fusion *fusion = work;
    fusion->is_abandoned = true;
    if (fusion->run)
        run_cancel(fusion->run, SIGINT);
    else
        transfer_cancel(fusion->transfer);
}

/* Fetching */

static void fetch_next(struct fusion *fusion);

static bool has_fetched_too_much(const struct fusion *fusion)
{
    return fusion->fetched_bytes > fusion->request->server->settings->max_body_bytes;
}

static void on_data(void *owner, struct span bytes)
{
    struct fusion *fusion = owner;
    struct error unused;
    buffer_add(&fusion->content, bytes);
    fusion->fetched_bytes += bytes.length;
    if (has_fetched_too_much(fusion))
        transfer_cancel(fusion->transfer);
    else
        transfer_consumed(fusion->transfer, bytes.length, &unused);
}

/* A file that cannot be read is left out. */
static void on_fetched(void *owner, const struct error *failure, int errnum)
{
    struct fusion *fusion = owner;
    scoped_json name = value_from_name(span_of(fusion->wanted.items[fusion->fetched++]));
    if (!failure)
        json_object_set_new(json_object_get(fusion->answer, "files"), json_string_value(name),
                            value_from_bytes(buffer_span(&fusion->content)));
    buffer_free(&fusion->content);
    fetch_next(fusion);
}

static void fetch_next(struct fusion *fusion)
{
    static const struct transfer_client client = {.data = on_data, .finished = on_fetched};
    bool goes_on = !fusion->is_abandoned && !has_fetched_too_much(fusion);
    for (struct error unused; goes_on && fusion->fetched < fusion->wanted.count;
         fusion->fetched++) {
        fusion->transfer =
            transfer_start(fusion->sandbox, CHANNEL_DOWNLOAD, fusion->wanted.items[fusion->fetched],
                           &client, fusion, &unused);
        if (fusion->transfer)
            return;
    }
    if (has_fetched_too_much(fusion))
        json_object_update_new(fusion->answer,
                               json_pack("{ss ss}", "status", "Failed", "message",
                                         "fetch_files: they are over the server's --max-body"));
    request_answer(fusion->request, 200, json_incref(fusion->answer));
    request_release(fusion->request);
    fusion_free(fusion);
}

/* Running */

static json_t *describe_run(const struct result *result)
{
    const json_t *wall_ms = json_object_get(json_object_get(result->fields, "usage"), "wall_ms");
    bool is_late = strcmp(result->status, "timeout") == 0;
    // clang-format off
    return json_pack("{ss sf so? so so}",
        "status", is_late ? "TimeLimitExceeded" : "Finished",
        "execution_time", value_number(wall_ms) / 1000,
        "return_code", is_late ? NULL : json_integer(result->exit_code),
        "stdout", value_from_text(result->output[0]),
        "stderr", value_from_text(result->output[1]));
    // clang-format on
}

static json_t *describe(const struct result *result, const struct error *failure)
{
    const json_t *notes = result ? json_object_get(result->fields, "notes") : NULL;
    scoped_buffer message = {0};
    buffer_add_text(&message, result ? "" : failure->message);
    for (size_t i = 0; i < json_array_size(notes); i++) {
        buffer_add_text(&message, i ? " " : "");
        value_add_text(json_array_get(notes, i), &message);
    }
    /* A run that the server cancelled is no verdict on its program. */
    const char *status = !result || strcmp(result->status, "cancelled") == 0 ? "SandboxError"
                         : strcmp(result->status, "ok") == 0                 ? "Success"
                                                                             : "Failed";
    return json_pack("{ss so sn so? sn s{}}", "status", status, "message",
                     value_from_text(buffer_span(&message)), "compile_result", "run_result",
                     result ? describe_run(result) : NULL, "executor_pod_name", "files");
}

static void on_finished(void *owner, const struct result *result, const struct error *failure)
{
    struct fusion *fusion = owner;
    board_leave(fusion->request->server, fusion->run, result, failure);
    fusion->run = NULL;
    fusion->answer = describe(result, failure);
    if (!result)
        strings_free(&fusion->wanted);
    fetch_next(fusion);
}

/* These clients send limits that were not chosen for this server, so the lower one holds. */
static int read_limits(const json_t *body, struct options *options, struct error *err)
{
    const json_t *given_seconds = value_member(body, "run_timeout");
    const json_t *given_mib = value_member(body, "memory_limit_MB");
    double seconds = DEFAULT_TIMEOUT_SECONDS, mib = -1;
    if (given_seconds && read_number(given_seconds, 0.001, 1e9, &seconds, err) < 0)
        return fail_within(err, "run_timeout");
    if (given_mib && read_number(given_mib, -1, 1e9, &mib, err) < 0)
        return fail_within(err, "memory_limit_MB");
    scoped_json asked = json_object();
    if (seconds * 1000 < (double)options->timeout_ms)
        json_object_set_new(asked, "timeout", json_real(seconds));
    if (mib > 0 && mib * MIB < (double)options->spec.memory_bytes)
        json_object_set_new(asked, "memory_limit", json_integer(llround(mib * MIB)));
    return narrow_options(options, asked, err);
}

static int read_body(struct fusion *fusion, struct run_spec *spec, struct options *options,
                     struct error *err)
{
    static const char *const keys[] = {"code",        "language",        "stdin",
                                       "files",       "fetch_files",     "compile_timeout",
                                       "run_timeout", "memory_limit_MB", NULL};
    scoped_json body = request_json(fusion->request, err);
    const json_t *wanted = value_member(body, "fetch_files");
    if (!body || value_check_keys(body, keys, err) < 0 || order_read_program(body, spec, err) < 0 ||
        order_read_files(body, value_add_bytes, "base64", spec, err) < 0)
        return -1;
    if (json_array_size(wanted) > FETCHES_MAX)
        return fail_config(err, 0, "fetch_files: there can be at most %d", FETCHES_MAX);
    if (wanted && read_strings(wanted, &fusion->wanted, err) < 0)
        return fail_within(err, "fetch_files");
    return read_limits(body, options, err);
}

static struct run *start(struct fusion *fusion, struct error *err)
{
    static const struct run_client client = {.finished = on_finished};
    struct server *server = fusion->request->server;
    scoped(run_spec_free) struct run_spec spec;
    scoped(options_free) struct options options;
    run_spec_init(&spec);
    options_init(&options);
    if (settings_apply_options(server->settings, &options, err) < 0 ||
        read_body(fusion, &spec, &options, err) < 0 || order_add_gate(server, &spec, err) < 0)
        return NULL;
    if (!fusion->wanted.count)
        return run_once(&server->engine, &options, &spec, &client, fusion, err);
    fusion->sandbox = sandbox_new(&server->engine, &options, true);
    return run_in(fusion->sandbox, NULL, &spec, &client, fusion, err);
}

void serve_run_code(struct request *request)
{
    static const struct work_ops ops = {.cancel = cancel};
    struct fusion *fusion = memory_new(sizeof *fusion);
    struct error err;
    fusion->request = request;
    fusion->run = start(fusion, &err);
    if (!fusion->run) {
        request_fail(request, &err);
        fusion_free(fusion);
        return;
    }
    request_hold(request, &ops, fusion);
    board_enter(request->server, fusion->run, "run_code");
}
