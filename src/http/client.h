/* A POST whose response is wanted whole. For other methods, and for bodies that stream, see
 * http/stream.h. */
#pragma once

#include "http/stream.h"

struct http_request {
    const char *url;
    const struct strings *headers; /* "Name: value" */
    struct span body;
    size_t response_max;
};

/* How the failure of a response over `response_max` starts. */
#define HTTP_OVER_LIMIT "the response is over the limit"

struct http_post;
/* With a response or a failure, never before http_post returns. The post is then gone. */
typedef void http_callback(void *owner, const struct http_response *response, const char *failure);

/* Verifies TLS, and follows no redirect. */
struct http_post *http_post(uv_loop_t *loop, const struct http_request *request,
                            http_callback *done, void *owner, struct error *err);
void http_abandon(struct http_post *post);
