#include "backend/native/template.h"

#include "base/fd.h"
#include "base/path.h"
#include "jail/assets.h"
#include "jail/forkserver/server.h"
#include "jail/mount/base_fs.h"
#include "runtime/node_find.h"
#include "runtime/python_find.h"
#include "wire/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIBRARY ASSET_FOLDER "/forkserver.so"
#define IMPORT_PATIENCE_MS 120000
#define MOUNTS_MAX 64 /* each is a message that must fit a socket's buffer */

/* The template lacks the mounts, so it must be that they make no difference to how Python starts.
 */
static bool mounts_bear_on_python(const struct sandbox_spec *spec, const struct launch *launch)
{
    for (const struct mount_spec *mount = spec->mounts; mount < spec->mounts + spec->mount_count;
         mount++) {
        if (path_within(mount->guest, GUEST_HOME) ||
            path_within(mount->guest, GUEST_SHARED_PACKAGES))
            return true;
        for (const struct mount_step *step = launch->plan.steps;
             step < launch->plan.steps + launch->plan.count; step++) {
            if (step->kind != STEP_SCRATCH &&
                (path_within(mount->guest, step->path) || path_within(step->path, mount->guest)))
                return true;
        }
    }
    return false;
}

static bool is_covered(const struct mount_plan *plan, const char *path)
{
    for (size_t i = 0; i < plan->count; i++) {
        if (path_within(path, plan->steps[i].path))
            return true;
    }
    return false;
}

/* A sandbox covers all that is writable or tells of processes, and so must put back what was
 * within. And a cover may have fallen off its host file since. */
static void list_private_steps(const struct mount_plan *plan, struct mount_plan *steps)
{
    for (const struct mount_step *step = plan->steps; step < plan->steps + plan->count; step++) {
        bool is_private = step->kind == STEP_SCRATCH || step->kind == STEP_PROC ||
                          step->kind == STEP_DEVPTS || step->kind == STEP_HIDE;
        if (step->kind == STEP_BIND && is_covered(steps, step->path))
            mount_plan_add(steps, STEP_BIND, step->path, step->path,
                           0); /* from the template's root */
        else if (is_private || is_covered(steps, step->path))
            mount_plan_add(steps, step->kind, step->path, step->source, step->flags);
    }
}

/* The kernel lets a sandbox mount a /proc only where another is there already, with no cover on. */
static void vacate_proc(struct mount_plan *plan)
{
    struct mount_plan kept = {0};
    for (struct mount_step *step = plan->steps; step < plan->steps + plan->count; step++) {
        if (step->kind == STEP_PROC)
            step->flags |= STEP_VACANT;
        if (step->kind == STEP_PROC || !path_within(step->path, "/proc"))
            mount_plan_add_beneath(&kept, "", step);
    }
    mount_plan_free(plan);
    *plan = kept;
}

/* The root will be read-only by the time that a sandbox needs them. */
static void plan_mount_points(struct mount_plan *plan, const struct sandbox_spec *spec)
{
    for (size_t i = 0; i < spec->mount_count; i++) {
        struct stat source;
        bool is_file = stat(spec->mounts[i].host, &source) == 0 && S_ISREG(source.st_mode);
        mount_plan_add(plan, is_file ? STEP_FILE : STEP_FOLDER, spec->mounts[i].guest, "", 0);
    }
}

static int plan_template(struct template *template, struct launch *launch,
                         const struct sandbox_spec *spec, struct error *err)
{
    struct instance *instance = &template->cell.instance;
    struct mount_plan *plan = &launch->plan;
    if (spec->rootfs || spec->mount_count > MOUNTS_MAX)
        return fail(err, 0, "a rootfs may have another libc, or there are too many mounts");
    base_fs_plan_host(plan);
    base_fs_plan(plan, spec);
    struct found_python python;
    if (python_plan(plan, spec, &python, err) < 0)
        return -1;
    instance->python = python.path;
    free(python.why_none);
    if (node_plan(plan, spec, err) < 0)
        return -1;
    if (!python.path || python.is_writable || mounts_bear_on_python(spec, launch))
        return fail(err, 0, "there is no interpreter, or a mount bears on it");
    list_private_steps(plan, &template->private_steps);
    vacate_proc(plan);
    plan_mount_points(plan, spec);
    mount_plan_add_content(plan, LIBRARY, embedded_content(asset_forkserver));
    return 0;
}

static void launch_interpreter(struct launch *launch, const char *python)
{
    strings_free(&launch->argv);
    strings_add(&launch->argv, string_copy(python));
    strings_add(&launch->argv, string_copy(ASSET_PYTHON "/_cloche_template.py"));
    strings_add(&launch->argv, string_copy(LIBRARY));
    launch->guest = -1;
    /* Or its sandboxes would end with it, and could not be the engine's children. */
    launch->namespaces &= ~(unsigned long)CLONE_NEWPID;
    launch->has_network = false;
    launch->lockdown = (struct lockdown){
        .extent = LOCK_FOR_TEMPLATE, .processes = RLIM_INFINITY, .descriptors = RLIM_INFINITY};
}

static int await_imports(struct template *template, struct error *err)
{
    struct pollfd control = {template->cell.instance.from_guest, POLLIN, 0};
    char message[sizeof FORKSERVER_READY] = "";
    if (TEMP_FAILURE_RETRY(poll(&control, 1, IMPORT_PATIENCE_MS)) <= 0 ||
        read(control.fd, message, sizeof message - 1) < 0 || strcmp(message, FORKSERVER_READY) != 0)
        return fail(err, 0, "its interpreter did not start, or an import failed");
    template->host_proc = open("/proc", O_PATH | O_CLOEXEC);
    if (template->host_proc < 0)
        return fail(err, errno, "cannot open /proc");
    return verify_template_state(template->cell.first.pid, &template->confinement, err);
}

static void template_stop(struct template *template)
{
    fd_close(&template->host_proc);
    mount_plan_free(&template->private_steps);
    cell_destroy(&template->cell.instance);
}

static struct template *template_start(const void *host, const struct sandbox_spec *spec,
                                       template_environment *environment, const void *context,
                                       struct error *err)
{
    struct template *template = cell_new(sizeof *template);
    template->host = host;
    template->without_cgroups = *template->host;
    template->without_cgroups.cgroups.count = 0;
    template->host_proc = -1;
    struct sandbox_spec lenient = *spec;
    lenient.strict = false;
    scoped(launch_free) struct launch launch;
    launch_init(&launch, host, spec);
    if (host_check(host, spec, err) == 0 && plan_template(template, &launch, spec, err) == 0) {
        launch_interpreter(&launch, template->cell.instance.python);
        environment(context, &template->cell.instance, &launch.env);
        if (cell_start(&template->cell, &template->without_cgroups, &launch, &lenient, err) == 0 &&
            await_imports(template, err) == 0)
            return template;
    }
    template_stop(template);
    return NULL;
}

const struct template_ops native_templates = {template_start, template_fork, template_stop};
