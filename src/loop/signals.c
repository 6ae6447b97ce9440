#include "loop/signals.h"

#include "base/memory.h"

#include <stdlib.h>

static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};

struct signals {
    uv_signal_t handles[COUNT(numbers)];
    size_t closed;
    signal_callback *callback;
    void *owner;
};

static void on_signal(uv_signal_t *handle, int signal_number)
{
    struct signals *signals = handle->data;
    signals->callback(signals->owner, signal_number);
}

struct signals *signals_new(uv_loop_t *loop, signal_callback *callback, void *owner)
{
    struct signals *signals = memory_new(sizeof *signals);
    signals->callback = callback;
    signals->owner = owner;
    for (size_t i = 0; i < COUNT(numbers); i++) {
        struct sigaction before;
        sigaction(numbers[i], NULL, &before);
        uv_signal_init(loop, &signals->handles[i]);
        signals->handles[i].data = signals;
        if (numbers[i] != SIGHUP || before.sa_handler != SIG_IGN)
            uv_signal_start(&signals->handles[i], on_signal, numbers[i]);
    }
    return signals;
}

static void on_closed(uv_handle_t *handle)
{
    struct signals *signals = handle->data;
    if (++signals->closed == COUNT(numbers))
        free(signals);
}

void signals_free(struct signals *signals)
{
    for (size_t i = 0; i < COUNT(numbers); i++)
        uv_close((uv_handle_t *)&signals->handles[i], on_closed);
}
