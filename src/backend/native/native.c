/* The native back end: namespaces, Landlock, seccomp and cgroups, with no daemon and no root. */
#include "backend/native/jail_instance.h"

static struct instance *native_start(const void *host, const struct sandbox_spec *spec,
                                     struct error *err)
{
    struct jail_instance *jailed = jail_instance_new(sizeof *jailed);
    scoped(launch_free) struct launch launch;
    launch_init(&launch, host, spec);
    if (jail_instance_plan(jailed, &launch.plan, spec, &launch.argv, err) < 0 ||
        jail_start(&jailed->jail, host, &launch, spec, err) < 0 ||
        jail_instance_connect(jailed, host, spec, err) < 0 ||
        (spec->rootfs && jail_instance_await_handshake(jailed, -1, spec, err) < 0)) {
        jail_instance_destroy(&jailed->instance);
        return NULL;
    }
    return &jailed->instance;
}

const struct backend native_backend = {
    .name = "native",
    .prepare = jail_instance_prepare,
    .release = jail_instance_release,
    .start = native_start,
    .destroy = jail_instance_destroy,
    .watch = jail_instance_watch,
    .unwatch = jail_instance_unwatch,
    .measure = jail_instance_measure,
    .kill = jail_instance_kill,
    .suspend = jail_instance_suspend,
    .resume = jail_instance_resume,
    .templates = &native_templates,
};
