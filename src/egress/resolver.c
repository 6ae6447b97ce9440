#include "egress/resolver.h"

#include "base/fd.h"
#include "loop/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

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

int resolver_start(struct dns_request *request, uv_loop_t *loop, const struct host_name *name,
                   dns_callback *done, void *owner, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail(err, errno, "cannot start a lookup");
    *request = (struct dns_request){
        ends[0], watch_new(loop, ends[0], UV_READABLE, on_answer, request), done, owner};
    struct dns_query *query = memory_new(sizeof *query);
    *query = (struct dns_query){*name, ends[1]};
    pthread_t thread;
    int errnum = pthread_create(&thread, NULL, resolve, query);
    if (errnum) {
        close(query->answers);
        free(query);
        return fail(err, errnum, "cannot start a lookup");
    }
    pthread_detach(thread);
    watch_enable(request->watch, true);
    return 0;
}

void resolver_finish(struct dns_request *request)
{
    if (!request->watch)
        return;
    watch_free(request->watch);
    close(request->answers);
}
