/* The log_file option: a line of JSON for each run, with what ran and what it printed.
 * docs/reference/result.md has the format. */
#include "base/fd.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "os/locked_file.h"
#include "sandbox/run/capture.h"
#include "sandbox/run/state.h"
#include "json/lossless.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOG_VERSION 1
#define FILE_MAX (10 * MIB)
#define OLDER_FILES 3
#define STREAM_MAX (512 * KIB) /* two fit in a file, even if every byte needs an escape */

struct entry {
    struct file_job job;
    struct run *run;
    struct buffer line;
    int errnum;
    void (*done)(struct run *run, const struct error *failure);
};

int run_log_check(const char *path, struct error *err)
{
    scoped_fd fd = file_open_private(path, O_APPEND);
    return fd < 0 ? fail_config(err, errno, "log_file: cannot write %s", path) : 0;
}

static int rotate(const char *path)
{
    for (int age = OLDER_FILES; age > 0; age--) {
        scoped_string from = age > 1 ? string_format("%s.%d", path, age - 1) : string_copy(path);
        scoped_string to = string_format("%s.%d", path, age);
        if (rename(from, to) < 0 && errno != ENOENT)
            return -1;
    }
    return 0;
}

static int append(const char *path, struct span line, struct lock_wait *wait)
{
    struct stat status;
    scoped_fd fd = file_open_locked(path, O_APPEND, wait, &status);
    if (fd < 0)
        return -1;
    if (status.st_size && (size_t)status.st_size + line.length > FILE_MAX)
        return rotate(path) < 0 ? -1 : append(path, line, wait);
    if (fd_write_all(fd, line) == 0)
        return 0;
    /* A part of this line would spoil the next. */
    int errnum = errno;
    if (ftruncate(fd, status.st_size) == 0)
        errno = errnum;
    return -1;
}

static void write_entry(void *owner, struct lock_wait *wait)
{
    struct entry *entry = owner;
    entry->errnum = append(entry->job.path, buffer_span(&entry->line), wait) < 0 ? errno : 0;
}

static void on_written(void *owner)
{
    struct entry *entry = owner;
    struct error err;
    bool is_stuck = entry->errnum == ETIMEDOUT;
    error_set(&err, ERROR_SANDBOX, is_stuck ? 0 : entry->errnum, "cannot write the log_file %s%s",
              entry->job.path, is_stuck ? ": " LOCK_IS_STUCK : "");
    entry->done(entry->run, entry->errnum ? &err : NULL);
    buffer_free(&entry->line);
    free(entry);
}

/* Takes ownership of `string`, and shortens a long one. */
static void add_stream(json_t *record, const char *key, json_t *string)
{
    json_object_set_new(record, key, string);
    struct span content = {json_string_value(string), json_string_length(string)};
    if (content.length <= STREAM_MAX)
        return;
    scoped_buffer text = {0};
    while (content.length)
        text_add_character(&text, lossless_next_character(&content));
    scoped(capture_free) struct capture capture = {.limit = STREAM_MAX};
    capture_add(&capture, buffer_span(&text));
    json_int_t dropped = (json_int_t)capture_finish(&capture);
    dropped += json_integer_value(json_object_get(record, "dropped_bytes"));
    json_object_set_new(record, "dropped_bytes", json_integer(dropped));
    json_object_set_new(record, key, value_from_text(buffer_span(&capture.kept)));
}

void run_log_add(struct run *run, void (*done)(struct run *run, const struct error *failure))
{
    static const char *const kept[] = {"status",  "exit_code", "dropped_bytes", "files",
                                       "deleted", "notes",     "usage"};
    scoped_json record = json_pack("{si ss}", "v", LOG_VERSION, "time", timestamp_now().text);
    json_object_update_new(record, gate_describe_run(run->gate));
    for (size_t i = 0; i < COUNT(kept); i++)
        json_object_set(record, kept[i], json_object_get(run->result.fields, kept[i]));
    add_stream(record, "stdout", gate_redact(run->gate, run->result.output[0]));
    add_stream(record, "stderr", gate_redact(run->gate, run->result.output[1]));
    struct entry *entry = memory_new(sizeof *entry);
    *entry = (struct entry){.job = {run->options.log_path, write_entry, on_written, .owner = entry},
                            .run = run,
                            .done = done};
    value_dump_line(record, &entry->line);
    file_job_start(&run->sandbox->engine->file_jobs, &entry->job);
}
