#include "backend/native/plan.h"

#include "base/fd.h"

#include <stdlib.h>
#include <string.h>

void plan_add(struct plan *plan, enum step_kind kind, const char *path, const char *source,
              unsigned flags)
{
    plan->steps = memory_resize(plan->steps, plan->count + 1, sizeof *plan->steps);
    struct step *step = &plan->steps[plan->count++];
    *step = (struct step){
        .kind = kind,
        .flags = flags,
        .path = string_copy(path),
        .source = source ? string_copy(source) : NULL,
        .tree = -1,
    };
    step->name = step->path;
}

void plan_add_content(struct plan *plan, const char *path, struct span content)
{
    plan_add(plan, STEP_FILE, path, NULL, 0);
    plan->steps[plan->count - 1].content = content;
}

void plan_add_beneath(struct plan *plan, const char *folder, struct step *step)
{
    scoped_string path = string_format("%s%s", folder, step->path);
    plan_add(plan, step->kind, path, step->source, step->flags);
    struct step *moved = &plan->steps[plan->count - 1];
    moved->name = moved->path + strlen(folder);
    moved->content = step->content;
    moved->tree = fd_take(&step->tree);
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
