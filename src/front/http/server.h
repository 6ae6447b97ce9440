/* The server of `cloche serve`. */
#pragma once

#include "front/http/body_parser.h"
#include "front/http/listener.h"
#include "front/http/mcp_sessions.h"
#include "front/http/pacer.h"
#include "front/http/settings.h"

struct server {
    const struct settings *settings;
    struct service service;
    struct owner *api_owner, *sandboxfusion_owner; /* all who have the token are one */
    struct listener *listener;
    LIST_HEAD(, request) requests;
    size_t body_bytes; /* that all requests hold */
    struct body_parser parser;
    struct pacer pacer;
    struct http_sessions mcp;
    enum {
        SERVER_SERVING,
        SERVER_DRAINING,   /* it takes no new work */
        SERVER_CANCELLING, /* nor waits for the old */
    } phase;
    /* Private. */
    struct http_server *http;
    struct signals *signals;
    struct timer *ticker;
    uint64_t deadline_ms;
};

/* Serves until a signal has come and the work has drained. */
int server_run(const struct settings *settings, struct error *err);
