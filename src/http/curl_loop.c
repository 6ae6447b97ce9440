#include "http/curl_loop.h"

#include "base/map.h"
#include "loop/timer.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CONNECT_MS 30000L

struct curl_loop {
    struct curl curl;
    uv_loop_t *loop;
    CURLM *multi;
    struct timer *timer;
    struct map sockets; /* a socket_watch for each descriptor */
    LIST_HEAD(, transfer) transfers;
    struct transfer *next_to_notify;
    bool is_notifying, free_is_pending;
};

struct socket_watch {
    uv_poll_t poll;
    struct curl_loop *curl_loop;
    curl_socket_t fd;
};

static int load_curl(struct curl *curl, struct error *err)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_NODELETE);
    if (!library && strstr(dlerror(), strerror(EMFILE)))
        return fail(err, EMFILE, "cannot load libcurl");
    if (!library)
        library = dlopen("libcurl-gnutls.so.4", RTLD_NOW | RTLD_NODELETE);
    bool loaded = library != NULL;
#define LOAD(name) loaded = loaded && (curl->name = dlsym(library, "curl_" #name));
    CURL_FUNCTIONS(LOAD)
    if (!loaded)
        return fail(err, 0, "HTTP needs libcurl, which is not installed (libcurl4)");
    /* It must come before any other call, and does its work only the first time. */
    CURLcode code = curl->global_init(CURL_GLOBAL_ALL);
    return code ? fail(err, 0, "libcurl cannot start: %s", curl->easy_strerror(code)) : 0;
}

static void free_socket(uv_handle_t *handle)
{
    free(handle->data);
}

static void drop_socket(struct socket_watch *watch)
{
    if (!watch)
        return;
    map_remove(&watch->curl_loop->sockets, map_key(watch->fd), watch);
    uv_close((uv_handle_t *)&watch->poll, free_socket);
}

static void stop_watching(struct curl_loop *client)
{
    client->curl.multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, NULL);
    while (client->sockets.count)
        drop_socket(map_any(&client->sockets));
}

static bool failed_to_connect(const struct transfer *transfer, CURLcode result)
{
    static const CURLcode causes[] = {
        CURLE_COULDNT_RESOLVE_PROXY, CURLE_COULDNT_RESOLVE_HOST,     CURLE_COULDNT_CONNECT,
        CURLE_SSL_CONNECT_ERROR,     CURLE_PEER_FAILED_VERIFICATION, CURLE_SSL_CACERT_BADFILE,
        CURLE_OPERATION_TIMEDOUT,
    };
    /* After a kept connection has broken, these may be about a second try. */
    long sent = -1;
    transfer->curl->easy_getinfo(transfer->easy, CURLINFO_REQUEST_SIZE, &sent);
    for (size_t i = 0; i < COUNT(causes); i++) {
        if (result == causes[i])
            return sent == 0;
    }
    return false;
}

static void collect_results(struct curl_loop *client)
{
    int unused;
    for (const CURLMsg *message;
         (message = client->curl.multi_info_read(client->multi, &unused));) {
        void *owner = NULL;
        client->curl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        struct transfer *transfer = owner;
        transfer->is_done = true;
        transfer->was_unsent = failed_to_connect(transfer, message->data.result);
        /* libcurl would blame the server. */
        if (message->data.result == CURLE_COULDNT_CONNECT && transfer->socket_errnum)
            snprintf(transfer->detail, sizeof transfer->detail, "cannot make a socket: %s",
                     strerror(transfer->socket_errnum));
        if (message->data.result != CURLE_OK)
            transfer->failure = transfer->detail[0]
                                    ? transfer->detail
                                    : client->curl.easy_strerror(message->data.result);
    }
}

static void drive(struct curl_loop *client, curl_socket_t fd, int events)
{
    int unused;
    client->curl.multi_socket_action(client->multi, fd, events, &unused);
    collect_results(client);
    client->is_notifying = true;
    for (struct transfer *each = LIST_FIRST(&client->transfers); each;
         each = client->next_to_notify) {
        client->next_to_notify = LIST_NEXT(each, link);
        if (each->moved)
            each->moved(each->owner);
    }
    client->is_notifying = false;
    if (client->free_is_pending)
        curl_loop_free(client);
}

static void on_ready(uv_poll_t *handle, int status, int events)
{
    struct socket_watch *watch = handle->data;
    /* On an error libuv names no event, though there may be data left to read. */
    if (status < 0) {
        events = UV_READABLE | UV_WRITABLE;
        uv_poll_start(handle, events, on_ready);
    }
    drive(watch->curl_loop, watch->fd,
          (events & UV_READABLE ? CURL_CSELECT_IN : 0) |
              (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static int on_socket(CURL *easy, curl_socket_t fd, int wanted, void *owner, void *unused)
{
    struct curl_loop *client = owner;
    struct socket_watch *watch = map_get(&client->sockets, map_key(fd));
    if (wanted == CURL_POLL_REMOVE) {
        drop_socket(watch);
        return 0;
    }
    if (!watch) {
        watch = memory_new(sizeof *watch);
        *watch = (struct socket_watch){.curl_loop = client, .fd = fd};
        if (uv_poll_init_socket(client->loop, &watch->poll, fd) < 0) {
            free(watch);
            return -1;
        }
        watch->poll.data = watch;
        map_set(&client->sockets, map_key(fd), watch);
    }
    int events =
        (wanted & CURL_POLL_IN ? UV_READABLE : 0) | (wanted & CURL_POLL_OUT ? UV_WRITABLE : 0);
    return uv_poll_start(&watch->poll, events, on_ready) < 0 ? -1 : 0;
}

static void on_timeout(void *owner)
{
    drive(owner, CURL_SOCKET_TIMEOUT, 0);
}

static int on_timer_change(CURLM *multi, long delay_ms, void *owner)
{
    struct curl_loop *client = owner;
    if (delay_ms < 0)
        timer_stop(client->timer);
    else
        timer_set(client->timer, (uint64_t)delay_ms, on_timeout);
    return 0;
}

static curl_socket_t open_socket(void *owner, curlsocktype purpose, struct curl_sockaddr *address)
{
    struct transfer *transfer = owner;
    int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    if (fd < 0 && error_kind_of(errno) == ERROR_SANDBOX)
        transfer->socket_errnum = errno;
    return fd;
}

/* libuv must never be left watching a socket that is closed. */
static int close_socket(void *owner, curl_socket_t fd)
{
    drop_socket(map_get(&((struct curl_loop *)owner)->sockets, map_key(fd)));
    return close(fd);
}

struct curl_loop *curl_loop_new(uv_loop_t *loop, struct error *err)
{
    struct curl curl;
    if (load_curl(&curl, err) < 0)
        return NULL;
    struct curl_loop *client = memory_new(sizeof *client);
    *client = (struct curl_loop){
        .curl = curl, .loop = loop, .multi = curl.multi_init(), .timer = timer_new(loop, client)};
    curl.multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl.multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
    curl.multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, on_timer_change);
    curl.multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
    return client;
}

static int forbid_lookup(void *resolver, void *reserved, void *unused)
{
    return 1;
}

/* With socks4:// and socks5://, libcurl would look the name up itself, and nobody would check the
 * answer. For free(). */
static char *proxy_that_resolves(const char *url)
{
    size_t length = strlen("socksN");
    if (strncasecmp(url, "socks4://", length + 3) == 0)
        return string_format("socks4a%s", url + length);
    if (strncasecmp(url, "socks5://", length + 3) == 0)
        return string_format("socks5h%s", url + length);
    return string_copy(url);
}

/* Returns false if libcurl refuses an option that says where a request may go. */
static bool follow_route(struct transfer *transfer, const struct http_route *route)
{
    const char *ca_file = route->ca_file ? route->ca_file : getenv("SSL_CERT_FILE");
    if (ca_file) {
        transfer_set(transfer, CURLOPT_CAINFO, ca_file);
        transfer_set(transfer, CURLOPT_PROXY_CAINFO, ca_file);
    }
    /* With no folder of certificates beside it, libcurl parses the file only once for a
     * curl_loop. */
    if (route->ca_file)
        transfer_set(transfer, CURLOPT_CAPATH, NULL);
    if (route->proxy) {
        scoped_string proxy = proxy_that_resolves(route->proxy);
        /* A build that has no proxies refuses "" too, and does as it says. */
        if (transfer_set(transfer, CURLOPT_PROXY, proxy) && proxy[0])
            return false;
        transfer_set(transfer, CURLOPT_NOPROXY, "");
    }
    if (route->addresses) {
        transfer->addresses = transfer->curl->slist_append(NULL, route->addresses);
        if (transfer_set(transfer, CURLOPT_RESOLVE, transfer->addresses) ||
            transfer_set(transfer, CURLOPT_RESOLVER_START_FUNCTION, forbid_lookup))
            return false;
    }
    return !transfer_set(transfer, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
}

int transfer_begin(struct transfer *transfer, struct curl_loop *client, const char *url,
                   const struct http_route *route, transfer_callback *moved, void *owner,
                   struct error *err)
{
    const struct curl *curl = &client->curl;
    *transfer = (struct transfer){.curl = curl,
                                  .easy = curl->easy_init(),
                                  .curl_loop = client,
                                  .moved = moved,
                                  .owner = owner};
    if (!transfer->easy)
        return fail(err, 0, "libcurl cannot start a request");
    LIST_INSERT_HEAD(&client->transfers, transfer, link);
    transfer_set(transfer, CURLOPT_PRIVATE, transfer);
    transfer_set(transfer, CURLOPT_URL, url);
    transfer_set(transfer, CURLOPT_NOSIGNAL, 1L);
    transfer_set(transfer, CURLOPT_USERAGENT, "cloche/" CLOCHE_VERSION);
    transfer_set(transfer, CURLOPT_ERRORBUFFER, transfer->detail);
    transfer_set(transfer, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    transfer_set(transfer, CURLOPT_OPENSOCKETDATA, transfer);
    transfer_set(transfer, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    transfer_set(transfer, CURLOPT_CLOSESOCKETDATA, client);
    transfer_set(transfer, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_MS);
    transfer_set(transfer, CURLOPT_TCP_KEEPALIVE, 1L);
    transfer_set(transfer, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Else abandoning a request would hold the event loop until its name lookup had ended. */
    transfer_set(transfer, CURLOPT_QUICK_EXIT, 1L);
#endif
    bool is_routed = follow_route(transfer, route);
    if (is_routed && curl->multi_add_handle(client->multi, transfer->easy) == CURLM_OK)
        return 0;
    transfer_end(transfer);
    if (!is_routed)
        return fail(err, 0, "libcurl refuses an option; Cloche needs 7.59 or later, with proxies");
    return fail(err, 0, "libcurl cannot start a request");
}

void transfer_stop_watching(struct transfer *transfer)
{
    transfer->moved = NULL;
    stop_watching(transfer->curl_loop);
}

void transfer_end(struct transfer *transfer)
{
    struct curl_loop *client = transfer->curl_loop;
    if (!transfer->easy)
        return;
    if (client->next_to_notify == transfer)
        client->next_to_notify = LIST_NEXT(transfer, link);
    LIST_REMOVE(transfer, link);
    client->curl.multi_remove_handle(client->multi, transfer->easy);
    client->curl.easy_cleanup(transfer->easy);
    client->curl.slist_free_all(transfer->addresses);
    transfer->easy = NULL;
}

void curl_loop_free(struct curl_loop *client)
{
    if (!client)
        return;
    client->free_is_pending = true;
    if (client->is_notifying)
        return;
    stop_watching(client);
    client->curl.multi_cleanup(client->multi);
    timer_free(client->timer);
    free(client);
}
