#include "sandbox/options/writable_check.h"

#include "audit/checkpoint.h"
#include "base/path.h"
#include "sandbox/options/path_aliases.h"
#include "tools/command.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LINKS_MAX 40

enum stake {
    STAKE_DATA,
    STAKE_SECRET, /* which must not even be read */
    /* Package managers make hard links of programs, so each run would search its mounts. */
    STAKE_PROGRAM,
};

/* One look at a sandbox. It reads the host's mounts once, and only if it comes to need them. */
struct survey {
    const struct sandbox_spec *spec;
    struct mountinfo mounts;
};
#define scoped_survey scoped(survey_free) struct survey

struct search {
    const struct mountinfo *mounts;
    const char *shared; /* a mount's source, with no link in it */
    unsigned links;
    bool passes_through;
};

static void survey_free(struct survey *survey)
{
    mountinfo_free(&survey->mounts);
}

static bool is_shown(const struct search *search, const char *real)
{
    return path_within(real, search->shared) ||
           alias_is_bound_within(search->mounts, real, search->shared);
}

/* Resolves `path` as the kernel would, though its end need not exist yet. Every name on the way
 * counts: whoever can replace one of them decides where the path leads. */
static char *follow(struct search *search, const char *path)
{
    scoped_string names = string_copy(path);
    char *real = string_copy("/"), *state;
    for (char *name = strtok_r(names, "/", &state); name; name = strtok_r(NULL, "/", &state)) {
        scoped_string joined = path_join(real, name);
        scoped_string next = path_normalise(joined);
        search->passes_through |= is_shown(search, real) && is_shown(search, next);
        char target[PATH_MAX] = "";
        bool is_link =
            readlink(next, target, sizeof target - 1) > 0 && ++search->links <= LINKS_MAX;
        scoped_string onward = is_link ? path_join(real, target) : NULL;
        string_replace(&real, is_link ? follow(search, onward) : string_copy(next));
    }
    return real;
}

static int check_mount(const char *what, const char *path, enum stake stake,
                       const struct mount_spec *mount, struct mountinfo *mounts, struct error *err)
{
    bool is_secret = stake == STAKE_SECRET;
    scoped_string shared = mount->writable || is_secret ? realpath(mount->host, NULL) : NULL;
    if (!shared)
        return 0;
    if (!mounts->count && mountinfo_read(mounts) < 0)
        return fail(err, errno, "cannot read the host's mounts, to see where %s is", what);
    struct search search = {mounts, .shared = shared};
    scoped_string real = follow(&search, path);
    int exposed = is_shown(&search, real) || (search.passes_through && mount->writable);
    if (!exposed && stake != STAKE_PROGRAM)
        exposed = alias_find_link(real, shared, err);
    if (exposed < 0)
        return fail_within(err, "cannot search %s for a hard link to %s %s", shared, what, path);
    if (exposed)
        return fail_config(err, 0,
                           "the sandbox could %s %s %s, through its mount of %s; keep it "
                           "outside that%s",
                           mount->writable ? "write" : "read", what, path, shared,
                           is_secret ? "" : ", or make the mount read-only");
    return 0;
}

static int check_path(const char *what, const char *path, enum stake stake, struct survey *survey,
                      struct error *err)
{
    const struct sandbox_spec *spec = survey->spec;
    for (size_t i = 0; path && i < spec->mount_count; i++) {
        if (check_mount(what, path, stake, &spec->mounts[i], &survey->mounts, err) < 0)
            return -1;
    }
    const struct mount_spec root = {.host = spec->rootfs};
    return path && root.host ? check_mount(what, path, stake, &root, &survey->mounts, err) : 0;
}

int writable_check_file(const char *what, const char *path, const struct sandbox_spec *spec,
                        struct error *err)
{
    scoped_survey survey = {.spec = spec};
    return check_path(what, path, STAKE_DATA, &survey, err);
}

static int check_command(const struct tool *tool, struct survey *survey, struct error *err)
{
    scoped_strings paths = {0};
    if (tool->provider == &command_provider)
        host_command_files(tool->context, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        if (check_path("the host command's file", paths.items[i], STAKE_PROGRAM, survey, err) < 0)
            return -1;
    }
    return 0;
}

static int check_servers(const struct toolset *tools, struct survey *survey, struct error *err)
{
    scoped_strings paths = {0};
    toolset_files(tools, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        if (check_path("an MCP server's file or cwd", paths.items[i], STAKE_PROGRAM, survey, err) <
            0)
            return -1;
    }
    return 0;
}

static int check_audit(const char *log, const struct audit_keyring *keyring, struct survey *survey,
                       struct error *err)
{
    scoped_string key = audit_key_path(keyring);
    scoped_string head = checkpoint_path_beside(log);
    scoped_string heads = keyring->folder ? checkpoint_folder_within(keyring->folder) : NULL;
    if (check_path("the audit log", log, STAKE_DATA, survey, err) < 0 ||
        check_path("the audit log's head", head, STAKE_DATA, survey, err) < 0 ||
        check_path("the audit key", key, STAKE_SECRET, survey, err) < 0)
        return -1;
    return check_path("the audit folder", heads, STAKE_DATA, survey, err);
}

int writable_check(const struct gate_settings *settings, const struct sandbox_spec *spec,
                   struct error *err)
{
    scoped_survey survey = {.spec = spec};
    const char *audit = settings->audit_path;
    if (check_path("the config", settings->config_path, STAKE_DATA, &survey, err) < 0 ||
        (audit && check_audit(audit, &settings->keyring, &survey, err) < 0) ||
        check_path("the budget's state", settings->state_path, STAKE_DATA, &survey, err) < 0 ||
        check_servers(&settings->tools, &survey, err) < 0)
        return -1;
    for (size_t i = 0; i < settings->tools.count; i++) {
        if (check_command(&settings->tools.items[i], &survey, err) < 0)
            return -1;
    }
    return check_command(&settings->callbacks[CALLBACK_APPROVER], &survey, err);
}
