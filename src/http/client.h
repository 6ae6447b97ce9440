/* HTTP requests on the event loop, by the system's libcurl. Loading that takes longer than starting
 * a sandbox does, so it is loaded only when a request is made. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <uv.h>

struct http_request {
    const char *url;
    const struct strings *headers; /* "Name: value" */
    struct span body;
    size_t response_max;
};

struct http_response {
    long status;
    struct buffer headers, body;
};

struct http_post;
/* With a response or a failure, never before http_post returns. The post is then gone. */
typedef void http_callback(void *owner, const struct http_response *response, const char *failure);

/* Verifies TLS, and follows no redirect. */
struct http_post *http_post(uv_loop_t *loop, const struct http_request *request,
                            http_callback *done, void *owner, struct error *err);
void http_abandon(struct http_post *post);
/* For free(), or NULL. */
char *http_header(const struct http_response *response, const char *name);
