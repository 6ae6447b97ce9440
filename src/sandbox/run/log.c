#include "sandbox/run/log.h"

#include "base/fd.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "os/locked_file.h"
#include "sandbox/run/capture.h"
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
    uv_work_t work;
    const char *path;
    struct buffer line;
    int errnum;
    void (*done)(void *owner, const struct error *failure);
    void *owner;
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

static int append(const char *path, struct span line)
{
    struct stat status;
    scoped_fd fd = file_open_locked(path, O_APPEND, &status);
    if (fd < 0)
        return -1;
    if (status.st_size && (size_t)status.st_size + line.length > FILE_MAX)
        return rotate(path) < 0 ? -1 : append(path, line);
    if (fd_write_all(fd, line) == 0)
        return 0;
    /* A part of this line would spoil the next. */
    int errnum = errno;
    if (ftruncate(fd, status.st_size) == 0)
        errno = errnum;
    return -1;
}

static void write_entry(uv_work_t *work)
{
    struct entry *entry = work->data;
    entry->errnum = append(entry->path, buffer_span(&entry->line)) < 0 ? errno : 0;
}

static void on_written(uv_work_t *work, int status)
{
    struct entry *entry = work->data;
    struct error err;
    error_set(&err, ERROR_SANDBOX, entry->errnum, "cannot write the log_file %s", entry->path);
    entry->done(entry->owner, entry->errnum ? &err : NULL);
    buffer_free(&entry->line);
    free(entry);
}

static void shorten_stream(json_t *record, const char *key)
{
    const json_t *string = json_object_get(record, key);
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

void run_log_add(uv_loop_t *loop, const char *path, json_t *fields,
                 void (*done)(void *owner, const struct error *failure), void *owner)
{
    scoped_json record = json_pack("{si ss}", "v", LOG_VERSION, "time", timestamp_now().text);
    json_object_update_new(record, fields);
    shorten_stream(record, "stdout");
    shorten_stream(record, "stderr");
    struct entry *entry = memory_new(sizeof *entry);
    *entry = (struct entry){.path = path, .done = done, .owner = owner};
    entry->work.data = entry;
    value_dump_line(record, &entry->line);
    uv_queue_work(loop, &entry->work, write_entry, on_written);
}
