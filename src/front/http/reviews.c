#include "base/text.h"
#include "front/http/routes.h"
#include "gate/approval/approval.h"

#include <stdlib.h>
#include <string.h>

#define ARGS_BYTES_MAX (64 * KIB)
#define PENDING_BYTES_MAX (32 * MIB)
#define WORDS_BYTES_MAX KIB

struct review {
    TAILQ_ENTRY(review) others;
    struct server *server;
    struct invocation *invocation;
    json_t *request;
    size_t bytes;
};

static const char *text_of(const struct review *review, const char *key)
{
    return value_text(json_object_get(review->request, key));
}

static struct review *find(const struct reviews *reviews, const char *key, const char *value)
{
    struct review *review = TAILQ_FIRST(&reviews->pending);
    while (review && strcmp(text_of(review, key), value) != 0)
        review = TAILQ_NEXT(review, others);
    return review;
}

bool reviews_concern(const struct reviews *reviews, const char *run)
{
    return find(reviews, "run", run) != NULL;
}

size_t reviews_count_runs(const struct reviews *reviews)
{
    scoped_json runs = json_object();
    for (struct review *each = TAILQ_FIRST(&reviews->pending); each;
         each = TAILQ_NEXT(each, others))
        json_object_set(runs, text_of(each, "run"), json_true());
    return json_object_size(runs);
}

static void record(const struct review *review, const char *state, json_t *reviewer)
{
    chronicle_add(&review->server->chronicle, "approval",
                  json_pack("{ss ss ss ss sO* sO}", "approval", text_of(review, "id"), "run",
                            text_of(review, "run"), "tool", text_of(review, "tool"), "status",
                            state, "reviewer", reviewer, "labels",
                            json_object_get(review->request, "labels")));
}

static void conclude(struct review *review, const char *outcome, json_t *reviewer)
{
    struct server *server = review->server;
    record(review, outcome, reviewer);
    metrics_count_approval(&server->metrics, outcome);
    TAILQ_REMOVE(&server->reviews.pending, review, others);
    server->reviews.count--;
    server->reviews.bytes -= review->bytes;
    json_decref(review->request);
    free(review);
}

static void abandon(struct invocation *invocation)
{
    conclude(invocation->state, "expired", NULL);
}

static int invoke(struct invocation *invocation, struct span text, struct error *err)
{
    struct server *server = invocation->tool->context;
    if (!server->settings->reviewer_token)
        return fail_config(err, 0,
                           "nobody can be asked, since the server has no " REVIEWER_TOKEN_VARIABLE);
    if (server->reviews.bytes + text.length > PENDING_BYTES_MAX)
        return fail(err, 0, "too much is waiting for a reviewer");
    scoped_json request = value_parse(text, err);
    if (!request)
        return -1;
    if (json_string_length(json_object_get(request, "summary")) > ARGS_BYTES_MAX)
        return fail_config(err, 0,
                           "the arguments are too long to show, and a part would hide the rest");
    struct review *review = invocation->state = memory_new(sizeof *review);
    *review =
        (struct review){.server = server, invocation, json_incref(request), .bytes = text.length};
    TAILQ_INSERT_TAIL(&server->reviews.pending, review, others);
    server->reviews.count++;
    server->reviews.bytes += text.length;
    record(review, "pending", NULL);
    queue_wake(server);
    return 0;
}

const struct tool_provider review_provider = {.invoke = invoke, .abandon = abandon};

void serve_approvals(struct request *request)
{
    json_t *list = json_array();
    struct review *review = TAILQ_FIRST(&request->server->reviews.pending);
    for (; review; review = TAILQ_NEXT(review, others))
        json_array_append(list, review->request);
    request_answer(request, 200, json_pack("{so}", "approvals", list));
}

/* The gate would take a malformed answer for a denial. Here the reviewer can try again. */
static int check_decision(const json_t *decision, struct error *err)
{
    static const char *const others[] = {"approved", NULL};
    if (read_shape(decision, decision_members, others, err) < 0)
        return -1;
    if (!json_is_boolean(json_object_get(decision, "approved")))
        return fail_config(err, 0, "approved must be true or false");
    if (json_string_length(json_object_get(decision, "reason")) > WORDS_BYTES_MAX ||
        json_string_length(json_object_get(decision, "reviewer")) > WORDS_BYTES_MAX)
        return fail_config(err, 0, "reason and reviewer can have at most %zu bytes",
                           WORDS_BYTES_MAX);
    return 0;
}

void serve_decision(struct request *request)
{
    struct error err;
    struct review *review = find(&request->server->reviews, "id", request->id);
    scoped_json decision = request_json(request, &err);
    if (!decision || check_decision(decision, &err) < 0) {
        request_fail(request, &err);
    } else if (!review) {
        request_refuse(request, 404,
                       "no approval '%.100s' is pending; it may have been decided, "
                       "or have expired",
                       request->id);
    } else {
        struct invocation *invocation = review->invocation;
        conclude(review,
                 json_is_true(json_object_get(decision, "approved")) ? "approved" : "denied",
                 value_member(decision, "reviewer"));
        invocation_finish(invocation, TOOL_RETURNED, buffer_span(&request->body));
        request_send(request, 204, "", span_of(""));
    }
}
