#include "os/process_tree.h"

#include "base/fd.h"
#include "base/map.h"
#include "os/walk.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Gets a thread's folder in /proc, and whether it is the first of its process. */
typedef bool thread_visitor(const char *folder, bool is_first, void *context);

struct tree {
    struct buffer waiting; /* pids, each followed by a space */
    char *threads;         /* the folder that is being listed */
    size_t thread_count;
    thread_visitor *visit;
    void *context;
    bool is_ancestor, is_whole;
};

static int visit_thread(const struct walk_entry *entry, void *context, struct error *err)
{
    struct tree *tree = context;
    scoped_string folder = string_format("%s/%s", tree->threads, entry->name);
    scoped_string children = string_format("%s/children", entry->name);
    tree->is_whole &= file_read(entry->dir, children, &tree->waiting, 16 * MIB) == 0;
    if (!tree->is_ancestor)
        tree->is_whole &= tree->visit(folder, !tree->thread_count, tree->context);
    tree->thread_count++;
    return WALK_SKIP;
}

static void visit_process(struct tree *tree, long pid)
{
    struct error unused;
    string_replace(&tree->threads, string_format("/proc/%ld/task", pid));
    tree->thread_count = 0;
    if (walk_tree(tree->threads, visit_thread, tree, &unused) < 0 || !tree->thread_count)
        tree->is_whole = false;
}

/* Returns whether every thread was seen, and every visit returned true. */
static bool visit_descendants(pid_t ancestor, thread_visitor *visit, void *context)
{
    struct tree tree = {.visit = visit, .context = context, .is_ancestor = true, .is_whole = true};
    visit_process(&tree, ancestor);
    tree.is_ancestor = false;
    for (struct span rest, pid; rest = buffer_span(&tree.waiting), span_split(&rest, ' ', &pid);) {
        long next = strtol(pid.data, NULL, 10);
        buffer_consume(&tree.waiting, pid.length + 1);
        visit_process(&tree, next);
    }
    buffer_free(&tree.waiting);
    free(tree.threads);
    return tree.is_whole;
}

/* A thread that has woken is either still running, or has one more context switch. */
static bool describe_thread(const char *folder, bool is_first, void *text)
{
    scoped_string path = string_format("%s/status", folder);
    scoped_buffer status = {0};
    file_read(-1, path, &status, MIB);
    const char *switches = strstr(buffer_data(&status), "\nvoluntary_ctxt_switches:");
    if (!switches || strstr(buffer_data(&status), "\nState:\tR"))
        return false;
    buffer_add_format(text, "%s%s", folder, switches);
    return true;
}

bool process_tree_describe_sleep(pid_t ancestor, struct buffer *text)
{
    return visit_descendants(ancestor, describe_thread, text);
}

struct deleted_files {
    dev_t device;
    struct map inodes;
    uint64_t bytes;
};

static int count_descriptor(const struct walk_entry *entry, void *context, struct error *err)
{
    struct deleted_files *files = context;
    struct stat file;
    if (fstatat(entry->dir, entry->name, &file, 0) == 0 && !file.st_nlink &&
        file.st_dev == files->device && !map_get(&files->inodes, map_key(file.st_ino))) {
        map_set(&files->inodes, map_key(file.st_ino), files);
        files->bytes += (uint64_t)file.st_blocks * S_BLKSIZE;
    }
    return WALK_SKIP;
}

static bool count_descriptors(const char *folder, bool is_first, void *files)
{
    struct error unused;
    scoped_string path = string_format("%s/fd", folder);
    return !is_first || walk_tree(path, count_descriptor, files, &unused) == 0;
}

uint64_t process_tree_deleted_bytes(pid_t ancestor, dev_t device)
{
    struct deleted_files files = {.device = device};
    visit_descendants(ancestor, count_descriptors, &files);
    map_clear(&files.inodes, NULL);
    return files.bytes;
}
