#include "base/stamp.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

struct stamp stamp_id(const char *prefix)
{
    uint64_t number;
    if (TEMP_FAILURE_RETRY(getrandom(&number, sizeof number, 0)) != sizeof number)
        abort(); /* no supported kernel refuses so small a request */
    struct stamp stamp;
    snprintf(stamp.text, sizeof stamp.text, "%s-%016" PRIx64, prefix, number);
    return stamp;
}

struct stamp stamp_now(void)
{
    struct timespec now;
    struct tm parts;
    clock_gettime(CLOCK_REALTIME, &now);
    struct stamp stamp;
    size_t used = strftime(stamp.text, sizeof stamp.text, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    snprintf(stamp.text + used, sizeof stamp.text - used, ".%03ldZ", now.tv_nsec / 1000000);
    return stamp;
}
