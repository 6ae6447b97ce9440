#include "gate/budget/daily.h"

#include "base/fd.h"
#include "base/units.h"
#include "os/locked_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STATE_VERSION 1
#define STATE_MAX (16 * MIB)

/* Counts that cannot be read are never taken for zero. */
static int read_state(int fd, char *day, struct budget_counters *counters, struct error *err)
{
    scoped_buffer text = {0};
    if (fd_read_all(fd, &text, STATE_MAX) < 0)
        return errno == EFBIG
                   ? fail(err, 0, "it is over the limit of %s", units_format_bytes(STATE_MAX).text)
                   : fail(err, errno, "cannot read it");
    snprintf(day, TIMESTAMP_DAY_LENGTH + 1, "%.*s", TIMESTAMP_DAY_LENGTH, timestamp_now().text);
    if (!text.length)
        return 0;
    scoped_json state = value_parse(buffer_span(&text), err);
    if (!state)
        return -1;
    const char *stored_day = json_string_value(json_object_get(state, "day"));
    if (json_integer_value(json_object_get(state, "version")) != STATE_VERSION || !stored_day ||
        strlen(stored_day) != TIMESTAMP_DAY_LENGTH)
        return fail_config(err, 0, "it is not a state file of version %d", STATE_VERSION);
    if (strcmp(stored_day, day) < 0)
        return 0;
    /* A clock that is behind another's must not start the day again. */
    memcpy(day, stored_day, TIMESTAMP_DAY_LENGTH);
    return budget_counters_read(counters, json_object_get(state, "used"), err);
}

static int write_state(const struct daily_change *change, mode_t mode, struct error *err)
{
    scoped_json state = json_pack("{si ss so}", "version", STATE_VERSION, "day", change->day,
                                  "used", budget_counters_json(&change->counters));
    scoped_buffer text = {0};
    value_dump(state, &text);
    buffer_add_byte(&text, '\n');
    scoped_string path = realpath(change->path, NULL);
    scoped_string draft = path ? string_format("%s.new", path) : NULL;
    scoped_fd fd = draft ? file_open_private(draft, O_TRUNC | O_NOFOLLOW) : -1;
    if (fd < 0)
        return fail(err, errno, "cannot write it");
    if (fchmod(fd, mode & ACCESSPERMS) < 0 || fd_write_all(fd, buffer_span(&text)) < 0 ||
        fdatasync(fd) < 0 || rename(draft, path) < 0) {
        error_set(err, ERROR_SANDBOX, errno, "cannot write it");
        unlink(draft);
        return -1;
    }
    return file_sync_folder(path) < 0 ? fail(err, errno, "cannot write it") : 0;
}

int daily_apply(struct daily_change *change, struct lock_wait *wait, struct error *err)
{
    struct stat status;
    scoped_fd fd = file_open_locked(change->path, 0, wait, &status);
    char day[sizeof change->day];
    if (fd < 0)
        return wait->has_timed_out ? fail(err, 0, LOCK_IS_STUCK)
                                   : fail_config(err, errno, "cannot open it");
    if (read_state(fd, day, &change->counters, err) < 0)
        return -1;
    if (!change->limits && strcmp(day, change->day) != 0)
        return 0;
    memcpy(change->day, day, sizeof day);
    for (size_t i = 0; change->limits && i < change->limits->count; i++) {
        struct limit *limit = &change->limits->items[i];
        if (limit->is_daily && limit_refuses(limit, &change->counters, &change->spending)) {
            change->exceeded = limit;
            return 0;
        }
    }
    budget_counters_add(&change->counters, &change->spending, change->limits ? 1 : -1);
    return write_state(change, status.st_mode, err);
}
