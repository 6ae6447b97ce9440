#include "backend/native/plan.h"

#include "base/fd.h"

#include <stdlib.h>

void plan_add(struct plan *plan, enum step_kind kind, const char *path, const char *source,
              unsigned flags)
{
    plan->steps = memory_resize(plan->steps, plan->count + 1, sizeof *plan->steps);
    plan->steps[plan->count++] = (struct step){
        .kind = kind,
        .flags = flags,
        .path = string_copy(path),
        .source = source ? string_copy(source) : NULL,
        .tree = -1,
    };
}

void plan_truncate(struct plan *plan, size_t count)
{
    while (plan->count > count) {
        struct step *step = &plan->steps[--plan->count];
        free(step->path);
        free(step->source);
        fd_close(&step->tree);
    }
}

void plan_free(struct plan *plan)
{
    plan_truncate(plan, 0);
    free(plan->steps);
    *plan = (struct plan){0};
}
