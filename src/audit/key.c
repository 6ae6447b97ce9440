#include "audit/key.h"

#include "base/fd.h"
#include "base/id.h"
#include "base/path.h"
#include "os/locked_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEY_BYTES 32
#define ADVICE "; or set " AUDIT_KEY_VARIABLE

struct audit_keyring audit_keyring_new(const char *secret, const char *state_home, const char *home)
{
    struct audit_keyring keyring = {.secret = secret ? string_copy(secret) : NULL};
    if (state_home && state_home[0] == '/')
        keyring.folder = path_join(state_home, "cloche");
    else if (home && home[0] == '/')
        keyring.folder = path_join(home, ".local/state/cloche");
    return keyring;
}

struct audit_keyring audit_keyring_from_environment(void)
{
    return audit_keyring_new(getenv(AUDIT_KEY_VARIABLE), getenv("XDG_STATE_HOME"), getenv("HOME"));
}

void audit_keyring_free(struct audit_keyring *keyring)
{
    free(keyring->secret);
    free(keyring->folder);
    *keyring = (struct audit_keyring){0};
}

char *audit_key_path(const struct audit_keyring *keyring)
{
    return keyring->folder && !keyring->secret ? path_join(keyring->folder, "audit.key") : NULL;
}

/* Written whole under another name and then linked, so that first users who race agree on one. */
static int create_key(const char *path)
{
    unsigned char random[KEY_BYTES];
    char hex[2 * KEY_BYTES + 1];
    randombytes_buf(random, sizeof random);
    sodium_bin2hex(hex, sizeof hex, random, sizeof random);
    scoped_string line = string_format("%s\n", hex);
    scoped_string draft = string_format("%s.%s", path, id_new("new").text);
    scoped_fd fd = file_make_folder(path) < 0 ? -1 : file_open_private(draft, O_EXCL);
    if (fd < 0)
        return -1;
    bool made = fd_write_all(fd, span_of(line)) == 0 && fsync(fd) == 0 &&
                (link(draft, path) == 0 || errno == EEXIST);
    int errnum = errno;
    unlink(draft);
    errno = errnum;
    return made ? file_sync_folder(path) : -1;
}

static int read_key(const char *path, struct buffer *key, struct error *err)
{
    scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    scoped_buffer content = {0};
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || fd_read_all(fd, &content, 4 * KIB) < 0)
        return fail_config(err, errno, "cannot read the audit key %s", path);
    if (status.st_mode & (S_IRWXG | S_IRWXO))
        return fail_config(err, 0, "others can reach the audit key %s; chmod 600 it", path);
    buffer_add(key, (struct span){buffer_data(&content), strcspn(buffer_data(&content), "\r\n")});
    return key->length ? 0 : fail_config(err, 0, "the audit key %s is empty", path);
}

int audit_key_load(const struct audit_keyring *keyring, bool may_create, struct buffer *key,
                   struct error *err)
{
    if (keyring->secret) {
        buffer_add_text(key, keyring->secret);
        return key->length ? 0 : fail_config(err, 0, AUDIT_KEY_VARIABLE " is set, but empty");
    }
    scoped_string path = audit_key_path(keyring);
    if (!path)
        return fail_config(err, 0, "there is no place for the audit key: set HOME" ADVICE);
    if (may_create && access(path, F_OK) < 0 && create_key(path) < 0)
        error_set(err, error_kind_of(errno), errno, "cannot make the audit key %s", path);
    else if (read_key(path, key, err) == 0)
        return 0;
    error_append(err, ADVICE);
    return -1;
}
