#include "front/cli/foreground.h"

#include "front/cli/job_control.h"
#include "gate/approval/terminal.h"
#include "service/owner.h"

int foreground_begin(struct foreground *foreground, const struct config *config,
                     const struct service_request *request, signal_callback *on_signal,
                     struct error *err)
{
    static const struct owner_policy policy = {"cli", .title = "command-line"};
    struct service *service = &foreground->service;
    if (service_init(service, config, err) < 0)
        return -1;
    job_control_start();
    struct principal principal = {RIGHT_RUN | RIGHT_HOST, owner_new(service, &policy)};
    foreground->signals = signals_new(&service->engine.loop, on_signal, foreground);
    foreground->operation = service_call(service, principal, request);
    owner_release(principal.owner);
    return 0;
}

void foreground_end(struct foreground *foreground)
{
    foreground->operation = NULL;
    signals_free(foreground->signals);
}

void foreground_prepare_gate(void *context, struct gate_settings *gate)
{
    scoped_string terminal = terminal_find();
    if (terminal && gate_settings_may_ask(gate) && !gate_settings_callback(gate, CALLBACK_APPROVER))
        gate_settings_set_callback(gate, CALLBACK_APPROVER, "terminal", &terminal_provider,
                                   terminal_new(terminal));
}
