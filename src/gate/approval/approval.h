/* Requests for approval. Whatever goes wrong, the call is not approved. */
#pragma once

#include "base/id.h"
#include "tools/tool.h"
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

/* A call's part in this. */
struct approval_request {
    TAILQ_ENTRY(call) link;
    bool is_open;
    struct id id; /* of the request, if one was made */
    struct invocation invocation;
};

/* A gate's part. */
struct approvals {
    TAILQ_HEAD(, call) open;
    /* How many requests in a row were not approved: by tool, and by subject. */
    json_t *refusals;
    json_t *unanswered; /* by tool: how many in a row got no answer */
    json_t *remembered; /* by tool: a reviewer's answer for the rest of the run */
    bool is_stopped;    /* set this before withdrawing all, so that none is asked in between */
    bool is_advancing, is_waiting;
};

void approvals_init(struct approvals *approvals);
/* The decision goes to call_take_decision, perhaps before this returns. */
void approvals_ask(struct call *call);
/* Any later answer does nothing. Returns whether it was open. */
bool approvals_withdraw(struct call *call);
void approvals_free(struct approvals *approvals);
