#include "http/retry.h"

#include "base/units.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#define FIRST_DELAY_MS 500
#define DOUBLINGS_MAX 6

static double seconds_until(const char *http_date)
{
    struct tm time_given = {0};
    if (!strptime(http_date, "%a, %d %b %Y %H:%M:%S GMT", &time_given))
        return HTTP_NEVER;
    return fmax(difftime(timegm(&time_given), time(NULL)), 0);
}

/* What the server asks for, or HTTP_NEVER if it does not say. */
static double asked_delay_ms(const struct http_response *response)
{
    scoped_string exact = http_header(response, "retry-after-ms");
    scoped_string rough = http_header(response, "retry-after");
    double number;
    if (exact && units_parse_number(exact, &number))
        return number;
    if (rough && (units_parse_number(rough, &number) || (number = seconds_until(rough)) >= 0))
        return number * 1000;
    return HTTP_NEVER;
}

/* With jitter, so that callers who were refused at the same time do not all retry at the same
 * time. */
static double own_delay_ms(uint64_t retries)
{
    double jitter = (double)(uv_hrtime() / 1000 % 256) / 1024;
    return (FIRST_DELAY_MS << MIN(retries, DOUBLINGS_MAX)) * (1 - jitter);
}

double http_retry_delay_ms(const struct http_response *response, const char *failure,
                           uint64_t retries)
{
    if (failure && strncmp(failure, HTTP_OVER_LIMIT, strlen(HTTP_OVER_LIMIT)) == 0)
        return HTTP_NEVER;
    if (response && response->status != 408 && response->status != 429 && response->status < 500)
        return HTTP_NEVER;
    double asked = response ? asked_delay_ms(response) : HTTP_NEVER;
    return asked >= 0 ? asked : own_delay_ms(retries);
}
