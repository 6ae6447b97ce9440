#include "http/tunnel.h"

#include "http/curl_loop.h"

#include <errno.h>
#include <stdlib.h>

#define READ_MAX 65536L

struct http_tunnel {
    struct curl_loop *curl_loop;
    struct transfer transfer;
    tunnel_callback *opened;
    void *owner;
};

static void on_moved(void *owner)
{
    struct http_tunnel *tunnel = owner;
    struct transfer *transfer = &tunnel->transfer;
    if (!transfer->is_done)
        return;
    transfer_stop_watching(transfer);
    curl_socket_t fd = -1;
    transfer->curl->easy_getinfo(transfer->easy, CURLINFO_ACTIVESOCKET, &fd);
    tunnel->opened(tunnel->owner, fd, transfer->failure);
}

struct http_tunnel *http_tunnel_open(uv_loop_t *loop, const char *host, uint16_t port,
                                     const struct http_route *route, tunnel_callback *opened,
                                     void *owner, struct error *err)
{
    scoped_string url = string_format("http://%s:%u", host, port);
    struct http_tunnel *tunnel = memory_new(sizeof *tunnel);
    struct curl_loop *curl_loop = curl_loop_new(loop, err);
    *tunnel = (struct http_tunnel){.curl_loop = curl_loop, .opened = opened, .owner = owner};
    struct transfer *transfer = &tunnel->transfer;
    if (!curl_loop || transfer_begin(transfer, curl_loop, url, route, on_moved, tunnel, err) < 0) {
        http_tunnel_free(tunnel);
        return NULL;
    }
    transfer_set(transfer, CURLOPT_CONNECT_ONLY, 1L);
    transfer_set(transfer, CURLOPT_HTTPPROXYTUNNEL, 1L);
    transfer_set(transfer, CURLOPT_BUFFERSIZE, READ_MAX);
    return tunnel;
}

void http_tunnel_free(struct http_tunnel *tunnel)
{
    if (!tunnel)
        return;
    transfer_end(&tunnel->transfer);
    curl_loop_free(tunnel->curl_loop);
    free(tunnel);
}

static ssize_t as_system_call(CURLcode code, size_t length)
{
    errno = code == CURLE_AGAIN ? EAGAIN : ECONNRESET;
    return code == CURLE_OK ? (ssize_t)length : -1;
}

ssize_t http_tunnel_read(struct http_tunnel *tunnel, char *room, size_t size)
{
    size_t got = 0;
    CURLcode code = tunnel->transfer.curl->easy_recv(tunnel->transfer.easy, room, size, &got);
    return as_system_call(code, got);
}

ssize_t http_tunnel_write(struct http_tunnel *tunnel, struct span bytes)
{
    size_t sent = 0;
    CURLcode code =
        tunnel->transfer.curl->easy_send(tunnel->transfer.easy, bytes.data, bytes.length, &sent);
    return as_system_call(code, sent);
}
