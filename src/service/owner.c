#include "service/owner.h"

#include "service/service.h"

#include <stdlib.h>

struct owner *owner_new(struct service *service, const struct owner_policy *policy)
{
    struct owner *owner = memory_new(sizeof *owner);
    *owner = (struct owner){service, policy, .holders = 1};
    run_store_init(&owner->runs, policy->is_shared ? service->limits->idle_ms : 0);
    return owner;
}

struct owner *owner_hold(struct owner *owner)
{
    owner->holders++;
    return owner;
}

void owner_release(struct owner *owner)
{
    if (--owner->holders)
        return;
    for (struct sandbox_entry *entry; (entry = map_any(&owner->sandboxes));)
        sandbox_entry_close(entry, "ended", NULL, NULL);
    run_store_free(&owner->runs);
    free(owner);
}

struct sandbox_entry *owner_find_sandbox(const struct owner *owner, const char *target)
{
    return owner->policy->names_sandboxes ? map_get(&owner->sandboxes, span_of(target))
                                          : sandbox_registry_find(owner->service, target);
}
