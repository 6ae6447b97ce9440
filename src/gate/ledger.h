/* A run's calls in the order that they came, for its result. Its memory is bounded. */
#pragma once

#include "json/value.h"

#define LEDGER_CALLS_MAX 100000

enum call_status {
    CALL_UNKNOWN, /* it was started, and has not answered */
    CALL_DONE,
    CALL_FAILED,
    CALL_INVALID,
    CALL_DENIED,
    CALL_EXPIRED,
    CALL_REFUSED,
    CALL_REPLAYED,
};

const char *call_status_name(enum call_status status);

struct ledger {
    struct ledger_entry {
        char *tool;
        char *args; /* JSON, or NULL if it was too large to keep */
        enum call_status status;
    } * entries;
    size_t count;
    size_t kept_bytes;
    bool overflowed; /* a call was turned away for want of room */
};

/* Adds a last entry, whose status is unknown. Fails if the ledger is full. */
int ledger_add(struct ledger *ledger, const char *tool, struct error *err);
void ledger_set_args(struct ledger *ledger, size_t index, struct span args);
json_t *ledger_json(const struct ledger *ledger);
void ledger_free(struct ledger *ledger);
