/* When to send a request again, for those that can safely be repeated. */
#pragma once

#include "http/stream.h"

#define HTTP_NEVER (-1.0)

/* The wait before another try, or HTTP_NEVER if that would not help. `response` is NULL if there
 * was none, and `retries` is how many there have been. */
double http_retry_delay_ms(const struct http_response *response, uint64_t retries);
