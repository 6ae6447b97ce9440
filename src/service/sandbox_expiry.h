/* When a server's sandbox counts as idle: no request has used it for `idle_ms`, and no background
 * job has been seen in it for as long. Only its guest can see those, and so is asked now and then.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct owner;
struct service;

/* Times are the service's. */
struct sandbox_activity {
    uint64_t used_at_ms;   /* by a request */
    uint64_t active_at_ms; /* by a request or a job */
    uint64_t asked_at_ms;  /* of the last question to its guest */
    uint64_t clear_at_ms;  /* of the last question to which the answer was that there is no job */
    bool is_asking;
};

void sandbox_activity_note_use(struct sandbox_activity *activity, uint64_t now_ms);

/* Closes the idle sandboxes, but for those whose owners name them, which end with their owners. */
void sandboxes_expire(struct service *service);
bool owner_has_only_idle_sandboxes(const struct owner *owner);
/* False only if each of its sandboxes has been found without one since it was last used. */
bool owner_may_have_jobs(const struct owner *owner);
