#include "backend/native/proc_usage.h"

#include "base/fd.h"
#include "os/procstat.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>

struct count {
    struct proc_usage total;
    struct buffer waiting; /* pids, each followed by a space */
    uint64_t largest_bytes;
    bool exact;
};

static uint64_t proportional_bytes(int dir, uint64_t resident_bytes)
{
    uint64_t all_kib, files_kib;
    if (file_read_number(dir, "smaps_rollup", "Pss:", &all_kib) < 0 ||
        file_read_number(dir, "smaps_rollup", "Pss_File:", &files_kib) < 0 || files_kib > all_kib)
        return resident_bytes;
    return (all_kib - files_kib) * KIB;
}

/* Adds the threads and the CPU time of a process or a thread, and returns its memory. */
static uint64_t measure_task(int dir, struct proc_usage *total, bool exact)
{
    struct procstat stat;
    procstat_read(dir, "stat", &stat);
    total->cpu_us += stat.cpu_us;
    total->threads += stat.threads;
    return exact && stat.resident_bytes ? proportional_bytes(dir, stat.resident_bytes)
                                        : stat.resident_bytes;
}

/* Queues the children of each thread, and returns the process's memory. That is `bytes`, unless its
 * first thread has left: it then shows only through the others. */
static uint64_t visit_threads(int dir, struct count *count, uint64_t bytes)
{
    struct dirent **threads;
    int total = fd_noted(scandirat(dir, "task", &threads, NULL, NULL));
    for (int i = 0; i < total; i++) {
        scoped_string path = string_format("task/%s", threads[i]->d_name);
        scoped_string children = string_format("%s/children", path);
        scoped_fd thread = bytes ? -1 : fd_noted(openat(dir, path, O_PATH | O_CLOEXEC));
        if (thread >= 0)
            bytes = measure_task(thread, &(struct proc_usage){0}, count->exact);
        if (threads[i]->d_name[0] != '.')
            file_read(dir, children, &count->waiting, 16 * MIB);
        free(threads[i]);
    }
    if (total >= 0)
        free(threads);
    return bytes;
}

static void count_process(struct count *count, long pid, bool is_guest)
{
    scoped_string path = string_format("/proc/%ld", pid);
    scoped_fd dir = fd_noted(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (dir < 0)
        return;
    uint64_t bytes = visit_threads(dir, count, measure_task(dir, &count->total, count->exact));
    count->total.memory_bytes += bytes;
    if (!is_guest && bytes > count->largest_bytes) {
        count->largest_bytes = bytes;
        fd_close(&count->total.largest);
        count->total.largest = fd_take(&dir);
    }
}

struct proc_usage proc_usage_measure(pid_t guest, bool exact)
{
    struct count count = {.total.largest = -1, .exact = exact};
    count_process(&count, guest, true);
    for (struct span rest, pid; rest = buffer_span(&count.waiting), span_split(&rest, ' ', &pid);) {
        long next = strtol(pid.data, NULL, 10);
        buffer_consume(&count.waiting, pid.length + 1);
        count_process(&count, next, false);
    }
    buffer_free(&count.waiting);
    return count.total;
}
