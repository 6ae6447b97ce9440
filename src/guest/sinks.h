/* The output pipes of turns that are over. Background processes still write to them, and must
 * neither block nor get SIGPIPE, so they are read to nowhere until the last writer has gone. */
#pragma once

/* Returns a descriptor that is readable whenever sinks_drain has work, or -1. */
int sinks_new(void);
/* Takes ownership of `fd`. */
void sinks_add(int sinks, int fd);
void sinks_drain(int sinks);
