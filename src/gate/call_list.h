/* A run's calls in the order that they came, for its result. Its memory is bounded. */
#pragma once

#include "json/value.h"

#define CALL_LIST_CALLS_MAX 100000
#define CALL_LIST_ARGS_MAX (64 * KIB)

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
/* Whether the call surely had no effect. */
bool call_status_is_not_done(enum call_status status);

struct call_list {
    struct call_list_entry {
        char *tool;
        char *args; /* JSON, or NULL if it was too large to keep */
        char *sent; /* the same before they were bound, only if it was rejected */
        char *edit; /* as in edit.h, or NULL */
        enum call_status status;
    } * entries;
    size_t count;
    size_t args_bytes, sent_bytes, edit_bytes;
    bool has_trouble; /* a call did not go through, and trying again might help */
    bool overflowed;  /* a call was refused because the list was full */
};

/* Adds a last entry, whose status is unknown. Fails if the list is full. */
int call_list_add(struct call_list *list, const char *tool, struct error *err);
void call_list_set_args(struct call_list *list, size_t index, struct span args);
void call_list_set_sent(struct call_list *list, size_t index, struct span sent);
void call_list_set_edit(struct call_list *list, size_t index, struct span edit);
json_t *call_list_json(const struct call_list *list);
void call_list_free(struct call_list *list);
