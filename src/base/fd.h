/* File descriptors and small files. Failure is -1 with errno set. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

#define scoped_fd scoped(fd_close) int
#define FD_PASS_MAX 6

/* Closes `*fd` unless it is negative, and sets it to -1. Keeps errno. */
void fd_close(int *fd);
/* Moves the descriptor out of `*fd`. */
int fd_take(int *fd);

/* Much code treats a file that it cannot open as absent, and carries on. That is wrong if the
 * process has only run out of descriptors, so each thread remembers such a failure, as it does
 * errno. Pass any result whose failure you ignore through fd_noted. error_set and the file_
 * functions note theirs already. */
int fd_noted(int result);
void fd_note_error(int errnum);
/* Returns EMFILE or ENFILE if one has been noted since the last call, or else 0. */
int fd_take_shortage(void);

int fd_write_all(int fd, struct span bytes);
/* One read of at most `limit` bytes, added to `into`. */
ssize_t fd_read_some(int fd, struct buffer *into, size_t limit);
/* Reads to the end. Fails with EFBIG past `limit` bytes. */
int fd_read_all(int fd, struct buffer *into, size_t limit);

/* A message with up to FD_PASS_MAX descriptors. Neither function allocates.
 * fd_receive fills the unused places of `fds` with -1. */
int fd_send(int socket, struct span message, const int *fds, size_t count);
ssize_t fd_receive(int socket, void *message, size_t size, int fds[FD_PASS_MAX]);

int file_read(int dir, const char *path, struct buffer *into, size_t limit);
/* Writes to a file that exists, as those of /proc and cgroups do. */
int file_write(int dir, const char *path, const char *text);
/* The number after `key` at the start of a line; an empty key is the first line. For the small
 * files of the kernel, which come whole in one read. */
int file_read_number(int dir, const char *path, const char *key, uint64_t *number);
