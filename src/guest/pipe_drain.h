/* The output pipes of turns that are over. Background processes still write to them, and must
 * neither block nor get SIGPIPE, so they are read and discarded until the last writer has gone. */
#pragma once

/* `drain_fd` is an epoll, which is readable whenever pipe_drain_read has work. Takes ownership of
 * `fd`. */
void pipe_drain_add(int drain_fd, int fd);
void pipe_drain_read(int drain_fd);
