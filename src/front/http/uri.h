/* A request's target, taken apart and decoded. */
#pragma once

#include "base/buffer.h"

struct uri {
    char *token;             /* from the prefix /t/TOKEN, or NULL */
    struct strings segments; /* of the path after that; "/" has one, which is empty */
    const char *query;       /* within the text, still encoded */
    bool is_valid;           /* else it has no token, segments or query */
};

struct uri uri_parse(const char *text);
void uri_free(struct uri *uri);
/* The first value of that name in the query of a valid target, for free(), or NULL. */
char *uri_parameter(const char *query, const char *name);
