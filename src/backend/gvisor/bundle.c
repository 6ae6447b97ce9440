#include "backend/gvisor/bundle.h"

#include "backend/handshake.h"
#include "base/path.h"
#include "jail/uid_map.h"
#include "json/value.h"

#include <inttypes.h>

#define BUNDLE_ROOT BUNDLE_FOLDER "/root"

/* gVisor has its own of these. */
static bool is_kernel_folder(const struct mount_step *step)
{
    return path_within(step->path, "/proc") || path_within(step->path, "/dev");
}

static bool is_within_scratch(const struct mount_plan *root, const struct mount_step *step)
{
    for (const struct mount_step *outer = step; outer-- != root->steps;) {
        if ((outer->kind == STEP_SCRATCH || outer->kind == STEP_BIND) &&
            path_within(step->path, outer->path))
            return outer->kind == STEP_SCRATCH;
    }
    return false;
}

/* What is no mount of its own is read-only to gVisor, and taken never to change. */
static bool needs_mount(const struct mount_plan *root, const struct mount_step *step)
{
    return step->kind == STEP_BIND && (step->flags & STEP_PRIVATE || is_within_scratch(root, step));
}

void bundle_add_links(const struct mount_plan *root, struct strings *setup_steps)
{
    for (const struct mount_step *step = root->steps; step < root->steps + root->count; step++) {
        if (step->kind == STEP_LINK && is_within_scratch(root, step))
            strings_add_format(setup_steps, SETUP_LINK "=%s -> %s", step->path, step->source);
    }
}

static json_t *bind_mount(const char *path, unsigned flags)
{
    scoped_string source = string_format(BUNDLE_ROOT "%s", path);
    return json_pack("{ss so so s[sss]}", "type", "bind", "destination",
                     value_from_name(span_of(path)), "source", value_from_name(span_of(source)),
                     "options", "rbind", flags & STEP_WRITABLE ? "rw" : "ro",
                     flags & STEP_NOEXEC ? "noexec" : "exec");
}

/* A folder of the host would be slow, and would break semaphores, which need true hard links. */
static json_t *scratch_mount(const struct mount_step *step, const struct sandbox_spec *spec)
{
    scoped_string size = string_format("size=%" PRIu64, spec->disk_bytes);
    return json_pack("{ss ss s[sss]}", "type", "tmpfs", "destination", step->path, "options", size,
                     "mode=755", step->flags & STEP_NOEXEC ? "noexec" : "exec");
}

static json_t *rlimit(const char *name, uint64_t most)
{
    return json_pack("{ss sI sI}", "type", name, "soft", (json_int_t)most, "hard",
                     (json_int_t)most);
}

static json_t *describe_process(const struct strings *argv, const struct sandbox_spec *spec,
                                uint64_t descriptors)
{
    // clang-format off
    return json_pack("{so ss s{si si} s{s[s] s[s] s[s]} sb s[ooo]}",
        "args", value_from_names(argv),
        "cwd", "/",
        "user", "uid", 0, "gid", 0,
        /* For SETUP_USER, which then drops it. */
        "capabilities", "bounding", "CAP_CHOWN", "permitted", "CAP_CHOWN", "effective", "CAP_CHOWN",
        "noNewPrivileges", true,
        "rlimits", rlimit("RLIMIT_NPROC", spec->pids + 1), rlimit("RLIMIT_NOFILE", descriptors),
                   rlimit("RLIMIT_CORE", 0));
    // clang-format on
}

void bundle_plan(struct mount_plan *plan, struct mount_plan *root, const struct strings *argv,
                 const struct sandbox_spec *spec, uint64_t descriptors)
{
    json_t *mounts = json_pack("[o]", bind_mount("/sys", 0));
    mount_plan_add(plan, STEP_FOLDER, BUNDLE_ROOT "/proc", NULL, 0);
    for (struct mount_step *step = root->steps; step < root->steps + root->count; step++) {
        if (step->kind == STEP_SCRATCH && !spec_mounts_at(spec, step->path))
            json_array_append_new(mounts, scratch_mount(step, spec));
        else if (needs_mount(root, step))
            json_array_append_new(mounts, bind_mount(step->path, step->flags));
        if (!is_kernel_folder(step))
            mount_plan_add_beneath(plan, BUNDLE_ROOT, step);
    }
    // clang-format off
    scoped_json config = json_pack("{ss ss s{ss sb} so so s{}}",
        "ociVersion", "1.0.2",
        "hostname", SANDBOX_HOSTNAME,
        "root", "path", BUNDLE_ROOT, "readonly", true,
        "process", describe_process(argv, spec, descriptors),
        "mounts", mounts,
        "linux");
    // clang-format on
    scoped_buffer text = {0};
    value_dump(config, &text);
    mount_plan_add(plan, STEP_FILE, BUNDLE_FOLDER "/config.json", buffer_data(&text), 0);
}
