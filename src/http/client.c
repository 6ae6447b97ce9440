#include "http/client.h"

#include "base/units.h"

#include <stdlib.h>

struct http_post {
    struct http_stream *stream;
    struct http_response response;
    size_t response_max;
    http_callback *done;
    void *owner;
};

void http_abandon(struct http_post *post)
{
    if (post->stream)
        http_stream_close(post->stream);
    buffer_free(&post->response.headers);
    buffer_free(&post->response.body);
    free(post);
}

static void on_done(void *owner, const char *failure)
{
    struct http_post *post = owner;
    post->done(post->owner, failure ? NULL : &post->response, failure);
    http_abandon(post);
}

static void on_head(void *owner, const struct http_response *response)
{
    struct http_post *post = owner;
    post->response.status = response->status;
    buffer_add(&post->response.headers, buffer_span(&response->headers));
}

static void on_data(void *owner, struct span bytes)
{
    struct http_post *post = owner;
    buffer_add(&post->response.body, bytes);
    if (post->response.body.length > post->response_max) {
        scoped_string failure =
            string_format(HTTP_OVER_LIMIT " of %s", units_format_bytes(post->response_max).text);
        on_done(post, failure);
    }
}

struct http_post *http_post(uv_loop_t *loop, const struct http_request *request,
                            http_callback *done, void *owner, struct error *err)
{
    static const struct http_stream_client client = {on_head, on_data, NULL, on_done};
    struct http_stream_request whole = {
        .method = "POST", .url = request->url, .headers = request->headers, .body = request->body};
    struct http_post *post = memory_new(sizeof *post);
    *post = (struct http_post){.response_max = request->response_max, .done = done, .owner = owner};
    post->stream = http_stream_open(loop, &whole, &client, post, err);
    if (post->stream)
        return post;
    free(post);
    return NULL;
}
