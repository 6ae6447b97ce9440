#include "os/procstat.h"

#include "base/fd.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* As proc(5) numbers them. */
enum {
    FIELD_STATE = 3,
    FIELD_PARENT = 4,
    FIELD_SESSION = 6,
    FIELD_UTIME = 14,
    FIELD_CSTIME = 17,
    FIELD_THREADS = 20,
    FIELD_STARTED = 22,
    FIELD_RSS = 24,
};

bool procstat_read(int dir, const char *path, struct procstat *stat)
{
    scoped_buffer text = {0};
    file_read(dir, path, &text, 4 * KIB);
    const char *name_end = strrchr(buffer_data(&text), ')'); /* the name is the program's choice */
    struct span rest = span_of(name_end ? name_end : ""), field;
    span_take(&rest, strlen(") "));
    char state = rest.data[0];
    uint64_t values[FIELD_RSS + 1] = {0}, ticks = 0;
    for (int i = FIELD_STATE; i <= FIELD_RSS && span_split(&rest, ' ', &field); i++)
        values[i] = strtoull(field.data, NULL, 10);
    for (int i = FIELD_UTIME; i <= FIELD_CSTIME; i++)
        ticks += values[i];
    *stat = (struct procstat){
        .state = state,
        .parent = (pid_t)values[FIELD_PARENT],
        .session = (pid_t)values[FIELD_SESSION],
        .threads = values[FIELD_THREADS],
        .resident_bytes = values[FIELD_RSS] * (uint64_t)sysconf(_SC_PAGESIZE),
        .cpu_us = ticks * 1000000 / (uint64_t)sysconf(_SC_CLK_TCK),
        .started = values[FIELD_STARTED],
    };
    return name_end != NULL;
}
