#include "jail/mount/plan.h"

#include "base/fd.h"

#include <stdlib.h>
#include <string.h>

void mount_plan_add(struct mount_plan *plan, enum step_kind kind, const char *path,
                    const char *source, unsigned flags)
{
    plan->steps = memory_grow(plan->steps, plan->count, sizeof *plan->steps);
    struct mount_step *step = &plan->steps[plan->count++];
    *step = (struct mount_step){
        .kind = kind,
        .flags = flags,
        .path = string_copy(path),
        .source = source ? string_copy(source) : NULL,
        .tree = -1,
    };
    step->name = step->path;
}

void mount_plan_add_content(struct mount_plan *plan, const char *path, struct span content)
{
    mount_plan_add(plan, STEP_FILE, path, NULL, 0);
    plan->steps[plan->count - 1].content = content;
}

void mount_plan_add_beneath(struct mount_plan *plan, const char *folder, struct mount_step *step)
{
    scoped_string path = string_format("%s%s", folder, step->path);
    mount_plan_add(plan, step->kind, path, step->source, step->flags);
    struct mount_step *moved = &plan->steps[plan->count - 1];
    moved->name = moved->path + strlen(folder);
    moved->content = step->content;
    moved->tree = fd_take(&step->tree);
}

void mount_plan_truncate(struct mount_plan *plan, size_t count)
{
    while (plan->count > count) {
        struct mount_step *step = &plan->steps[--plan->count];
        free(step->path);
        free(step->source);
        fd_close(&step->tree);
    }
}

void mount_plan_free(struct mount_plan *plan)
{
    mount_plan_truncate(plan, 0);
    free(plan->steps);
    *plan = (struct mount_plan){0};
}
