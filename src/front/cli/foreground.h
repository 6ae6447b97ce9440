/* One operation in the foreground, for the user at this process's standard streams. */
#pragma once

#include "loop/signals.h"
#include "service/service.h"

/* At the start of the sink's context. */
struct foreground {
    struct service service;
    struct operation *operation; /* NULL once foreground_end has been called */
    struct signals *signals;
};

/* Begins the request. `on_signal` gets the foreground. Unless this fails, the sink's `finished`
 * must call foreground_end, and the caller service_run. */
int foreground_begin(struct foreground *foreground, const struct config *config,
                     const struct service_request *request, signal_callback *on_signal,
                     struct error *err);
void foreground_end(struct foreground *foreground);
/* A sink's `prepare_gate`: asks at the terminal, if there is one and no other approver. */
void foreground_prepare_gate(void *context, struct gate_settings *gate);
