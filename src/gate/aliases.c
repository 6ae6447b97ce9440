#include "gate/aliases.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* A line of mountinfo: the folder `root` of a file system is shown at `point`. */
struct showing {
    char *device, *root, *point;
};

static void showing_free(struct showing *showing)
{
    free(showing->device);
    free(showing->root);
    free(showing->point);
}

/* Spaces and the like are written in octal. */
static char *take_field(struct span *line)
{
    scoped_buffer text = {0};
    struct span field = {0}, plain;
    span_split(line, ' ', &field);
    while (span_split(&field, '\\', &plain)) {
        scoped_string digits = span_copy(span_take(&field, 3));
        buffer_add(&text, plain);
        buffer_add_byte(&text, (char)strtol(digits, NULL, 8));
    }
    buffer_add(&text, field);
    return string_copy(buffer_data(&text));
}

static struct showing read_showing(struct span line)
{
    struct span id;
    struct showing showing;
    span_split(&line, ' ', &id);
    span_split(&line, ' ', &id);
    showing.device = take_field(&line);
    showing.root = take_field(&line);
    showing.point = take_field(&line);
    return showing;
}

/* `path` is within `from`. */
static char *transplant(const char *path, const char *from, const char *to)
{
    scoped_string joined = string_format("%s/%s", to, path + strlen(from));
    return path_normalise(joined);
}

/* Whether the file at `place` of `device` is shown within `folder`. */
static bool is_shown_within(struct span table, const char *device, const char *place,
                            const char *folder)
{
    for (struct span line; span_split(&table, '\n', &line);) {
        scoped(showing_free) struct showing showing = read_showing(line);
        bool shows_it = strcmp(showing.device, device) == 0 && path_within(place, showing.root);
        scoped_string alias = shows_it ? transplant(place, showing.root, showing.point) : NULL;
        if (alias && path_within(alias, folder))
            return true;
    }
    return false;
}

bool alias_is_bound_within(const char *path, const char *folder)
{
    scoped_buffer table = {0};
    scoped_string device = NULL;
    scoped_string place = NULL;
    size_t longest = 0;
    file_read(AT_FDCWD, "/proc/self/mountinfo", &table, 64 * MIB);
    for (struct span rest = buffer_span(&table), line; span_split(&rest, '\n', &line);) {
        scoped(showing_free) struct showing showing = read_showing(line);
        if (!path_within(path, showing.point) || strlen(showing.point) < longest)
            continue;
        longest = strlen(showing.point);
        string_replace(&device, string_copy(showing.device));
        string_replace(&place, transplant(path, showing.point, showing.root));
    }
    return place && is_shown_within(buffer_span(&table), device, place, folder);
}

struct hunt {
    struct stat file;
    bool has_found;
};

static int compare_entry(const struct walk_entry *entry, void *context, struct error *err)
{
    struct hunt *hunt = context;
    struct stat other;
    hunt->has_found = entry->type == DT_REG &&
                      fstatat(entry->dir, entry->name, &other, AT_SYMLINK_NOFOLLOW) == 0 &&
                      other.st_dev == hunt->file.st_dev && other.st_ino == hunt->file.st_ino;
    return hunt->has_found ? -1 : 0;
}

bool alias_is_linked_within(const char *path, const char *folder)
{
    struct hunt hunt = {0};
    struct error unused;
    if (stat(path, &hunt.file) < 0 || !S_ISREG(hunt.file.st_mode) || hunt.file.st_nlink < 2)
        return false;
    if (compare_entry(&(struct walk_entry){AT_FDCWD, folder, "", DT_REG}, &hunt, &unused) == 0)
        walk_tree(folder, compare_entry, &hunt, &unused);
    return hunt.has_found;
}
