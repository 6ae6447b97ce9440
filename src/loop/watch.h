/* Waiting for a descriptor of any kind. Unlike libuv's streams this takes plain files too, and
 * leaves the descriptor's flags alone, since the user's shell may share them. */
#pragma once

#include <stdbool.h>
#include <uv.h>

struct watch;
typedef void watch_callback(void *owner);

/* `event` is UV_READABLE or UV_WRITABLE. `fd` is borrowed, and may have one watch only. */
struct watch *watch_new(uv_loop_t *loop, int fd, int event, watch_callback *callback, void *owner);
/* While it is enabled, the callback runs whenever the descriptor is ready or has failed. */
void watch_enable(struct watch *watch, bool enabled);
/* Runs the callback once before the loop next sleeps, whether the descriptor is ready or not.
 * Unlike defer(), it runs at most once in each iteration of the loop, so a callback that pokes its
 * own watch lets the other descriptors and timers run in between. */
void watch_poke(struct watch *watch);
/* Takes NULL, and is safe in any callback. The descriptor may be closed afterwards. */
void watch_free(struct watch *watch);
