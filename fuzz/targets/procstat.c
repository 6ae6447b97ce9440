/* A process's name, which a program chooses, and again as the whole of /proc/PID/stat. */
#include "harness.h"

#include "os/procstat.h"

#include <fcntl.h>

#define FIELDS "S 7 8 9 0 -1 0 0 0 0 0 10 20 30 40 20 0 3 0 555 4096 2 0\n"

static bool read_text(struct span text, struct procstat *stat)
{
    scoped_string path = scratch_file("stat", text);
    return procstat_read(AT_FDCWD, path, stat);
}

void fuzz(struct span input)
{
    struct procstat stat;
    if (!read_text(input, &stat))
        require(!stat.state && !stat.threads && !stat.cpu_us);
    require(!stat.state || memchr(input.data, stat.state, input.length));
    scoped_string name = span_copy(input);
    scoped_string line = string_format("42 (%.64s) " FIELDS, name);
    require(read_text(span_of(line), &stat) && stat.state == 'S');
    require(stat.parent == 7 && stat.session == 9 && stat.threads == 3 && stat.started == 555);
}
