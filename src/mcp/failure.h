/* What a server's failure says of whether the tool ran. Where that is not sure, it may have. */
#pragma once

#include "json/value.h"

/* Whether a JSON-RPC error says that the request was not carried out. */
bool failure_code_is_refusal(const json_t *error);
/* The same for the status of a POST's response, and the error in its body, which may be NULL. */
bool failure_status_is_refusal(long status, const json_t *error);
/* Whether a failure's text says that the work may have been done all the same. */
bool failure_leaves_doubt(const char *text);
/* A JSON-RPC error in words, with the server as their subject. For free(). */
char *failure_describe(const json_t *error);
