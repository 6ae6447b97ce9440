#include "base/id.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

struct id id_new(const char *prefix)
{
    uint64_t number;
    if (TEMP_FAILURE_RETRY(getrandom(&number, sizeof number, 0)) != sizeof number)
        abort(); /* no supported kernel refuses so small a request */
    struct id id;
    snprintf(id.text, sizeof id.text, "%s-%016" PRIx64, prefix, number);
    return id;
}
