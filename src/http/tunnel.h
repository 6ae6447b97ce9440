/* A TCP connection, made directly or through a proxy of any kind that libcurl knows. */
#pragma once

#include "http/stream.h"

struct http_tunnel;
/* Comes once, from the loop. The tunnel must be freed either way, which may be done here. */
typedef void tunnel_callback(void *owner, int fd, const char *failure);

struct http_tunnel *http_tunnel_open(uv_loop_t *loop, const char *host, uint16_t port,
                                     const struct http_route *route, tunnel_callback *opened,
                                     void *owner, struct error *err);
/* Takes NULL. Stop watching its socket first. */
void http_tunnel_free(struct http_tunnel *tunnel);

/* The rest is for a tunnel that has opened. Its `fd` is only for waiting on and shutting down,
 * since there may be TLS to the proxy. For the same reason, read until EAGAIN before waiting, and
 * repeat a write that got EAGAIN with the very same bytes. Failure is -1 with errno set. */
ssize_t http_tunnel_read(struct http_tunnel *tunnel, char *room, size_t size);
ssize_t http_tunnel_write(struct http_tunnel *tunnel, struct span bytes);
