#include "jail/shared/git_config.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

#define BLANKS " \t\r"
#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

// clang-format off
/* None of these names a command, or another file for git to obey. */
static const char *const harmless_keys[] = {
    "core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates",
    "core.ignorecase", "core.precomposeunicode", "core.symlinks", "core.autocrlf", "core.eol",
    "core.safecrlf", "core.quotepath", "core.sparsecheckout", "core.sparsecheckoutcone",
    "core.longpaths", "core.compression", "core.untrackedcache", "core.abbrev", "core.whitespace",
    "extensions.objectformat", "extensions.refstorage", "extensions.worktreeconfig",
    "extensions.partialclone", "extensions.relativeworktrees",
    "user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
    "init.defaultbranch", "safe.directory", "commit.gpgsign", "tag.gpgsign",
    "pull.rebase", "pull.ff", "push.default", "push.autosetupremote", "push.followtags",
    "fetch.prune", "merge.ff", "merge.conflictstyle", "rebase.autostash", "rebase.autosquash",
    "rerere.enabled", "diff.renames", "diff.algorithm", "gc.auto", "maintenance.auto",
    "receive.denycurrentbranch", "lfs.repositoryformatversion",
    "submodule.active", "submodule.recurse", "submodule.*.active", "submodule.*.branch",
    "submodule.*.ignore", "submodule.*.shallow", "submodule.*.url",
    "branch.*.remote", "branch.*.pushremote", "branch.*.merge", "branch.*.rebase",
    "branch.*.description", "branch.*.vscode-merge-base",
    "remote.*.url", "remote.*.pushurl", "remote.*.fetch", "remote.*.push", "remote.*.mirror",
    "remote.*.tagopt", "remote.*.prune", "remote.*.promisor", "remote.*.partialclonefilter",
    NULL,
};
// clang-format on
static const char *const harmless_sections[] = {"advice", "color", "index", "pack", "status", NULL};

struct section {
    char *header, *name; /* both "" if the header was not understood */
};

static void section_free(struct section *section)
{
    string_replace(&section->header, NULL);
    string_replace(&section->name, NULL);
}

static char *copy_in_lower_case(const char *text, size_t length)
{
    char *copy = span_copy((struct span){text, length});
    for (char *each = copy; *each; each++)
        *each = (char)tolower((unsigned char)*each);
    return copy;
}

static bool is_blank(const char *text)
{
    return !text[strspn(text, BLANKS)];
}

/* Takes [name] or [name "subsection"], alone on its line. */
static bool read_header(const char *line, struct section *section)
{
    size_t length = strspn(line + 1, NAME_BYTES);
    const char *rest = line + 1 + length;
    bool has_subsection = strncmp(rest, " \"", 2) == 0;
    if (has_subsection) {
        rest += 2 + strcspn(rest + 2, "\"\\");
        if (*rest++ != '"')
            return false;
    }
    if (!length || *rest != ']' || !is_blank(rest + 1))
        return false;
    scoped_string name = copy_in_lower_case(line + 1, length);
    string_replace(&section->header, string_copy(line));
    string_replace(&section->name, string_format("%s%s", name, has_subsection ? ".*" : ""));
    return true;
}

/* Without its quotes, any comment, and the blanks around it. A backslash stays, with its follower.
 */
static char *read_value(const char *text)
{
    scoped_buffer value = {0};
    size_t length = 0;
    bool is_quoted = false;
    for (; *text && (is_quoted || !strchr("#;", *text)); text++) {
        bool is_space = !is_quoted && strchr(BLANKS, *text);
        if (*text == '"')
            is_quoted = !is_quoted;
        else if (!is_space || value.length)
            buffer_add_byte(&value, *text);
        if (*text == '\\' && text[1])
            buffer_add_byte(&value, *++text);
        length = is_space ? length : value.length;
    }
    return span_copy((struct span){buffer_data(&value), length});
}

/* A remote of the form HELPER::ADDRESS names a command, and one with a dash passes for an option.
 */
static bool is_harmless(const struct section *section, const char *key, const char *value)
{
    bool may_be_remote = strstr(key, "url") || strstr(key, "remote");
    if (may_be_remote && (strstr(value, "::") || value[0] == '-'))
        return false;
    return text_is_listed(key, harmless_keys) || text_is_listed(section->name, harmless_sections);
}

static bool is_continued(struct span line)
{
    size_t end = line.length - (line.length && line.data[line.length - 1] == '\r');
    return end && line.data[end - 1] == '\\';
}

static bool judge_line(struct span line, struct section *section, git_setting_judge *judge,
                       void *context)
{
    scoped_string whole = span_copy(line);
    const char *text = whole + strspn(whole, BLANKS);
    bool is_one_line =
        strcspn(whole, "\n") == line.length && !is_continued(line); /* no NUL either */
    if (is_one_line &&
        (!*text || strchr("#;", *text) || (*text == '[' && read_header(text, section))))
        return true;
    size_t length = strspn(text, NAME_BYTES);
    const char *rest = text + length + strspn(text + length, BLANKS);
    bool is_understood = is_one_line && length && (!*rest || *rest == '=') && section->name[0];
    scoped_string name = copy_in_lower_case(text, length);
    scoped_string key =
        is_understood ? string_format("%s.%s", section->name, name) : string_copy("");
    scoped_string value = read_value(rest + (*rest == '='));
    struct git_setting setting = {line, section->header, key, value,
                                  is_understood && is_harmless(section, key, value)};
    bool stays = judge(&setting, context);
    if (!is_understood) /* git may take it to begin a section */
        section->header[0] = section->name[0] = '\0';
    return stays;
}

/* With the lines that a backslash joins to it. */
static struct span take_line(struct span *rest)
{
    struct span whole = {rest->data, 0}, line;
    while (span_split(rest, '\n', &line)) {
        whole.length = (size_t)(line.data - whole.data) + line.length;
        if (!is_continued(line))
            return whole;
    }
    whole.length = (size_t)(rest->data - whole.data) + rest->length;
    span_take(rest, rest->length);
    return whole;
}

bool git_config_filter(struct span text, git_setting_judge *judge, void *context,
                       struct buffer *kept)
{
    scoped(section_free) struct section section = {string_copy(""), string_copy("")};
    bool is_whole = true;
    for (struct span rest = text_without_mark(text); rest.length;) {
        struct span line = take_line(&rest);
        if (judge_line(line, &section, judge, context)) {
            buffer_add(kept, line);
            buffer_add_byte(kept, '\n');
        } else {
            is_whole = false;
        }
    }
    return is_whole;
}
