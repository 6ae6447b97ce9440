#include "egress/resolver.h"

#include "base/fd.h"
#include "loop/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

struct dns_request {
    int answers;
    struct watch *watch;
    dns_callback *done;
    void *owner;
};

/* The thread's own. It shares nothing with the loop but the pipe. */
struct dns_query {
    struct host_name name;
    int answers;
};

static void *resolve(void *owner)
{
    struct dns_query *query = owner;
    struct dns_answer answer = {0};
    struct addrinfo *found = NULL;
    int status =
        getaddrinfo(query->name.text, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    for (struct addrinfo *each = found; each && answer.count < DNS_ADDRESSES_MAX;
         each = each->ai_next)
        answer.count += address_from_socket(each->ai_addr, &answer.addresses[answer.count]);
    if (!answer.count)
        answer.failure = gai_strerror(status ? status : EAI_NONAME);
    if (found)
        freeaddrinfo(found);
    fd_write_all(query->answers, (struct span){(const char *)&answer, sizeof answer});
    close(query->answers);
    free(query);
    return NULL;
}

static void on_answer(void *owner)
{
    struct dns_request *request = owner;
    struct dns_answer answer;
    if (read(request->answers, &answer, sizeof answer) != sizeof answer)
        answer = (struct dns_answer){.failure = "the resolver gave no answer"};
    watch_enable(request->watch, false);
    request->done(request->owner, &answer);
}

/* Returns the pipe that the answer will come on, or -1 with errno set. */
static int start_thread(const struct host_name *name)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    scoped_fd answers = ends[0];
    struct dns_query *query = memory_new(sizeof *query);
    *query = (struct dns_query){*name, ends[1]};
    pthread_t thread;
    errno = pthread_create(&thread, NULL, resolve, query);
    if (errno) {
        fd_close(&query->answers);
        free(query);
        return -1;
    }
    pthread_detach(thread);
    return fd_take(&answers);
}

struct dns_request *resolver_start(uv_loop_t *loop, const struct host_name *name,
                                   dns_callback *done, void *owner, struct error *err)
{
    int answers = start_thread(name);
    if (answers < 0) {
        error_set(err, ERROR_SANDBOX, errno, "cannot start a lookup");
        return NULL;
    }
    struct dns_request *request = memory_new(sizeof *request);
    *request = (struct dns_request){
        answers, watch_new(loop, answers, UV_READABLE, on_answer, request), done, owner};
    watch_enable(request->watch, true);
    return request;
}

void resolver_free(struct dns_request *request)
{
    if (!request)
        return;
    watch_free(request->watch);
    close(request->answers);
    free(request);
}
