#include "service/service.h"

#include "sandbox/options/writable_check.h"
#include "sandbox/pool/manager.h"
#include "sandbox/run/run.h"

int service_init(struct service *service, const struct config *config, struct error *err)
{
    *service = (struct service){.config = config};
    TAILQ_INIT(&service->sandboxes.all);
    TAILQ_INIT(&service->admission.queue);
    TAILQ_INIT(&service->approvals.pending);
    TAILQ_INIT(&service->runs.live);
    TAILQ_INIT(&service->runs.ended);
    return engine_init(&service->engine, err);
}

int service_check(struct service *service, struct error *err)
{
    scoped(options_free) struct options options;
    scoped(gate_settings_free) struct gate_settings gate;
    options_init(&options);
    gate_settings_init(&gate);
    if (config_apply_options(service->config, &options, err) < 0 ||
        run_check_options(&options, err) < 0 ||
        config_apply_gate(service->config, &gate, err) < 0 || gate_settings_finish(&gate, err) < 0)
        return -1;
    service->is_checked = true;
    return writable_check(&gate, &options.spec, err);
}

int service_start_server(struct service *service, const struct server_limits *limits,
                         struct error *err)
{
    scoped(options_free) struct options options;
    options_init(&options);
    pool_manager_open(&service->engine, false);
    if (service_check(service, err) < 0 || config_apply_options(service->config, &options, err) < 0)
        return -1;
    if (limits->ready_count &&
        !pool_reserve(&service->engine, &options, limits->ready_count, NULL, NULL, err))
        return -1;
    service->limits = limits;
    service->is_serving = true;
    metrics_init(&service->metrics, options.labels);
    event_log_init(&service->events, &service->engine.loop, limits->log_fd);
    return 0;
}

void service_stop(struct service *service)
{
    sandbox_registry_close_all(service);
    pool_manager_close(&service->engine);
    if (service->is_serving)
        event_log_close(&service->events);
    service->is_serving = false;
}

void service_run(struct service *service)
{
    engine_run(&service->engine);
    run_registry_free(&service->runs);
    event_log_free(&service->events);
    metrics_free(&service->metrics);
}
