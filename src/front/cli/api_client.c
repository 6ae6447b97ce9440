#include "front/cli/api_client.h"

#include "base/units.h"
#include "front/http/settings.h"
#include "http/stream.h"
#include "sandbox/engine.h"

#include <stdlib.h>
#include <string.h>

#define LINE_BYTES_MAX (64 * MIB)

struct api_call {
    struct http_stream *stream;
    long status;
    struct buffer unread;
    line_callback *take;
    void *owner;
    struct error *err;
    bool has_failed;
};

static void give_up(struct api_call *call, const char *why)
{
    if (!call->has_failed)
        error_set(call->err, ERROR_SANDBOX, 0, "%s", why);
    call->has_failed = true;
}

static void on_head(void *owner, const struct http_response *response)
{
    ((struct api_call *)owner)->status = response->status;
}

static void on_data(void *owner, struct span bytes)
{
    struct api_call *call = owner;
    struct error unused;
    buffer_add(&call->unread, bytes);
    struct span rest = buffer_span(&call->unread), text;
    while (!call->has_failed && span_split(&rest, '\n', &text)) {
        scoped_json line = value_parse(text, &unused);
        if (line && call->status == 200)
            call->take(call->owner, line);
        else if (value_member(line, "error"))
            give_up(call, value_text(json_object_get(line, "error")));
        else
            give_up(call, "the answer is not Cloche's");
    }
    buffer_consume(&call->unread, call->unread.length - rest.length);
    if (call->unread.length > LINE_BYTES_MAX) {
        scoped_string why = string_format("the answer is over the limit of %s",
                                          units_format_bytes(LINE_BYTES_MAX).text);
        give_up(call, why);
    }
    if (call->has_failed)
        http_stream_close(call->stream);
}

static void on_done(void *owner, const char *failure)
{
    struct api_call *call = owner;
    if (failure || call->status != 200 || call->unread.length)
        give_up(call, failure ? failure : "the answer is not Cloche's");
}

static char *server_url(const struct arguments *arguments)
{
    char *url = own_flag_value(arguments, "url");
    const char *set = getenv(URL_VARIABLE);
    url = url ? url : string_copy(set ? set : "http://" DEFAULT_LISTEN);
    if (url[0] && url[strlen(url) - 1] == '/')
        url[strlen(url) - 1] = '\0';
    return url;
}

int api_get(const struct arguments *arguments, const char *path, line_callback *take, void *owner,
            struct error *err)
{
    static const struct http_stream_client client = {on_head, on_data, NULL, on_done};
    const char *token = getenv(getenv(TOKEN_VARIABLE) ? TOKEN_VARIABLE : REVIEWER_TOKEN_VARIABLE);
    scoped_string server = server_url(arguments);
    scoped_string url = string_format("%s%s", server, path);
    scoped_strings headers = {0};
    char *secret = strstr(server, "/t/");
    struct engine engine;
    if (token)
        strings_add(&headers, string_format("Authorization: Bearer %s", token));
    else if (!secret)
        return fail_config(err, 0, "set " TOKEN_VARIABLE " to the server's token");
    if (secret)
        *secret = '\0';
    if (engine_init(&engine, err) < 0)
        return -1;
    /* A proxy would see the token. */
    struct http_stream_request request = {"GET", url, &headers, .route.proxy = ""};
    struct api_call call = {.take = take, .owner = owner, .err = err};
    call.stream = http_stream_open(&engine.loop, &request, &client, &call, err);
    engine_run(&engine);
    buffer_free(&call.unread);
    return call.stream && !call.has_failed ? 0 : fail_within(err, "%s", server);
}
