/* When to send a request again, for those that can safely be repeated. */
#pragma once

#include "http/client.h"

#define HTTP_NEVER (-1.0)

/* The wait before another try, or HTTP_NEVER if that would not help. The first two are
 * what http_post gave, and `retries` is how many there have been. */
double http_retry_delay_ms(const struct http_response *response, const char *failure,
                           uint64_t retries);
