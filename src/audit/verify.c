#include "audit/verify.h"

#include "audit/checkpoint.h"
#include "os/locked_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

struct inspection {
    struct span key;
    struct chain_position last;
    int has_head; /* as checkpoint_find returns */
    struct checkpoint checkpoint;
    struct error head_fault;
};

static void close_file(FILE **file)
{
    if (*file)
        fclose(*file);
}

static int check_record(struct inspection *inspection, struct span line, struct error *fault)
{
    uint64_t number = inspection->last.seq + 1;
    struct chain_position position;
    if (!chain_read_position(line, &position))
        return fail(fault, 0, "record %" PRIu64 " is damaged, or is not a record", number);
    if (position.seq != number)
        return fail(fault, 0,
                    "record %" PRIu64 " is missing or out of order: line %" PRIu64
                    " holds record %" PRIu64,
                    number, number, position.seq);
    if (!chain_follows(inspection->key, &inspection->last, line))
        return fail(fault, 0, "record %" PRIu64 " was edited%s", number,
                    number == 1 ? ", or this is not the key that sealed it" : "");
    if (inspection->has_head > 0 && inspection->checkpoint.position.seq == number &&
        strcmp(inspection->checkpoint.position.mac, position.mac) != 0)
        return fail(fault, 0, "record %" PRIu64 " is not the one that was written", number);
    inspection->last = position;
    return 0;
}

/* A head is written before the first record is, so no crash leaves a log without one. */
static int check_end(const struct inspection *inspection, bool is_torn, struct error *fault)
{
    uint64_t count = inspection->last.seq;
    if (inspection->has_head < 0)
        return fail(fault, 0, "%s", inspection->head_fault.message);
    if (!inspection->has_head && (count || is_torn))
        return fail(fault, 0,
                    "its .head file is missing, so records after %" PRIu64 " may have been cut off",
                    count);
    if (inspection->has_head && inspection->checkpoint.position.seq > count)
        return fail(fault, 0, "record %" PRIu64 " was cut off: the log had reached %" PRIu64,
                    count + 1, inspection->checkpoint.position.seq);
    return 0;
}

static int check_lines(FILE *log, off_t size, struct inspection *inspection,
                       struct audit_findings *findings)
{
    scoped_string line = NULL;
    size_t capacity = 0;
    for (ssize_t length; size > 0 && (length = getline(&line, &capacity, log)) > 0;
         size -= length) {
        if (line[length - 1] != '\n' || length > size) {
            findings->torn_bytes = (size_t)size;
            break;
        }
        if (check_record(inspection, (struct span){line, (size_t)length - 1}, &findings->fault) < 0)
            return -1;
    }
    return check_end(inspection, findings->torn_bytes > 0, &findings->fault);
}

/* The size and the heads are taken at one moment, so that a log in use can be checked. */
static int take_snapshot(FILE *log, const struct checkpoint_paths *paths,
                         struct inspection *inspection, off_t *size)
{
    struct stat status;
    char start[CHAIN_EDGE_MAX];
    struct id log_id;
    if (file_lock(fileno(log), LOCK_SH) < 0 || fstat(fileno(log), &status) < 0)
        return -1;
    bool has_id =
        chain_read_log_id((struct span){start, fread(start, 1, sizeof start, log)}, &log_id);
    if (ferror(log))
        return -1;
    inspection->has_head = checkpoint_find(paths, has_id ? log_id.text : "",
                                           &inspection->checkpoint, &inspection->head_fault);
    *size = status.st_size;
    flock(fileno(log), LOCK_UN);
    return fseek(log, 0, SEEK_SET);
}

int audit_verify(const char *path, const struct audit_keyring *keyring,
                 struct audit_findings *findings, struct error *err)
{
    scoped(close_file) FILE *log = fopen(path, "re");
    if (!log)
        return fail_config(err, errno, "cannot read %s", path);
    scoped_buffer key = {0};
    if (audit_key_load(keyring, false, &key, err) < 0)
        return -1;
    struct inspection inspection = {.key = buffer_span(&key)};
    struct checkpoint_paths paths = {path, keyring->folder, inspection.key};
    off_t size;
    if (take_snapshot(log, &paths, &inspection, &size) < 0)
        return fail_config(err, errno, "cannot read %s", path);
    *findings = (struct audit_findings){0};
    findings->is_sound = check_lines(log, size, &inspection, findings) == 0;
    findings->records = inspection.last.seq;
    return ferror(log) ? fail(err, errno, "cannot read %s", path) : 0;
}
