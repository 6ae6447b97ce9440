/* A request's target, taken apart and decoded. */
#pragma once

#include "base/buffer.h"

struct target {
    char *token;             /* from the prefix /t/TOKEN, or NULL */
    struct strings segments; /* of the path after that; "/" has one, which is empty */
    const char *query;       /* within the text, still encoded */
    bool is_valid;           /* else it has no token, segments or query */
};

struct target target_parse(const char *text);
void target_free(struct target *target);
/* The first value of that name in the query of a valid target, for free(), or NULL. */
char *target_parameter(const char *query, const char *name);
