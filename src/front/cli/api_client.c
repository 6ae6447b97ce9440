#include "front/cli/api_client.h"

#include "base/units.h"
#include "front/http/settings.h"
#include "http/stream.h"
#include "sandbox/engine.h"

#include <stdlib.h>
#include <string.h>

#define LINE_BYTES_MAX (64 * MIB)

struct visit {
    struct http_stream *stream;
    long status;
    struct buffer unread;
    line_callback *take;
    void *owner;
    struct error *err;
    bool has_failed;
};

static void give_up(struct visit *visit, const char *why)
{
    if (!visit->has_failed)
        error_set(visit->err, ERROR_SANDBOX, 0, "%s", why);
    visit->has_failed = true;
}

static void on_head(void *owner, const struct http_response *response)
{
    ((struct visit *)owner)->status = response->status;
}

static void on_data(void *owner, struct span bytes)
{
    struct visit *visit = owner;
    struct error unused;
    buffer_add(&visit->unread, bytes);
    struct span rest = buffer_span(&visit->unread), text;
    while (!visit->has_failed && span_split(&rest, '\n', &text)) {
        scoped_json line = value_parse(text, &unused);
        if (line && visit->status == 200)
            visit->take(visit->owner, line);
        else if (value_member(line, "error"))
            give_up(visit, value_text(json_object_get(line, "error")));
        else
            give_up(visit, "the answer is not Cloche's");
    }
    buffer_consume(&visit->unread, visit->unread.length - rest.length);
    if (visit->unread.length > LINE_BYTES_MAX) {
        scoped_string why = string_format("the answer is over the limit of %s",
                                          units_format_bytes(LINE_BYTES_MAX).text);
        give_up(visit, why);
    }
    if (visit->has_failed)
        http_stream_close(visit->stream);
}

static void on_done(void *owner, const char *failure)
{
    struct visit *visit = owner;
    if (failure || visit->status != 200 || visit->unread.length)
        give_up(visit, failure ? failure : "the answer is not Cloche's");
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

int remote_get(const struct arguments *arguments, const char *path, line_callback *take,
               void *owner, struct error *err)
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
    struct visit visit = {.take = take, .owner = owner, .err = err};
    visit.stream = http_stream_open(&engine.loop, &request, &client, &visit, err);
    engine_run(&engine);
    buffer_free(&visit.unread);
    return visit.stream && !visit.has_failed ? 0 : fail_within(err, "%s", server);
}
