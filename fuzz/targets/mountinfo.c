/* A mount table, a bar, and a process's cgroups. And again as the name of a mount point, which must
 * be found, however the kernel escapes it. No file is opened. */
#include "harness.h"

#include "jail/cgroup/cgroup.h"
#include "os/mountinfo.h"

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
    struct cgroup_parents homes;
    string_replace(&last_tried, NULL);
    cgroup_parents_of(&homes, 1, "");
}

static void check_name(const char *name)
{
    scoped_buffer line = {0};
    buffer_add_text(&line, "2 1 8:1 /a /");
    for (const char *byte = name; *byte; byte++)
        buffer_add_format(&line, strchr(" \t\n\\", *byte) ? "\\%03o" : "%c", *byte & 0xFF);
    buffer_add_text(&line, " rw shared:1 - cgroup2 none rw\n");
    table = buffer_span(&line);
    membership = span_of("0::/a/b\n");
    find_cgroups();
    scoped_string path = string_format("/%s/b", name);
    require(last_tried && strcmp(last_tried, path) == 0);

    scoped_mountinfo mounts = {0};
    require(mountinfo_read(&mounts) == 0 && mounts.count == 1);
    scoped_string place = mountinfo_place(mounts.items, path);
    require(place && strcmp(place, "/a/b") == 0);
}

void fuzz(struct span input)
{
    membership = input;
    table = take_until(&membership, '|');
    find_cgroups();
    require(!last_tried || (last_tried[0] == '/' && !strstr(last_tried, "/../")));
    scoped_string start = span_copy(take_until(&input, '/'));
    scoped_string name = string_format("x%.255s", start);
    check_name(name);
}
