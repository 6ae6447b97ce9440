/* The listening socket, and draining connections before they close whose request was refused
 * unread. */
#pragma once

#include "http/server.h"

struct listener;

/* Hands each connection to `http`, which is borrowed. */
struct listener *listener_new(uv_loop_t *loop, const char *host, const char *port,
                              struct http_server *http, struct error *err);
/* With the port that it really has. */
const char *listener_url(const struct listener *listener);
/* For a socket that its owner is about to close. Discards what more comes for a while, since
 * unread bytes would reset the connection before its client had read the answer. */
void listener_linger(struct listener *listener, int socket);
void listener_free(struct listener *listener);
