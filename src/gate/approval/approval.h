/* Requests for approval. Whatever goes wrong, the call is not approved. */
#pragma once

#include "base/id.h"
#include "tools/tool.h"
#include "json/canonical.h"
#include "json/read.h"

#include <sys/queue.h>

struct decision {
    enum {
        DECISION_APPROVED,
        DECISION_DENIED,
        DECISION_EXPIRED,
        DECISION_FAILED,    /* the approver did */
        DECISION_NOT_ASKED, /* refused without asking the reviewer */
    } verdict;
    json_t *args;         /* the reviewer's edit, or NULL */
    const char *reason;   /* may be NULL */
    const char *reviewer; /* NULL if nobody decided */
    bool remember, stop_asking;
};

/* What an answer may have beside "approved". */
extern const struct typed_key decision_members[];

struct approval_request {
    const struct tool *tool;
    struct digest subject;   /* the same for calls that differ only in an amount */
    bool ignores_remembered; /* an approval for the rest of the run does not cover it */
    /* Returns the request's "args", "reason", "code" and the like, when its turn comes. */
    json_t *(*describe)(void *owner);
    /* May be called before approvals_ask returns. */
    void (*decided)(void *owner, const struct decision *decision);
    void *owner;
    struct id id; /* of the request, if one was made */
    /* Private. */
    TAILQ_ENTRY(approval_request) link;
    struct approvals *approvals; /* NULL unless it is open */
    struct invocation invocation;
};

struct approvals {
    uv_loop_t *loop;
    const struct tool *approver; /* may be NULL */
    uint64_t max_pending;
    uint64_t max_denials; /* 0 if it is not set */
    /* Told when the first request opens and when the last one closes. */
    void (*waiting)(void *owner, bool is_waiting);
    void *owner;
    bool is_stopped; /* set this before withdrawing all, so that none is asked in between */
    /* Private. */
    TAILQ_HEAD(, approval_request) open;
    /* How many requests in a row were not approved: by tool, and by subject. */
    json_t *refusals;
    json_t *unanswered; /* by tool: how many in a row got no answer */
    json_t *remembered; /* by tool: a reviewer's answer for the rest of the run */
    bool is_advancing, is_waiting;
};

/* Set the public fields first. */
void approvals_init(struct approvals *approvals);
void approvals_ask(struct approvals *approvals, struct approval_request *approval);
/* Any later answer does nothing. Returns whether it was open. */
bool approvals_withdraw(struct approval_request *approval);
void approvals_free(struct approvals *approvals);
