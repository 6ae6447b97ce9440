#include "audit/checkpoint.h"

#include "base/fd.h"
#include "os/locked_file.h"
#include "json/value.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Padded to one size, so that a single write replaces it whole. */
#define CHECKPOINT_BYTES 256

char *checkpoint_path_beside(const char *log_path)
{
    return string_format("%s.head", log_path);
}

char *checkpoint_folder_within(const char *folder)
{
    return string_format("%s/heads", folder);
}

static char *private_path(const struct checkpoint_paths *paths, const char *log_id)
{
    scoped_string folder =
        paths->folder && log_id[0] ? checkpoint_folder_within(paths->folder) : NULL;
    return folder ? string_format("%s/%s", folder, log_id) : NULL;
}

static bool counts_as_absent(const char *path, int errnum, const struct checkpoint_paths *paths)
{
    if (errnum == EACCES)
        return !paths->must_be_readable || access(path, F_OK) < 0;
    return errnum == ENOENT || errnum == ENOTDIR;
}

/* A checkpoint is sealed as a chain of one record. */
static int read_checkpoint(const char *path, const struct checkpoint_paths *paths,
                           struct checkpoint *checkpoint, struct error *err)
{
    scoped_buffer content = {0};
    if (file_read(AT_FDCWD, path, &content, CHECKPOINT_BYTES) < 0)
        return counts_as_absent(path, errno, paths)
                   ? 0
                   : fail_config(err, errno, "cannot read %s", path);
    if (!content.length)
        return 0;
    struct span rest = buffer_span(&content), line = {0};
    span_split(&rest, '\n', &line);
    scoped_json note = chain_follows(paths->key, &(struct chain_position){0}, line)
                           ? value_parse(line, err)
                           : NULL;
    const char *log_id, *mac;
    json_int_t seq;
    if (!note || json_unpack(note, "{ss sI ss}", "head", &log_id, "last", &seq, "of", &mac) < 0)
        return fail_config(err, 0, "%s was changed, or was sealed with another key", path);
    checkpoint->position.seq = (uint64_t)seq;
    snprintf(checkpoint->log_id.text, sizeof checkpoint->log_id.text, "%s", log_id);
    snprintf(checkpoint->position.mac, sizeof checkpoint->position.mac, "%s", mac);
    return 1;
}

static int write_checkpoint(const char *path, struct span key, const struct checkpoint *checkpoint,
                            bool durably)
{
    scoped_string members =
        string_format("{\"v\":%d,\"head\":\"%s\",\"last\":%" PRIu64 ",\"of\":\"%s\"", AUDIT_VERSION,
                      checkpoint->log_id.text, checkpoint->position.seq, checkpoint->position.mac);
    scoped_buffer content = {0};
    chain_seal(key, &(struct chain_position){0}, span_of(members), &content);
    buffer_add_format(&content, "%*s\n", (int)(CHECKPOINT_BYTES - 1 - content.length), "");
    scoped_fd fd = file_open_private(path, O_NOFOLLOW);
    if (fd < 0 || fd_write_all(fd, buffer_span(&content)) < 0)
        return -1;
    return durably ? fdatasync(fd) : 0;
}

int checkpoint_find(const struct checkpoint_paths *paths, const char *log_id,
                    struct checkpoint *checkpoint, struct error *err)
{
    scoped_string beside = checkpoint_path_beside(paths->log_path);
    scoped_string private = private_path(paths, log_id);
    const char *files[] = {beside, private};
    int found = 0;
    for (size_t i = 0; i < COUNT(files) && files[i]; i++) {
        struct checkpoint candidate;
        int status = read_checkpoint(files[i], paths, &candidate, err);
        if (status < 0)
            return -1;
        if (status && (!log_id[0] || strcmp(candidate.log_id.text, log_id) == 0) &&
            (!found || candidate.position.seq > checkpoint->position.seq)) {
            *checkpoint = candidate;
            found = 1;
        }
    }
    return found;
}

/* With the key in a variable, a user need have no folder that can be written. */
static void write_private_checkpoint(const struct checkpoint_paths *paths,
                                     const struct checkpoint *checkpoint)
{
    scoped_string path = private_path(paths, checkpoint->log_id.text);
    if (path && file_make_folder(path) == 0)
        write_checkpoint(path, paths->key, checkpoint, false);
}

/* Each try at a first record that finds the disk full would leave one. */
static void remove_unused_checkpoint(const struct checkpoint_paths *paths)
{
    struct checkpoint beside, furthest;
    struct error unused;
    if (checkpoint_find(paths, "", &beside, &unused) <= 0 ||
        checkpoint_find(paths, beside.log_id.text, &furthest, &unused) <= 0 ||
        furthest.position.seq)
        return;
    scoped_string path = private_path(paths, beside.log_id.text);
    if (path)
        unlink(path);
}

int checkpoint_begin(const struct checkpoint_paths *paths, const char *log_id, struct error *err)
{
    remove_unused_checkpoint(paths);
    struct checkpoint checkpoint = {0};
    snprintf(checkpoint.log_id.text, sizeof checkpoint.log_id.text, "%s", log_id);
    scoped_string beside = checkpoint_path_beside(paths->log_path);
    if (write_checkpoint(beside, paths->key, &checkpoint, true) < 0 || file_sync_folder(beside) < 0)
        return fail_config(err, errno, "cannot write %s", beside);
    write_private_checkpoint(paths, &checkpoint);
    return 0;
}

int checkpoint_advance(const struct checkpoint_paths *paths, const struct checkpoint *checkpoint,
                       bool was_moved, struct error *err)
{
    struct checkpoint known;
    int found = checkpoint_find(paths, checkpoint->log_id.text, &known, err);
    if (found < 0 || (found && known.position.seq >= checkpoint->position.seq))
        return found < 0 ? -1 : 0;
    write_private_checkpoint(paths, checkpoint);
    if (was_moved)
        return 0;
    scoped_string beside = checkpoint_path_beside(paths->log_path);
    if (write_checkpoint(beside, paths->key, checkpoint, false) < 0)
        return fail(err, errno, "cannot write %s", beside);
    return 0;
}
