#include "guest/upload.h"

#include "base/fd.h"
#include "base/id.h"
#include "base/path.h"
#include "guest/files.h"
#include "wire/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIECE_BYTES (16 * KIB)

struct upload {
    char *path, *temporary; /* the second is NULL once it has been renamed */
    int old;                /* the file that is there, or -1 */
};

static int make_folders(const char *path)
{
    scoped_string folder = string_copy(path);
    for (char *slash = folder; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(folder, 0777) < 0 && errno != EEXIST)
            return -1;
        *slash = '/';
    }
    return 0;
}

static int create_temporary(struct upload *upload, const char *folder)
{
    struct stat old;
    scoped_string path = path_join(folder, id_new(UPLOAD_PREFIX).text);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, upload->old < 0 ? 0666 : 0600);
    if (fd < 0)
        return -1;
    upload->temporary = string_copy(path);
    if (upload->old >= 0 && fstat(upload->old, &old) == 0)
        fchmod(fd, old.st_mode & ACCESSPERMS);
    return fd;
}

/* Opening the old file shows whether the program could write it. A link stays, and the file that it
 * leads to is replaced. */
static int prepare(struct upload *upload)
{
    struct stat status;
    if (lstat(upload->path, &status) < 0)
        return errno == ENOENT ? make_folders(upload->path) : -1;
    if ((upload->old = files_open(upload->path, O_WRONLY | O_CREAT)) < 0)
        return -1;
    char *real = S_ISLNK(status.st_mode) ? realpath(upload->path, NULL) : NULL;
    if (real)
        string_replace(&upload->path, real);
    return 0;
}

int upload_begin(const char *path, struct upload **begun)
{
    struct upload *upload = memory_new(sizeof *upload);
    *upload = (struct upload){string_copy(path), NULL, -1};
    int fd = -1;
    if (prepare(upload) == 0) {
        scoped_string folder = path_parent(upload->path);
        fd = create_temporary(upload, folder);
        if (fd < 0 && upload->old >= 0 && (errno == EROFS || errno == EACCES))
            fd = create_temporary(upload, GUEST_HOME);
    }
    int errnum = errno;
    if (fd < 0)
        upload_free(upload);
    else
        *begun = upload;
    errno = errnum;
    return fd;
}

static int copy_part(int from, int to, off_t start, off_t end)
{
    if (lseek(from, start, SEEK_SET) < 0 || lseek(to, start, SEEK_SET) < 0)
        return -1;
    while (start < end) {
        scoped_buffer piece = {0};
        ssize_t got = fd_read_some(from, &piece, MIN(PIECE_BYTES, (size_t)(end - start)));
        if (got <= 0 || fd_write_all(to, buffer_span(&piece)) < 0)
            return -1;
        start += got;
    }
    return 0;
}

/* For a file that cannot be replaced, since it is a mount of its own or its folder is closed. What
 * needs more room goes first, so that a full disk still leaves the old content. */
static int copy_in_place(const struct upload *upload)
{
    scoped_fd from = files_open(upload->temporary, O_RDONLY);
    struct stat old, new;
    if (from < 0 || fstat(from, &new) < 0 || fstat(upload->old, &old) < 0)
        return -1;
    if (copy_part(from, upload->old, old.st_size, new.st_size) < 0) {
        int errnum = errno;
        if (ftruncate(upload->old, old.st_size) == 0)
            errno = errnum;
        return -1;
    }
    if (copy_part(from, upload->old, 0, MIN(old.st_size, new.st_size)) < 0)
        return -1;
    return ftruncate(upload->old, new.st_size);
}

int upload_commit(struct upload *upload)
{
    if (rename(upload->temporary, upload->path) < 0)
        return upload->old < 0 ? -1 : copy_in_place(upload);
    string_replace(&upload->temporary, NULL);
    return 0;
}

void upload_free(struct upload *upload)
{
    if (!upload)
        return;
    if (upload->temporary)
        unlink(upload->temporary);
    fd_close(&upload->old);
    free(upload->temporary);
    free(upload->path);
    free(upload);
}
