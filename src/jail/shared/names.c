/* The files that tools on the host execute, or take commands from, without being asked to. Case is
 * ignored, since the folder's file system may ignore it. */
#include "jail/shared/scan.h"

#include "base/fd.h"
#include "base/path.h"
#include "os/command.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// clang-format off
/* A folder of one of these names is protected with all that is in it. */
static const char *const protected_names[] = {
    /* Shells. */
    ".envrc", "mise.toml", ".mise.toml",
    /* Editors. */
    ".vscode", ".idea", ".zed", ".devcontainer", ".devcontainer.json", ".dir-locals.el", ".exrc",
    ".nvim.lua",
    /* Agents and their MCP servers. */
    ".mcp.json", ".claude", ".cursor", ".codex", ".gemini", ".windsurf", ".continue", ".roo",
    ".kiro", ".amazonq", ".opencode", "opencode.json", "opencode.jsonc", ".aider.conf.yml",
    /* What git's hooks run, and Mercurial's config. */
    ".husky", ".githooks", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml",
    "lefthook-local.yml", "hgrc",
};

static const char *const home_files[] = {
    ".bashrc", ".bash_profile", ".bash_login", ".profile", ".zshrc", ".zshenv", ".zprofile",
    ".gitconfig", ".claude.json", ".ssh", ".config/git", ".config/fish", ".config/autostart",
    ".config/systemd", ".docker", ".config/pip", ".pip",
};
// clang-format on

static bool has_ending(const char *name, const char *ending)
{
    size_t length = strlen(name), ending_length = strlen(ending);
    return length >= ending_length && strcasecmp(name + length - ending_length, ending) == 0;
}

static bool has(int dir, const char *name)
{
    return faccessat(dir, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Git takes a folder of any name for a repository, or for a worktree's part of one. */
static bool is_in_repository(const struct walk_entry *entry)
{
    return has(entry->dir, "HEAD") && ((has(entry->dir, "objects") && has(entry->dir, "refs")) ||
                                       has(entry->dir, "commondir"));
}

/* Any other could lead git to a config in a folder that does not look like a repository. */
static bool is_usual_commondir(const struct walk_entry *entry)
{
    scoped_fd fd = openat(entry->dir, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    scoped_buffer text = {0};
    return fd >= 0 && fd_read_all(fd, &text, KIB) == 0 &&
           span_equals(buffer_span(&text), "../..\n") && has(entry->dir, "../../HEAD");
}

/* Packages carry their authors' settings, which no tool reads there. */
static bool is_in_package(const char *path)
{
    scoped_string enclosed = string_format("/%s", path);
    return strstr(enclosed, "/node_modules/") || strstr(enclosed, "/site-packages/");
}

static bool is_named_for_git(const struct walk_entry *entry, const char *name)
{
    if (strcasecmp(entry->name, name) != 0)
        return false;
    scoped_string enclosed = string_format("/%s", entry->path);
    scoped_string usual = string_format("/.git/%s", name);
    return has_ending(enclosed, usual) || is_in_repository(entry);
}

static bool is_listed(const char *name)
{
    bool is_found = has_ending(name, ".code-workspace");
    for (size_t i = 0; i < COUNT(protected_names) && !is_found; i++)
        is_found = strcasecmp(name, protected_names[i]) == 0;
    return is_found;
}

enum protection names_classify(const struct walk_entry *entry)
{
    if (is_named_for_git(entry, "config") || is_named_for_git(entry, "config.worktree"))
        return PROTECTED_GIT_CONFIG;
    if (is_named_for_git(entry, "hooks") ||
        (is_named_for_git(entry, "commondir") && !is_usual_commondir(entry)))
        return PROTECTED;
    return is_listed(entry->name) && !is_in_package(entry->path) ? PROTECTED : NOT_PROTECTED;
}

bool names_is_harmless(const char *name)
{
    return has_ending(name, SET_ASIDE_ENDING) || has_ending(name, ".sample");
}

/* As a path that the program sees. An absolute glob may be the host's path too. For free(). */
static char *pattern_of(const struct shared_folder *folder, const char *glob)
{
    bool is_hosts = path_within(glob, folder->host) && !path_within(glob, folder->guest);
    scoped_string joined = is_hosts
                               ? string_format("%s/%s", folder->guest, glob + strlen(folder->host))
                               : path_join(folder->guest, glob);
    return path_normalise(joined);
}

bool names_is_unprotected(const struct shared_folder *folder, const char *path)
{
    for (size_t i = 0; i < folder->unprotected.count; i++) {
        const char *glob = folder->unprotected.items[i];
        scoped_string inside = path_join(folder->guest, path);
        scoped_string pattern = pattern_of(folder, glob);
        if (fnmatch(pattern, inside, FNM_LEADING_DIR) == 0 ||
            (strncmp(glob, "**/", 3) == 0 && fnmatch(glob + 3, path, FNM_LEADING_DIR) == 0))
            return true;
    }
    return false;
}

bool names_has_unprotected(const struct shared_folder *folder, const char *path)
{
    bool has_any = false;
    for (size_t i = 0; i < folder->unprotected.count && !has_any; i++) {
        scoped_string inside = path_join(folder->guest, path);
        scoped_string pattern = pattern_of(folder, folder->unprotected.items[i]);
        has_any = path_within(pattern, inside);
    }
    return has_any;
}

bool shared_folder_protects(const struct shared_folder *folder, const char *path)
{
    for (size_t i = 0; i < folder->read_only_paths.count; i++) {
        if (path_within(path, folder->read_only_paths.items[i]))
            return true;
    }
    if (!path_within(path, folder->guest) || strcmp(path, folder->guest) == 0)
        return false;
    const char *within = path + strlen(folder->guest) + 1;
    bool is_protected = strstr(within - 1, "/.git/hooks/");
    scoped_string names = string_copy(within);
    char *state;
    for (char *name = strtok_r(names, "/", &state); name; name = strtok_r(NULL, "/", &state))
        is_protected |= is_listed(name) && !is_in_package(within);
    return is_protected && !names_is_harmless(within) && !names_is_unprotected(folder, within);
}

/* The host's Python imports from it at any time, and runs its .pth files at each start. */
static char *find_venv(const struct sandbox_spec *spec)
{
    const char *name = spec->python ? spec->python : "python3";
    scoped_string python = name[0] == '/' ? string_copy(name) : command_find(name);
    scoped_string bin = python ? path_parent(python) : NULL;
    scoped_string config = bin ? path_join(bin, "../pyvenv.cfg") : NULL;
    scoped_string prefix = config && has(AT_FDCWD, config) ? path_parent(config) : NULL;
    return prefix ? realpath(prefix, NULL) : NULL;
}

void names_add_fixed_targets(const struct sandbox_spec *spec, struct strings *paths)
{
    scoped_string home = path_expand("/", "~");
    scoped_string real = realpath(home, NULL);
    for (size_t i = 0; real && i < COUNT(home_files); i++)
        strings_add(paths, path_join(real, home_files[i]));
    char *venv = find_venv(spec);
    if (venv)
        strings_add(paths, venv);
}
