#include "audit/log.h"

#include "audit/file.h"
#include "base/text.h"
#include "base/timestamp.h"

#include <stdlib.h>

struct batch {
    struct buffer records;
    bool durably;
};

struct audit_log {
    uv_loop_t *loop;
    uv_work_t work;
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

static void write_batch(uv_work_t *work)
{
    struct audit_log *log = work->data;
    struct span records = buffer_span(&log->writing.records);
    if (log->has_failed ||
        !audit_file_append(&log->file, records, log->writing.durably, &log->failure))
        return;
    log->has_failed = true;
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

static void on_written(uv_work_t *work, int status)
{
    struct audit_log *log = work->data;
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
    uv_queue_work(log->loop, &log->work, write_batch, on_written);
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

struct audit_log *audit_log_new(uv_loop_t *loop, const char *path,
                                const struct audit_keyring *keyring, json_t *common)
{
    struct audit_log *log = memory_new(sizeof *log);
    log->loop = loop;
    log->common = common;
    log->work.data = log;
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
