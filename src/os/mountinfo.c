#include "os/mountinfo.h"

#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

static struct span take_word(struct span *line)
{
    struct span word;
    return span_split(line, ' ', &word) ? word : span_take(line, line->length);
}

/* A space or a backslash is written in octal, and systemd's names are full of the latter. */
static char *take_text(struct span *line)
{
    char *text = span_copy(take_word(line)), *to = text;
    for (const char *from = text; *from; to++) {
        bool is_escape = from[0] == '\\' && strspn(from + 1, "01234567") >= 3;
        *to = (char)(is_escape ? (from[1] & 3) << 6 | (from[2] & 7) << 3 | (from[3] & 7) : from[0]);
        from += is_escape ? 4 : 1;
    }
    *to = '\0';
    return text;
}

static struct mount_entry parse_line(struct span line)
{
    scoped_string id = take_text(&line);
    struct mount_entry mount = {.id = strtoull(id, NULL, 10)};
    take_word(&line); /* its parent */
    mount.device = take_text(&line);
    mount.root = take_text(&line);
    mount.point = take_text(&line);
    while (line.length && !span_equals(take_word(&line), "-"))
        continue;
    mount.type = take_text(&line);
    take_word(&line); /* its source, which may be empty */
    mount.options = take_text(&line);
    return mount;
}

int mountinfo_read(struct mountinfo *mounts)
{
    scoped_buffer text = {0};
    if (file_read(AT_FDCWD, "/proc/self/mountinfo", &text, 64 * MIB) < 0)
        return -1;
    for (struct span rest = buffer_span(&text), line; span_split(&rest, '\n', &line);) {
        mounts->items = memory_grow(mounts->items, mounts->count, sizeof *mounts->items);
        mounts->items[mounts->count++] = parse_line(line);
    }
    return 0;
}

void mountinfo_free(struct mountinfo *mounts)
{
    for (size_t i = 0; i < mounts->count; i++) {
        struct mount_entry *mount = &mounts->items[i];
        free(mount->device);
        free(mount->root);
        free(mount->point);
        free(mount->type);
        free(mount->options);
    }
    free(mounts->items);
    *mounts = (struct mountinfo){0};
}

static char *replace_prefix(const char *path, const char *from, const char *to)
{
    if (!path_within(path, from))
        return NULL;
    scoped_string joined = string_format("%s/%s", to, path + strlen(from));
    return path_normalise(joined);
}

char *mountinfo_show(const struct mount_entry *mount, const char *place)
{
    return replace_prefix(place, mount->root, mount->point);
}

char *mountinfo_place(const struct mount_entry *mount, const char *path)
{
    return replace_prefix(path, mount->point, mount->root);
}
