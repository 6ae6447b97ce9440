#include "loop/watch.h"

#include "base/memory.h"

#include <fcntl.h>
#include <stdlib.h>

struct watch {
    uv_poll_t poll;
    uv_idle_t idle; /* for pokes, and for plain files, which are always ready */
    int event, open_handles;
    bool pollable, enabled;
    watch_callback *callback;
    void *owner;
};

struct watch *watch_new(uv_loop_t *loop, int fd, int event, watch_callback *callback, void *owner)
{
    struct watch *watch = memory_new(sizeof *watch);
    *watch = (struct watch){.event = event, .callback = callback, .owner = owner};
    int flags = fcntl(fd, F_GETFL);
    watch->pollable = uv_poll_init(loop, &watch->poll, fd) == 0;
    fcntl(fd, F_SETFL, flags);
    uv_idle_init(loop, &watch->idle);
    watch->poll.data = watch->idle.data = watch;
    watch->open_handles = 1 + watch->pollable;
    return watch;
}

static void on_idle(uv_idle_t *handle)
{
    struct watch *watch = handle->data;
    if (watch->pollable || !watch->enabled)
        uv_idle_stop(handle);
    watch->callback(watch->owner);
}

static void on_poll(uv_poll_t *handle, int status, int events)
{
    struct watch *watch = handle->data;
    /* libuv stops watching on an error, though there may be data left to read. */
    if (status < 0)
        uv_poll_start(handle, watch->event, on_poll);
    watch->callback(watch->owner);
}

void watch_enable(struct watch *watch, bool enabled)
{
    if (watch->enabled == enabled)
        return;
    watch->enabled = enabled;
    if (watch->pollable && enabled)
        uv_poll_start(&watch->poll, watch->event, on_poll);
    else if (watch->pollable)
        uv_poll_stop(&watch->poll);
    else if (enabled)
        uv_idle_start(&watch->idle, on_idle);
    else
        uv_idle_stop(&watch->idle);
}

void watch_poke(struct watch *watch)
{
    uv_idle_start(&watch->idle, on_idle);
}

static void on_closed(uv_handle_t *handle)
{
    struct watch *watch = handle->data;
    if (--watch->open_handles == 0)
        free(watch);
}

void watch_free(struct watch *watch)
{
    if (!watch)
        return;
    if (watch->pollable)
        uv_close((uv_handle_t *)&watch->poll, on_closed);
    uv_close((uv_handle_t *)&watch->idle, on_closed);
}
