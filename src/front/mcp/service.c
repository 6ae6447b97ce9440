#include "front/mcp/errand.h"
#include "sandbox/options/writable_check.h"
#include "sandbox/run/run.h"

#include <stdlib.h>
#include <string.h>

/* Many clients give up on a call after a minute. */
#define DEFAULT_TIMEOUT_MS 50000
#define NAMED_DESKS_MAX 16

int service_read_options(const struct mcp_service *service, struct options *options,
                         struct error *err)
{
    options->timeout_ms = DEFAULT_TIMEOUT_MS;
    return service->setup->apply_options(service->setup->owner, options, err);
}

int service_read_gate(const struct mcp_service *service, struct gate_settings *gate,
                      struct error *err)
{
    gate->tools.may_have_changed = true;
    return service->setup->apply_gate(service->setup->owner, gate, err);
}

static int check_room(const struct mcp_service *service, struct error *err)
{
    size_t count = 0;
    error_set(err, ERROR_CONFIG, 0, "no more sandboxes can be opened; use one of these:");
    for (struct desk *desk = LIST_FIRST(&service->desks); desk; desk = LIST_NEXT(desk, others)) {
        if (desk->name[0])
            error_append(err, "%s %s", count++ ? "," : "", desk->name);
    }
    return count < NAMED_DESKS_MAX ? 0 : -1;
}

struct desk *service_desk(struct mcp_service *service, const char *name, bool *is_new,
                          struct error *err)
{
    struct desk *desk = LIST_FIRST(&service->desks);
    while (desk && strcmp(desk->name, name) != 0)
        desk = LIST_NEXT(desk, others);
    if (desk)
        return desk;
    scoped(options_free) struct options options;
    options_init(&options);
    if ((name[0] && check_room(service, err) < 0) ||
        (service->overseer && service->overseer->check_room(service->setup->owner, err) < 0) ||
        service_read_options(service, &options, err) < 0)
        return NULL;
    desk = memory_new(sizeof *desk);
    desk->name = string_copy(name);
    desk->sandbox = sandbox_new(service->engine, &options, true);
    TAILQ_INIT(&desk->turns);
    LIST_INSERT_HEAD(&service->desks, desk, others);
    if (service->overseer)
        service->overseer->opened(service->setup->owner, desk->sandbox);
    *is_new = true;
    return desk;
}

static int check_settings(const struct mcp_service *service, struct error *err)
{
    scoped(options_free) struct options options;
    scoped(gate_settings_free) struct gate_settings gate;
    options_init(&options);
    gate_settings_init(&gate);
    if (service_read_options(service, &options, err) < 0 || run_check_options(&options, err) < 0 ||
        service->setup->apply_gate(service->setup->owner, &gate, err) < 0 ||
        gate_settings_finish(&gate, err) < 0)
        return -1;
    return writable_check(&gate, &options.spec, err);
}

struct mcp_service *mcp_service_new(struct engine *engine, const struct mcp_setup *setup,
                                    struct error *err)
{
    struct mcp_service model = {.engine = engine, .setup = setup};
    if (check_settings(&model, err) < 0)
        return NULL;
    struct mcp_service *service = memory_new(sizeof *service);
    *service = model;
    TAILQ_INIT(&service->errands);
    history_init(&service->history);
    return service;
}

void mcp_service_oversee(struct mcp_service *service, const struct mcp_overseer *overseer,
                         bool keeps_sandboxes)
{
    service->overseer = overseer;
    service->keeps_no_sandbox = !keeps_sandboxes;
}

bool mcp_service_remembers(const struct mcp_service *service, const char *run)
{
    return history_find(&service->history, run) != NULL;
}

static void close_desks(struct mcp_service *service)
{
    for (struct desk *desk; (desk = LIST_FIRST(&service->desks));) {
        LIST_REMOVE(desk, others);
        if (service->overseer)
            service->overseer->closing(service->setup->owner, desk->sandbox);
        history_leave_session(&service->history, desk->sandbox);
        sandbox_close(desk->sandbox, NULL, NULL);
        free(desk->name);
        free(desk);
    }
}

void service_leave_when_idle(struct mcp_service *service)
{
    if (!TAILQ_EMPTY(&service->errands))
        return;
    if (service->is_closing || service->keeps_no_sandbox)
        close_desks(service);
    if (!service->is_closing)
        return;
    history_free(&service->history);
    free(service);
}

void mcp_service_close(struct mcp_service *service)
{
    struct errand *errand = TAILQ_FIRST(&service->errands);
    for (; errand; errand = TAILQ_NEXT(errand, others))
        errand_cancel(errand);
    service->is_closing = true;
    service_leave_when_idle(service);
}
