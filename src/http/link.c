#include "http/link.h"

#include "loop/timer.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define CONNECT_MS 30000L

struct socket_watch {
    uv_poll_t poll;
    struct socket_watch *next;
    struct http_link *link;
    curl_socket_t fd;
};

static int load_curl(struct curl *curl, struct error *err)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_NODELETE);
    if (!library)
        library = dlopen("libcurl-gnutls.so.4", RTLD_NOW | RTLD_NODELETE);
    bool loaded = library != NULL;
#define LOAD(name) loaded = loaded && (curl->name = dlsym(library, "curl_" #name));
    CURL_FUNCTIONS(LOAD)
    return loaded ? 0 : fail(err, 0, "HTTP needs libcurl, which is not installed (libcurl4)");
}

static void free_socket(uv_handle_t *handle)
{
    free(handle->data);
}

static void drop_socket(struct socket_watch **place)
{
    struct socket_watch *watch = *place;
    *place = watch->next;
    uv_close((uv_handle_t *)&watch->poll, free_socket);
}

static void drive(struct http_link *link, curl_socket_t fd, int events)
{
    int unused;
    link->curl.multi_socket_action(link->multi, fd, events, &unused);
    const CURLMsg *message = link->curl.multi_info_read(link->multi, &unused);
    link->is_done |= message != NULL;
    if (message && message->data.result != CURLE_OK)
        link->failure =
            link->detail[0] ? link->detail : link->curl.easy_strerror(message->data.result);
    if (link->moved)
        link->moved(link->owner);
}

static void on_ready(uv_poll_t *handle, int status, int events)
{
    struct socket_watch *watch = handle->data;
    /* On an error libuv names no event, though there may be data left to read. */
    if (status < 0) {
        events = UV_READABLE | UV_WRITABLE;
        uv_poll_start(handle, events, on_ready);
    }
    drive(watch->link, watch->fd,
          (events & UV_READABLE ? CURL_CSELECT_IN : 0) |
              (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static int on_socket(CURL *easy, curl_socket_t fd, int wanted, void *owner, void *unused)
{
    struct http_link *link = owner;
    struct socket_watch **place = &link->sockets;
    while (*place && (*place)->fd != fd)
        place = &(*place)->next;
    if (wanted == CURL_POLL_REMOVE) {
        if (*place)
            drop_socket(place);
        return 0;
    }
    if (!*place) {
        struct socket_watch *watch = memory_new(sizeof *watch);
        *watch = (struct socket_watch){.link = link, .fd = fd};
        if (uv_poll_init_socket(link->loop, &watch->poll, fd) < 0) {
            free(watch);
            return -1;
        }
        *place = watch->poll.data = watch;
    }
    int events =
        (wanted & CURL_POLL_IN ? UV_READABLE : 0) | (wanted & CURL_POLL_OUT ? UV_WRITABLE : 0);
    return uv_poll_start(&(*place)->poll, events, on_ready) < 0 ? -1 : 0;
}

static void on_timeout(void *owner)
{
    drive(owner, CURL_SOCKET_TIMEOUT, 0);
}

static int on_timer_change(CURLM *multi, long delay_ms, void *owner)
{
    struct http_link *link = owner;
    if (delay_ms < 0)
        timer_stop(link->timer);
    else
        timer_set(link->timer, (uint64_t)delay_ms, on_timeout);
    return 0;
}

static curl_socket_t open_socket(void *unused, curlsocktype purpose, struct curl_sockaddr *address)
{
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

struct http_link *http_link_new(uv_loop_t *loop, struct error *err)
{
    struct curl curl;
    if (load_curl(&curl, err) < 0)
        return NULL;
    struct http_link *link = memory_new(sizeof *link);
    *link = (struct http_link){
        .curl = curl, .loop = loop, .multi = curl.multi_init(), .timer = timer_new(loop, link)};
    curl.multi_setopt(link->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl.multi_setopt(link->multi, CURLMOPT_SOCKETDATA, link);
    curl.multi_setopt(link->multi, CURLMOPT_TIMERFUNCTION, on_timer_change);
    curl.multi_setopt(link->multi, CURLMOPT_TIMERDATA, link);
    return link;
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

static void follow_route(struct http_link *link, const struct http_route *route)
{
    const struct curl *curl = &link->curl;
    const char *ca_file = route->ca_file ? route->ca_file : getenv("SSL_CERT_FILE");
    if (ca_file) {
        curl->easy_setopt(link->easy, CURLOPT_CAINFO, ca_file);
        curl->easy_setopt(link->easy, CURLOPT_PROXY_CAINFO, ca_file);
    }
    /* With no folder of certificates beside it, libcurl parses the file only once for a link. */
    if (route->ca_file)
        curl->easy_setopt(link->easy, CURLOPT_CAPATH, NULL);
    if (route->proxy) {
        scoped_string proxy = proxy_that_resolves(route->proxy);
        curl->easy_setopt(link->easy, CURLOPT_PROXY, proxy);
        curl->easy_setopt(link->easy, CURLOPT_NOPROXY, "");
    }
    if (route->addresses) {
        link->addresses = curl->slist_append(NULL, route->addresses);
        curl->easy_setopt(link->easy, CURLOPT_RESOLVE, link->addresses);
        curl->easy_setopt(link->easy, CURLOPT_RESOLVER_START_FUNCTION, forbid_lookup);
    }
}

int link_begin(struct http_link *link, const char *url, const struct http_route *route,
               link_callback *moved, void *owner, struct error *err)
{
    const struct curl *curl = &link->curl;
    link->easy = curl->easy_init();
    link->moved = moved;
    link->owner = owner;
    curl->easy_setopt(link->easy, CURLOPT_URL, url);
    curl->easy_setopt(link->easy, CURLOPT_NOSIGNAL, 1L);
    curl->easy_setopt(link->easy, CURLOPT_USERAGENT, "cloche/" CLOCHE_VERSION);
    curl->easy_setopt(link->easy, CURLOPT_ERRORBUFFER, link->detail);
    curl->easy_setopt(link->easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl->easy_setopt(link->easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_MS);
    curl->easy_setopt(link->easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl->easy_setopt(link->easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Else abandoning a request would hold the event loop until its name lookup had ended. */
    curl->easy_setopt(link->easy, CURLOPT_QUICK_EXIT, 1L);
#endif
    follow_route(link, route);
    if (curl->multi_add_handle(link->multi, link->easy) == CURLM_OK)
        return 0;
    link_end(link);
    return fail(err, 0, "libcurl cannot start a request");
}

void link_let_go(struct http_link *link)
{
    link->moved = NULL;
    link->curl.multi_setopt(link->multi, CURLMOPT_SOCKETFUNCTION, NULL);
    while (link->sockets)
        drop_socket(&link->sockets);
}

void link_end(struct http_link *link)
{
    /* First, since libuv must not be left watching a socket that libcurl closes. */
    while (link->sockets)
        drop_socket(&link->sockets);
    link->curl.multi_remove_handle(link->multi, link->easy);
    link->curl.easy_cleanup(link->easy);
    link->curl.slist_free_all(link->addresses);
    link->easy = NULL;
    link->addresses = NULL;
    link->moved = NULL;
    link->is_done = false;
    link->failure = NULL;
}

void http_link_free(struct http_link *link)
{
    if (!link)
        return;
    link_let_go(link);
    link_end(link);
    link->curl.multi_cleanup(link->multi);
    timer_free(link->timer);
    free(link);
}
