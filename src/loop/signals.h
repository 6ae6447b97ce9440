/* The signals that ask a front to stop: SIGINT, SIGTERM and SIGHUP. */
#pragma once

#include <uv.h>

struct signals;
typedef void signal_callback(void *owner, int signal_number);

/* Leaves SIGHUP alone if it is ignored, as under nohup. */
struct signals *signals_new(uv_loop_t *loop, signal_callback *callback, void *owner);
/* Gives them back their default action. Safe in any callback. */
void signals_free(struct signals *signals);
