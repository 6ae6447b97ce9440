#include "audit/file.h"

#include "base/fd.h"
#include "base/timestamp.h"
#include "os/locked_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOVE_ASIDE "; see `cloche audit verify`, and move it aside to start a new one"

static struct checkpoint_paths paths_of(const struct audit_file *file)
{
    return (struct checkpoint_paths){file->path, file->keyring->folder,
                                     .key = buffer_span(&file->key)};
}

/* Reads the `size` bytes before `end`, or as many as there are. */
static struct span read_before(int fd, off_t end, char *room, size_t size)
{
    size = MIN(size, (size_t)end);
    bool whole = pread(fd, room, size, end - (off_t)size) == (ssize_t)size;
    return (struct span){room, whole ? size : 0};
}

/* The size of the file without a last line that has no end. */
static off_t size_of_whole_lines(int fd, off_t size)
{
    char room[4 * KIB];
    while (size > 0) {
        struct span bytes = read_before(fd, size, room, sizeof room);
        if (!bytes.length)
            return -1;
        const char *newline = memrchr(bytes.data, '\n', bytes.length);
        size -= (off_t)bytes.length;
        if (newline)
            return size + (newline - bytes.data) + 1;
    }
    return 0;
}

/* A log that takes the place of another says where that one ended. */
static int begin_log(struct audit_file *file, off_t size, struct buffer *own_records,
                     struct error *err)
{
    struct checkpoint_paths paths = paths_of(file);
    struct checkpoint earlier;
    bool has_checkpoint = checkpoint_find(&paths, "", &earlier, err) > 0;
    if (size && !(has_checkpoint && earlier.position.seq == 0))
        return fail_config(err, 0, "it is not an audit log, or was cut off" MOVE_ASIDE);
    file->last = (struct checkpoint){.log_id = id_new("log")};
    buffer_add_format(own_records, CHAIN_OPENING "%s\",\"time\":\"%s\"", file->last.log_id.text,
                      timestamp_now().text);
    if (has_checkpoint && earlier.position.seq)
        buffer_add_format(own_records, ",\"follows\":{\"log\":\"%s\",\"last\":%" PRIu64 "}",
                          earlier.log_id.text, earlier.position.seq);
    buffer_add_byte(own_records, '\n');
    return checkpoint_begin(&paths, file->last.log_id.text, err);
}

/* Appending to a log that was cut would move its checkpoints, and so wipe out the evidence. */
static int continue_log(struct audit_file *file, off_t size, struct error *err)
{
    char first[CHAIN_EDGE_MAX], last[CHAIN_EDGE_MAX];
    struct span start = read_before(file->fd, MIN(size, CHAIN_EDGE_MAX), first, sizeof first);
    if (!chain_read_log_id(start, &file->last.log_id) ||
        !chain_read_position(read_before(file->fd, size - 1, last, sizeof last),
                             &file->last.position))
        return fail_config(err, 0, "it is not an audit log of version %d, or is damaged" MOVE_ASIDE,
                           AUDIT_VERSION);
    struct checkpoint_paths paths = paths_of(file);
    struct checkpoint checkpoint;
    int found = checkpoint_find(&paths, file->last.log_id.text, &checkpoint, err);
    if (found <= 0)
        return found < 0 ? -1 : fail_config(err, 0, "its .head file is missing" MOVE_ASIDE);
    const struct chain_position *ours = &file->last.position;
    if (checkpoint.position.seq > ours->seq ||
        (checkpoint.position.seq == ours->seq && strcmp(checkpoint.position.mac, ours->mac) != 0))
        return fail_config(err, 0, "its end was cut off or changed" MOVE_ASIDE);
    return 0;
}

/* Learns what other writers have done. May add records of the log's own. */
static int catch_up(struct audit_file *file, struct buffer *own_records, struct error *err)
{
    struct stat status;
    if (fstat(file->fd, &status) < 0 || !status.st_nlink)
        return fail(err, 0, "it has been deleted");
    if (status.st_size && status.st_size == file->size)
        return 0;
    if (status.st_size < file->size)
        return fail(err, 0, "it was cut off while in use");
    off_t whole = size_of_whole_lines(file->fd, status.st_size);
    if (whole < 0)
        return fail(err, errno, "cannot read it");
    if ((whole ? continue_log(file, whole, err)
               : begin_log(file, status.st_size, own_records, err)) < 0)
        return -1;
    /* A writer died within a record. It never finished, so nothing was done that relied on the
     * record. */
    if (whole < status.st_size) {
        if (ftruncate(file->fd, whole) < 0)
            return fail(err, errno, "cannot remove its torn last line");
        buffer_add_format(own_records,
                          "{\"v\":%d,\"event\":\"torn\",\"time\":\"%s\",\"bytes\":%jd\n",
                          AUDIT_VERSION, timestamp_now().text, (intmax_t)(status.st_size - whole));
    }
    file->size = whole;
    return 0;
}

static int append_locked(struct audit_file *file, struct span records, struct error *err)
{
    scoped_buffer unsealed = {0};
    scoped_buffer lines = {0};
    if (catch_up(file, &unsealed, err) < 0)
        return -1;
    buffer_add(&unsealed, records);
    struct chain_position position = file->last.position;
    for (struct span rest = buffer_span(&unsealed), members; span_split(&rest, '\n', &members);)
        chain_seal(buffer_span(&file->key), &position, members, &lines);
    if (fd_write_all(file->fd, buffer_span(&lines)) < 0) {
        error_set(err, ERROR_SANDBOX, errno, "cannot write to it");
        if (ftruncate(file->fd, file->size) < 0)
            error_append(err, ", and its last line is torn");
        return -1;
    }
    file->last.position = position;
    file->size += (off_t)lines.length;
    return 0;
}

static int advance_locked(struct audit_file *file, struct span unused, struct error *err)
{
    struct checkpoint_paths paths = paths_of(file);
    struct stat held, named;
    bool was_moved =
        fstat(file->fd, &held) < 0 || stat(file->path, &named) < 0 || held.st_ino != named.st_ino;
    return checkpoint_advance(&paths, &file->last, was_moved, err);
}

static int with_lock(struct audit_file *file,
                     int (*act)(struct audit_file *file, struct span records, struct error *err),
                     struct span records, struct lock_wait *wait, struct error *err)
{
    if (file_lock_within(file->fd, LOCK_EX, wait) < 0)
        return wait->has_timed_out ? fail(err, 0, LOCK_IS_STUCK)
                                   : fail(err, errno, "cannot lock it");
    int status = act(file, records, err);
    flock(file->fd, LOCK_UN);
    return status;
}

int audit_file_append(struct audit_file *file, struct span records, bool durably,
                      struct lock_wait *wait, struct error *err)
{
    if (file->fd < 0 && audit_key_load(file->keyring, true, &file->key, err) < 0)
        return -1;
    if (file->fd < 0 && (file->fd = file_open_private(file->path, O_APPEND)) < 0)
        return errno == ESPIPE ? fail_config(err, 0, "it is not a regular file")
                               : fail_config(err, errno, "cannot open it");
    if (!file->is_half_done && with_lock(file, append_locked, records, wait, err) < 0)
        return -1;
    if (!durably)
        return 0;
    /* Outside the lock, so that writers share their waits for the disk. */
    if (fdatasync(file->fd) < 0)
        return fail(err, errno, "cannot write to it");
    int status = with_lock(file, advance_locked, records, wait, err);
    file->is_half_done = wait->has_timed_out;
    return status;
}

void audit_file_close(struct audit_file *file)
{
    fd_close(&file->fd);
    buffer_free(&file->key);
}
