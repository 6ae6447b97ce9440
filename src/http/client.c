#include "http/client.h"

#include "loop/timer.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define HEADERS_MAX (64 * KIB)

// clang-format off
#define CURL_FUNCTIONS(X) \
    X(easy_init) X(easy_setopt) X(easy_getinfo) X(easy_strerror) X(easy_cleanup) \
    X(multi_init) X(multi_setopt) X(multi_add_handle) X(multi_remove_handle) \
    X(multi_socket_action) X(multi_info_read) X(multi_cleanup) X(slist_append) X(slist_free_all)
// clang-format on

struct curl {
#define DECLARE(name) __typeof__(curl_##name) *name; // NOLINT(bugprone-macro-parentheses)
    CURL_FUNCTIONS(DECLARE)
};

struct http_post {
    struct curl curl;
    uv_loop_t *loop;
    CURLM *multi;
    CURL *easy;
    struct curl_slist *headers;
    struct timer *timer;
    struct socket_watch *sockets;
    struct http_response response;
    size_t response_max;
    char failure[CURL_ERROR_SIZE];
    http_callback *done;
    void *owner;
};

struct socket_watch {
    uv_poll_t poll;
    struct socket_watch *next;
    struct http_post *post;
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

static void drop_socket(struct socket_watch **link)
{
    struct socket_watch *watch = *link;
    *link = watch->next;
    uv_close((uv_handle_t *)&watch->poll, free_socket);
}

static void disconnect(struct http_post *post)
{
    while (post->sockets)
        drop_socket(&post->sockets);
    post->curl.multi_setopt(post->multi, CURLMOPT_SOCKETFUNCTION, NULL);
    post->curl.multi_remove_handle(post->multi, post->easy);
    post->curl.easy_cleanup(post->easy);
    post->curl.multi_cleanup(post->multi);
    post->curl.slist_free_all(post->headers);
    timer_free(post->timer);
}

void http_abandon(struct http_post *post)
{
    disconnect(post);
    buffer_free(&post->response.headers);
    buffer_free(&post->response.body);
    free(post);
}

static void drive(struct http_post *post, curl_socket_t fd, int events)
{
    int unused;
    post->curl.multi_socket_action(post->multi, fd, events, &unused);
    const CURLMsg *message = post->curl.multi_info_read(post->multi, &unused);
    if (!message)
        return;
    CURLcode code = message->data.result;
    post->curl.easy_getinfo(post->easy, CURLINFO_RESPONSE_CODE, &post->response.status);
    if (code == CURLE_OK)
        post->done(post->owner, &post->response, NULL);
    else if (code == CURLE_WRITE_ERROR)
        post->done(post->owner, NULL, "the response is too large");
    else
        post->done(post->owner, NULL,
                   post->failure[0] ? post->failure : post->curl.easy_strerror(code));
    http_abandon(post);
}

static void on_ready(uv_poll_t *handle, int status, int events)
{
    struct socket_watch *watch = handle->data;
    drive(watch->post, watch->fd,
          (status < 0 ? CURL_CSELECT_ERR : 0) | (events & UV_READABLE ? CURL_CSELECT_IN : 0) |
              (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static int on_socket(CURL *easy, curl_socket_t fd, int wanted, void *owner, void *unused)
{
    struct http_post *post = owner;
    struct socket_watch **link = &post->sockets;
    while (*link && (*link)->fd != fd)
        link = &(*link)->next;
    if (wanted == CURL_POLL_REMOVE) {
        if (*link)
            drop_socket(link);
        return 0;
    }
    if (!*link) {
        struct socket_watch *watch = memory_new(sizeof *watch);
        *watch = (struct socket_watch){.post = post, .fd = fd};
        if (uv_poll_init_socket(post->loop, &watch->poll, fd) < 0) {
            free(watch);
            return -1;
        }
        *link = watch->poll.data = watch;
    }
    int events =
        (wanted & CURL_POLL_IN ? UV_READABLE : 0) | (wanted & CURL_POLL_OUT ? UV_WRITABLE : 0);
    return uv_poll_start(&(*link)->poll, events, on_ready) < 0 ? -1 : 0;
}

static void on_timeout(void *owner)
{
    drive(owner, CURL_SOCKET_TIMEOUT, 0);
}

static int on_timer_change(CURLM *multi, long delay_ms, void *owner)
{
    struct http_post *post = owner;
    if (delay_ms < 0)
        timer_stop(post->timer);
    else
        timer_set(post->timer, (uint64_t)delay_ms, on_timeout);
    return 0;
}

static size_t on_header(char *bytes, size_t one, size_t length, void *owner)
{
    struct http_post *post = owner;
    buffer_add(&post->response.headers, (struct span){bytes, length});
    return post->response.headers.length <= HEADERS_MAX ? length : 0;
}

static size_t on_body(char *bytes, size_t one, size_t length, void *owner)
{
    struct http_post *post = owner;
    buffer_add(&post->response.body, (struct span){bytes, length});
    return post->response.body.length <= post->response_max ? length : 0;
}

static void configure(struct http_post *post, const struct http_request *request)
{
    const struct curl *curl = &post->curl;
    post->headers = curl->slist_append(NULL, "Expect:");
    for (size_t i = 0; i < request->headers->count; i++)
        post->headers = curl->slist_append(post->headers, request->headers->items[i]);
    curl->easy_setopt(post->easy, CURLOPT_URL, request->url);
    curl->easy_setopt(post->easy, CURLOPT_NOSIGNAL, 1L);
    curl->easy_setopt(post->easy, CURLOPT_USERAGENT, "cloche/" CLOCHE_VERSION);
    curl->easy_setopt(post->easy, CURLOPT_HTTPHEADER, post->headers);
    curl->easy_setopt(post->easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.length);
    curl->easy_setopt(post->easy, CURLOPT_COPYPOSTFIELDS, request->body.data);
    curl->easy_setopt(post->easy, CURLOPT_ERRORBUFFER, post->failure);
    curl->easy_setopt(post->easy, CURLOPT_HEADERFUNCTION, on_header);
    curl->easy_setopt(post->easy, CURLOPT_HEADERDATA, post);
    curl->easy_setopt(post->easy, CURLOPT_WRITEFUNCTION, on_body);
    curl->easy_setopt(post->easy, CURLOPT_WRITEDATA, post);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Else abandoning a request would hold the event loop until its name lookup had ended. */
    curl->easy_setopt(post->easy, CURLOPT_QUICK_EXIT, 1L);
#endif
    if (getenv("SSL_CERT_FILE"))
        curl->easy_setopt(post->easy, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
    curl->multi_setopt(post->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl->multi_setopt(post->multi, CURLMOPT_SOCKETDATA, post);
    curl->multi_setopt(post->multi, CURLMOPT_TIMERFUNCTION, on_timer_change);
    curl->multi_setopt(post->multi, CURLMOPT_TIMERDATA, post);
}

struct http_post *http_post(uv_loop_t *loop, const struct http_request *request,
                            http_callback *done, void *owner, struct error *err)
{
    struct curl curl;
    if (load_curl(&curl, err) < 0)
        return NULL;
    struct http_post *post = memory_new(sizeof *post);
    *post = (struct http_post){
        .curl = curl,
        .loop = loop,
        .easy = curl.easy_init(),
        .timer = timer_new(loop, post),
        .response_max = request->response_max,
        .done = done,
        .owner = owner,
    };
    post->multi = curl.multi_init();
    configure(post, request);
    if (curl.multi_add_handle(post->multi, post->easy) == CURLM_OK)
        return post;
    http_abandon(post);
    error_set(err, ERROR_SANDBOX, 0, "libcurl cannot start a request");
    return NULL;
}

char *http_header(const struct http_response *response, const char *name)
{
    struct span rest = buffer_span(&response->headers), line, found;
    while (span_split(&rest, '\n', &line)) {
        if (!span_split(&line, ':', &found) || found.length != strlen(name) ||
            strncasecmp(found.data, name, found.length) != 0)
            continue;
        span_take(&line, strspn(line.data, " \t"));
        while (line.length && strchr(" \t\r", line.data[line.length - 1]))
            line.length--;
        return span_copy(line);
    }
    return NULL;
}
