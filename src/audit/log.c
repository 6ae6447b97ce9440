#include "audit/log.h"

#include "audit/file.h"
#include "base/text.h"
#include "base/timestamp.h"

#include <stdlib.h>

struct batch {
    struct buffer records;
    bool durably, has_failed;
};

struct audit_log {
    struct file_jobs *file_jobs;
    struct file_job job;
    struct batch pending;
    uint64_t pending_number;
    TAILQ_HEAD(, audit_wait) waits;
    size_t ref_count;
    bool is_busy;
    char *path;
    struct audit_keyring keyring;
    json_t *common;
    /* The worker's, while it is busy. */
    struct audit_file file;
    struct batch writing;
    bool has_failed;
    struct error failure;
};

static void start_batch(struct audit_log *log);

static void write_batch(void *owner, struct lock_wait *wait)
{
    struct audit_log *log = owner;
    struct batch *batch = &log->writing;
    if (log->has_failed)
        return;
    batch->has_failed = audit_file_append(&log->file, buffer_span(&batch->records), batch->durably,
                                          wait, &log->failure) < 0;
    if (batch->has_failed)
        error_prefix(&log->failure, "the audit log %s", log->path);
}

static void destroy(struct audit_log *log)
{
    audit_file_close(&log->file);
    audit_keyring_free(&log->keyring);
    buffer_free(&log->pending.records);
    free(log->path);
    json_decref(log->common);
    free(log);
}

static void on_written(void *owner)
{
    struct audit_log *log = owner;
    log->has_failed |= log->writing.has_failed;
    buffer_free(&log->writing.records);
    for (struct audit_wait *wait;
         (wait = TAILQ_FIRST(&log->waits)) && wait->batch < log->pending_number;) {
        audit_log_forget(log, wait);
        wait->done(wait->owner, log->has_failed ? &log->failure : NULL);
    }
    log->is_busy = false;
    if (log->ref_count)
        start_batch(log);
    else
        destroy(log);
}

static void start_batch(struct audit_log *log)
{
    if (log->is_busy || !log->pending.records.length)
        return;
    log->is_busy = true;
    log->writing = log->pending;
    log->pending = (struct batch){0};
    log->pending_number++;
    log->job = (struct file_job){log->path, write_batch, on_written, .owner = log};
    file_job_start(log->file_jobs, &log->job);
}

bool audit_log_add(struct audit_log *log, const char *event, json_t *fields, bool durably,
                   struct audit_wait *wait)
{
    scoped_json owned = fields;
    if (!log)
        return false;
    scoped_json record =
        json_pack("{si ss ss}", "v", AUDIT_VERSION, "event", event, "time", timestamp_now().text);
    json_object_update(record, log->common);
    json_object_update(record, owned);
    scoped_buffer text = {0};
    value_dump(record, &text);
    /* Still JSON, and now safe to cat. */
    text_escape_terminal(&log->pending.records, (struct span){buffer_data(&text), text.length - 1});
    buffer_add_byte(&log->pending.records, '\n');
    log->pending.durably |= durably;
    if (wait) {
        wait->batch = log->pending_number;
        TAILQ_INSERT_TAIL(&log->waits, wait, link);
    }
    start_batch(log);
    return wait != NULL;
}

void audit_log_forget(struct audit_log *log, struct audit_wait *wait)
{
    if (wait->batch)
        TAILQ_REMOVE(&log->waits, wait, link);
    wait->batch = 0;
}

struct audit_log *audit_log_new(struct file_jobs *file_jobs, const char *path,
                                const struct audit_keyring *keyring, json_t *common)
{
    struct audit_log *log = memory_new(sizeof *log);
    log->file_jobs = file_jobs;
    log->common = common;
    log->pending_number = 1;
    log->ref_count = 1;
    log->path = string_copy(path);
    log->keyring.secret = keyring->secret ? string_copy(keyring->secret) : NULL;
    log->keyring.folder = keyring->folder ? string_copy(keyring->folder) : NULL;
    log->file = (struct audit_file){.path = log->path, .keyring = &log->keyring, .fd = -1};
    TAILQ_INIT(&log->waits);
    return log;
}

struct audit_log *audit_log_share(struct audit_log *log)
{
    if (log)
        log->ref_count++;
    return log;
}

void audit_log_free(struct audit_log *log)
{
    if (log && !--log->ref_count && !log->is_busy)
        destroy(log);
}
