#include "backend/docker/docker.h"

#include "backend/docker/binds.h"
#include "backend/docker/container.h"
#include "backend/docker/hardening.h"
#include "backend/docker/usage.h"
#include "backend/docker/volumes.h"
#include "backend/handshake.h"
#include "base/fd.h"
#include "jail/assets.h"
#include "jail/mount/bind_mounts.h"
#include "jail/process.h"
#include "wire/protocol.h"
#include "json/value.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOBODY 65534
/* A daemon gains nothing from more, and would keep each waiting past our patience. */
#define STARTS_AT_ONCE 8

struct docker_host {
    struct asset_volume kit;
    uv_sem_t *starts;
};

struct docker {
    struct instance instance;
    struct container container;
    struct container_usage gauge;
    struct process guest; /* if the daemon is on this host */
};

/* What is known while a sandbox starts. */
struct order {
    const struct asset_volume *kit;
    const struct sandbox_spec *spec;
    struct image image;
    struct sandbox_user user;
    struct strings flags, setup_steps, facts;
};

static void order_reset(struct order *order)
{
    strings_free(&order->flags);
    strings_free(&order->setup_steps);
    strings_free(&order->facts);
}

static void order_free(struct order *order)
{
    order_reset(order);
    image_free(&order->image);
}

static void order_begin(struct order *order)
{
    order_reset(order);
    hardening_add(&order->flags, order->spec);
    volumes_mount(order->kit, &order->image, &order->flags, &order->setup_steps);
}

/* The volumes are most often there, so they are filled only after a start has failed. */
static int run_order(struct order *order, struct container *container, struct error *err)
{
    strings_add(&order->flags, string_copy(order->image.id));
    for (size_t i = 0; i < order->setup_steps.count; i++)
        strings_add(&order->flags, string_copy(order->setup_steps.items[i]));
    if (container_start(container, &order->flags, &order->facts, err) == 0)
        return 0;
    container_remove(container);
    strings_free(&order->facts);
    if (volumes_fill(order->kit, &order->image, err) < 0)
        return -1;
    return container_start(container, &order->flags, &order->facts, err);
}

static void read_ids(const char *text, struct sandbox_user *user)
{
    char *rest;
    user->uid = (uid_t)strtoul(text, &rest, 10);
    user->gid = *rest ? (gid_t)strtoul(rest + 1, NULL, 10) : user->uid;
}

/* Only a container can say what a USER that is a name stands for. */
static int ask_for_ids(struct order *order, struct error *err)
{
    scoped(container_remove) struct container container = {0};
    order_begin(order);
    if (run_order(order, &container, err) < 0)
        return -1;
    const char *ids = handshake_field(&order->facts, HANDSHAKE_UID, 0);
    read_ids(ids ? ids : "0", &order->user);
    return 0;
}

/* A normal user's files can be shared only with that user. Root's are id-mapped, to any. */
static int choose_user(struct order *order, struct error *err)
{
    const char *named = order->image.user;
    struct sandbox_user *user = &order->user;
    if (order->spec->mount_count && geteuid() != 0) {
        *user = (struct sandbox_user){.uid = geteuid(), .gid = getegid()};
        return 0;
    }
    if (!named[strspn(named, "0123456789:")])
        read_ids(named, user);
    else if (strcmp(named, "root") != 0 && ask_for_ids(order, err) < 0)
        return -1;
    *user = (struct sandbox_user){
        .uid = user->uid ? user->uid : NOBODY,
        .gid = user->uid && user->gid ? user->gid : NOBODY,
        .is_dedicated = true,
        .is_served_by_root = order->spec->under_gvisor,
    };
    return 0;
}

static void add_errands(struct strings *setup_steps, const struct sandbox_spec *spec)
{
    strings_add_format(setup_steps, SETUP_FOLDER "=" GUEST_TMPDIR);
    if (!spec_mounts_at(spec, GUEST_WORKSPACE))
        strings_add_format(setup_steps, SETUP_SEED "=" ASSET_SEED);
    handshake_ask_python(setup_steps, spec);
    strings_add_format(setup_steps, SETUP_METER "=%" PRIu64, spec->pids);
    if (!spec->under_gvisor)
        strings_add_format(setup_steps, SETUP_CGROUP "=/sys/fs/cgroup");
    strings_add_format(setup_steps, SETUP_FILTER "=" ASSET_FILTER);
}

static json_t *describe_layers(const struct order *order, const struct container_usage *gauge)
{
    bool under_gvisor = order->spec->under_gvisor;
    const char *version = handshake_field(&order->facts, SETUP_CGROUP, 0);
    const char *cgroup = cgroup_parents_layer(&gauge->cgroups, CONTROLLER_MEMORY);
    if (!cgroup)
        cgroup = !version || version[0] == '0' ? "cgroup"
                 : version[0] == '1'           ? cgroup_v1.layer
                                               : cgroup_v2.layer;
    // clang-format off
    return json_pack("{ss ss si ss ss ss ss ss}",
        "backend", under_gvisor ? "gvisor" : "docker",
        "seccomp", "allow-list", "landlock", 0, "network", "none", "proc", "private",
        "memory", cgroup, "cpu", cgroup, "pids", under_gvisor ? "gvisor" : cgroup);
    // clang-format on
}

static void advise(const struct sandbox_spec *spec, struct error *err)
{
    if (strstr(err->message, "source path does not exist") || strstr(err->message, "than ours"))
        error_append(err,
                     ". A mount needs a daemon that sees our files; files= and write_file work "
                     "with any");
    else if (spec->under_gvisor &&
             (strstr(err->message, "runtime specified") || strstr(err->message, "runtime name") ||
              strstr(err->message, "network")))
        error_append(err, ". With an image, gVisor must be Docker's runtime \"runsc\": sudo runsc "
                          "install -- --network=none, and restart Docker. Without one, or with "
                          "rootfs, it needs no Docker");
}

/* A container outlives a killed daemon, and hears nothing of it. So we kill it too, if we may. */
static void hold_guest(struct process *guest, const json_t *facts)
{
    const char *id = json_string_value(json_object_get(facts, "Id"));
    pid_t pid = (pid_t)json_integer_value(json_object_get(value_member(facts, "State"), "Pid"));
    scoped_fd pidfd = fd_noted((int)syscall(SYS_pidfd_open, pid, 0));
    scoped_string path = string_format("/proc/%d/cgroup", pid);
    scoped_buffer membership = {0};
    if (id && id[0] && file_read(AT_FDCWD, path, &membership, MIB) == 0 &&
        strstr(buffer_data(&membership), id))
        *guest = (struct process){pid, fd_take(&pidfd)};
}

static int build(struct docker *docker, struct order *order, struct error *err)
{
    const struct sandbox_spec *spec = order->spec;
    struct instance *instance = &docker->instance;
    scoped(binds_free) struct binds binds = {0};
    instance->python_is_foreign = true;
    instance->end_of_stream = "its container, or the connection to Docker, ended";
    instance->env = order->image.env;
    order->image.env = (struct strings){0};
    if (choose_user(order, err) < 0)
        return -1;
    order_begin(order);
    hardening_add_folders(&order->flags, spec, &order->image, &order->user);
    if (binds_make(&binds, spec, &order->user, &order->flags, &order->setup_steps, err) < 0 ||
        binds_admit_volumes(&binds, &order->image.volumes, err) < 0)
        return -1;
    add_errands(&order->setup_steps, spec);
    if (run_order(order, &docker->container, err) < 0 ||
        binds_check(&binds, &order->facts, err) < 0 ||
        handshake_apply(&order->facts, spec, instance, err) < 0)
        return -1;
    scoped_json facts = container_inspect(&docker->container, err);
    if (!facts || hardening_check(facts, &instance->notes, err) < 0)
        return -1;
    container_usage_start(&docker->gauge, facts);
    hold_guest(&docker->guest, facts);
    instance->layers = describe_layers(order, &docker->gauge);
    return instance_take_stream(instance, &docker->container.stream, err);
}

static void docker_destroy(struct instance *instance)
{
    struct docker *docker = (struct docker *)instance;
    instance_clear(instance);
    container_remove(&docker->container);
    process_kill(&docker->guest);
    fd_close(&docker->guest.pidfd);
    container_usage_free(&docker->gauge);
    free(docker);
}

static struct instance *docker_start(const void *shared, const struct sandbox_spec *spec,
                                     struct error *err)
{
    if (bind_mounts_check_search_path(spec, "docker", err) < 0)
        return NULL;
    const struct docker_host *host = shared;
    struct docker *docker = memory_new(sizeof *docker);
    docker->instance =
        (struct instance){.to_guest = -1, .from_guest = -1, .reported = &docker->gauge.reported};
    docker->guest.pidfd = -1;
    scoped(order_free) struct order order = {.kit = &host->kit, .spec = spec};
    int status = image_find(spec, &order.image, &docker->instance.notes, err);
    if (status == 0) {
        uv_sem_wait(host->starts);
        status = build(docker, &order, err);
        uv_sem_post(host->starts);
    }
    if (status == 0)
        return &docker->instance;
    advise(spec, err);
    if (err->kind == ERROR_SANDBOX)
        error_prefix(err, "%s", spec->under_gvisor ? "gvisor" : "docker");
    docker_destroy(&docker->instance);
    return NULL;
}

static void *docker_prepare(struct error *err)
{
    struct docker_host *host = memory_new(sizeof *host);
    host->starts = memory_new(sizeof *host->starts);
    uv_sem_init(host->starts, STARTS_AT_ONCE);
    asset_volume_init(&host->kit);
    idmap_mounts_sweep();
    return host;
}

static void docker_release(void *shared)
{
    struct docker_host *host = shared;
    uv_sem_destroy(host->starts);
    free(host->starts);
    buffer_free(&host->kit.archive);
    free(host);
}

static void docker_measure(struct instance *instance)
{
    struct docker *docker = (struct docker *)instance;
    instance->usage = container_usage_read(&docker->gauge);
    instance->usage.memory_kills =
        MAX(instance->usage.memory_kills, container_memory_kills(&docker->container));
}

static void docker_kill(struct instance *instance)
{
    container_kill(&((struct docker *)instance)->container);
}

static void docker_watch(struct instance *instance, uv_loop_t *loop)
{
}

static void docker_unwatch(struct instance *instance)
{
}

const struct backend docker_backend = {
    .name = "docker",
    .is_slow = true,
    .prepare = docker_prepare,
    .release = docker_release,
    .start = docker_start,
    .destroy = docker_destroy,
    .watch = docker_watch,
    .unwatch = docker_unwatch,
    .measure = docker_measure,
    .kill = docker_kill,
};
