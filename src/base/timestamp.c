#include "base/timestamp.h"

#include <stdio.h>
#include <time.h>

struct timestamp timestamp_now(void)
{
    struct timespec now;
    struct tm parts;
    clock_gettime(CLOCK_REALTIME, &now);
    struct timestamp out;
    size_t used = strftime(out.text, sizeof out.text, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    snprintf(out.text + used, sizeof out.text - used, ".%03ldZ", now.tv_nsec / 1000000);
    return out;
}
