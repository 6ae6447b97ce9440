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

void plan_free(struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        free(plan->steps[i].path);
        free(plan->steps[i].source);
        fd_close(&plan->steps[i].tree);
    }
    free(plan->steps);
    *plan = (struct plan){0};
}
