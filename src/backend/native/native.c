#include "backend/native/native.h"

#include "backend/native/template.h"

void native_note_gaps(struct cell *cell)
{
    if (!cell->has_proc)
        strings_add(&cell->instance.notes,
                    string_copy("/proc is absent, because the container that Cloche runs in masks "
                                "its own; --security-opt systempaths=unconfined brings it back."));
}

static struct instance *native_start(const void *host, const struct sandbox_spec *spec,
                                     struct error *err)
{
    struct cell *cell = cell_new(sizeof *cell);
    scoped(launch_free) struct launch launch;
    launch_init(&launch, host, spec);
    if (cell_plan(cell, &launch.plan, spec, &launch.argv, err) < 0 ||
        cell_start(cell, host, &launch, spec, err) < 0 ||
        (spec->rootfs && cell_await_greeting(cell, -1, spec, err) < 0)) {
        cell_destroy(&cell->instance);
        return NULL;
    }
    native_note_gaps(cell);
    return &cell->instance;
}

const struct backend native_backend = {
    .name = "native",
    .prepare = cell_prepare,
    .release = cell_release,
    .start = native_start,
    .destroy = cell_destroy,
    .watch = cell_watch,
    .unwatch = cell_unwatch,
    .measure = cell_measure,
    .kill = cell_kill,
    .templates = &native_templates,
};
