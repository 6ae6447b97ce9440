/* The system's libcurl on the event loop, for this folder alone. Loading it takes longer than
 * starting a sandbox does, so it is loaded only when a curl_loop is made. */
#pragma once

#include "http/stream.h"

#include <sys/queue.h>

#define CURL_DISABLE_TYPECHECK
#define CURL_DISABLE_DEPRECATION /* what replaces CURLOPT_PROTOCOLS came only with 7.85 */
#include <curl/curl.h>

// clang-format off
#define CURL_FUNCTIONS(X) \
    X(easy_init) X(easy_setopt) X(easy_getinfo) X(easy_strerror) X(easy_pause) X(easy_send) \
    X(easy_recv) X(easy_cleanup) X(multi_init) X(multi_setopt) X(multi_add_handle) \
    X(multi_remove_handle) X(multi_socket_action) X(multi_info_read) X(multi_cleanup) \
    X(slist_append) X(slist_free_all) X(global_init)
// clang-format on

struct curl {
#define DECLARE(name) __typeof__(curl_##name) *name; // NOLINT(bugprone-macro-parentheses)
    CURL_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* libcurl has just run, and has returned, so any transfer, or the curl_loop, may be ended here. */
typedef void transfer_callback(void *owner);

struct transfer {
    const struct curl *curl;
    CURL *easy; /* NULL before it begins and once it is ended */
    bool is_done;
    const char *failure; /* once it is done, unless it went well */
    bool was_unsent;     /* it failed before there was a connection to send on */
    /* Private. */
    LIST_ENTRY(transfer) link;
    struct curl_loop *curl_loop;
    struct curl_slist *addresses;
    int socket_errnum;
    char detail[CURL_ERROR_SIZE];
    transfer_callback *moved;
    void *owner;
};

/* Makes `easy`, for the caller to set further options on. It starts on the loop's next
 * iteration. */
int transfer_begin(struct transfer *transfer, struct curl_loop *client, const char *url,
                   const struct http_route *route, transfer_callback *moved, void *owner,
                   struct error *err);
#define transfer_set(transfer, option, value) \
    (transfer)->curl->easy_setopt((transfer)->easy, option, value)
/* For a curl_loop's only transfer: stops watching its sockets, so that the caller can. */
void transfer_stop_watching(struct transfer *transfer);
/* Its connection is kept if it can serve another. Takes one that has not begun, or has ended. */
void transfer_end(struct transfer *transfer);
