#include "service/sandbox_registry.h"

#include "sandbox/run/run.h"
#include "sandbox/status.h"
#include "service/params.h"

#include <signal.h>
#include <stdlib.h>

/* For an owner that opens one by naming it, besides the one whose name is empty. */
#define NAMED_MAX 16

static int check_named_room(struct operation *operation, struct error *err)
{
    const struct owner *owner = operation->principal.owner;
    if (owner->sandboxes.count - !!map_get(&owner->sandboxes, span_of("")) < NAMED_MAX)
        return 0;
    const char *separator = "";
    const struct sandbox_entry *each;
    error_set(err, ERROR_CONFIG, 0, "no more sandboxes can be opened; use one of these:");
    TAILQ_FOREACH (each, &operation->service->sandboxes.all, link) {
        if (each->owner == owner && each->name[0]) {
            error_append(err, "%s %s", separator, each->name);
            separator = ",";
        }
    }
    return -1;
}

static int check_room(struct operation *operation, const char *name, struct error *err)
{
    const struct owner_policy *policy = operation->principal.owner->policy;
    const struct service *service = operation->service;
    size_t count = service->sandboxes.by_id.count - service->sandboxes.temporary_count;
    if (service->limits && !policy->is_temporary && count >= service->limits->max_sandboxes)
        return refuse(operation, REFUSAL_LIMIT, err,
                      "%zu sandboxes are open, which is the server's limit; close one, or try "
                      "again later",
                      count);
    return policy->opens_on_first_use && name && name[0] ? check_named_room(operation, err) : 0;
}

/* `why` may be NULL. */
static void log_event(const struct sandbox_entry *entry, const char *event, const char *why)
{
    struct service *service = entry->owner->service;
    if (service->limits)
        event_log_add(&service->events, event,
                      json_pack("{ss ss* sO}", "sandbox", entry->id.text, "reason", why, "labels",
                                entry->sandbox->options.labels),
                      NULL);
}

struct sandbox_entry *sandbox_entry_open(struct operation *operation, const char *name,
                                         struct error *err)
{
    struct service *service = operation->service;
    struct owner *owner = operation->principal.owner;
    scoped(options_free) struct options options;
    options_init(&options);
    if (params_read_options(operation, &options, err) < 0 || run_check_options(&options, err) < 0 ||
        check_room(operation, name, err) < 0)
        return NULL;
    struct sandbox_entry *entry = memory_new(sizeof *entry);
    *entry = (struct sandbox_entry){
        .id = id_new("box"),
        .opened_at = timestamp_now(),
        .sandbox = sandbox_new(&service->engine, &options, true),
        .owner = owner,
    };
    sandbox_activity_note_use(&entry->activity, service_now_ms(service));
    entry->name = string_copy(name ? name : entry->id.text);
    TAILQ_INSERT_TAIL(&service->sandboxes.all, entry, link);
    map_set(&service->sandboxes.by_id, span_of(entry->id.text), entry);
    map_set(&owner->sandboxes, span_of(entry->name), entry);
    service->sandboxes.temporary_count += owner->policy->is_temporary;
    log_event(entry, "opened", NULL);
    return entry;
}

static void on_closed(void *owner)
{
    struct sandbox_entry *entry = owner;
    if (entry->closed)
        entry->closed(entry->context);
    free(entry->name);
    free(entry);
}

static void close_if_unused(struct sandbox_entry *entry)
{
    if (!entry->owner && LIST_EMPTY(&entry->users))
        sandbox_close(entry->sandbox, on_closed, entry);
}

void sandbox_entry_close(struct sandbox_entry *entry, const char *why,
                         void (*closed)(void *context), void *context)
{
    struct sandbox_registry *registry = &entry->owner->service->sandboxes;
    log_event(entry, "closed", why);
    TAILQ_REMOVE(&registry->all, entry, link);
    map_remove(&registry->by_id, span_of(entry->id.text), entry);
    map_remove(&entry->owner->sandboxes, span_of(entry->name), entry);
    registry->temporary_count -= entry->owner->policy->is_temporary;
    entry->owner = NULL;
    entry->closed = closed;
    entry->context = context;
    struct sandbox_user *user;
    LIST_FOREACH (user, &entry->users, link)
        operation_cancel(user->operation, SIGINT);
    close_if_unused(entry);
}

void sandbox_entry_add_user(struct sandbox_entry *entry, struct sandbox_user *user)
{
    LIST_INSERT_HEAD(&entry->users, user, link);
}

void sandbox_entry_remove_user(struct sandbox_entry *entry, struct sandbox_user *user)
{
    LIST_REMOVE(user, link);
    close_if_unused(entry);
}

bool sandbox_entry_is_in_use(const struct sandbox_entry *entry)
{
    return !LIST_EMPTY(&entry->users) || sandbox_is_busy(entry->sandbox);
}

json_t *sandbox_entry_describe(const struct sandbox_entry *entry)
{
    // clang-format off
    return json_pack("{ss ss ss ss sO so}",
        "id", entry->id.text,
        "front", entry->owner->policy->front,
        "status", sandbox_is_busy(entry->sandbox) ? "busy" : "idle",
        "opened_at", entry->opened_at.text,
        "labels", entry->sandbox->options.labels,
        "stats", sandbox_describe_usage(entry->sandbox));
    // clang-format on
}

struct sandbox_entry *sandbox_registry_find(const struct service *service, const char *id)
{
    return map_get(&service->sandboxes.by_id, span_of(id));
}

void sandbox_registry_close_all(struct service *service)
{
    for (struct sandbox_entry *entry; (entry = map_any(&service->sandboxes.by_id));)
        sandbox_entry_close(entry, "shutdown", NULL, NULL);
}

int sandbox_refuse_unknown(struct operation *operation, struct error *err)
{
    operation->refusal = REFUSAL_NOT_FOUND;
    if (operation->principal.owner->policy->names_sandboxes)
        return fail(err, 0, "the sandbox is closed");
    return fail(err, 0, "no sandbox '%.100s' is open; it may have expired",
                operation->request->target);
}
