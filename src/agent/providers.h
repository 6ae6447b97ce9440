/* The chat APIs that a model can be reached by. Nothing here does I/O. */
#pragma once

#include "json/value.h"

struct provider {
    const char *name; /* the prefix of a model's name */
    const char *default_url, *url_variable, *key_variable;
    const char *path, *key_header, *fixed_header;
    const char *max_tokens_key;
    bool needs_key;         /* at its default URL */
    bool urls_lack_version; /* by convention, a base URL stops short of /v1 */
    /* A request's body, less the model's name. */
    json_t *(*write)(json_t *messages);
    /* A model's answer, as in model.h, or NULL if this is not the API's response. */
    json_t *(*read)(const json_t *response);
};

/* Ends with an entry whose name is NULL. The first also serves for a model with no prefix. */
extern const struct provider providers[];

/* The error message in a failure's body, in any provider's format, or NULL. */
const json_t *provider_error_message(const json_t *response);
/* Whether a model finished its reply, by the reason in its answer. If not, says why in `why`. */
bool finish_reason_is_complete(const json_t *answer, struct error *why);
