/* A mount table, a bar, and a process's cgroups. And again as the name of a mount point, which both
 * readers of the table must find, however the kernel escapes it. No file is opened. */
#include "harness.h"

#include "backend/native/cgroup.h"
#include "gate/aliases.h"

static struct span table, membership;
static char *last_tried;

int __wrap_file_read(int dir, const char *path, struct buffer *into, size_t limit)
{
    buffer_add(into, strstr(path, "mountinfo") ? table : membership);
    return 0;
}

int __wrap_faccessat(int dir, const char *path, int use, int flags)
{
    string_replace(&last_tried, string_copy(path));
    return -1;
}

static void find_cgroups(void)
{
    struct cgroup_homes homes;
    string_replace(&last_tried, NULL);
    cgroup_homes_of(&homes, 1, "");
}

static void check_name(const char *name)
{
    scoped_buffer text = {0};
    buffer_add_text(&text, "1 0 8:1 / / rw - ext4 a rw\n2 1 8:1 /secret /");
    scoped_buffer escaped = {0};
    for (const char *byte = name; *byte; byte++)
        buffer_add_format(&escaped, strchr(" \t\n\\", *byte) ? "\\%03o" : "%c", *byte);
    buffer_add_format(&text, "%s rw - cgroup2 a rw\n", buffer_data(&escaped));
    table = buffer_span(&text);
    membership = span_of("0::/secret\n");
    scoped_string point = string_format("/%s", name);
    require(alias_is_bound_within("/secret/file", point));
    require(!alias_is_bound_within("/other/file", point));
    find_cgroups();
    require(last_tried && strcmp(last_tried, point) == 0);
}

void fuzz(struct span input)
{
    membership = input;
    table = take_until(&membership, '|');
    alias_is_bound_within("/a/b", "/c");
    find_cgroups();
    require(!last_tried || (last_tried[0] == '/' && !strstr(last_tried, "/../")));
    scoped_string name = string_format("x%.*s", (int)input.length, input.length ? input.data : "");
    name[strcspn(name, "/")] = '\0';
    check_name(name);
}
