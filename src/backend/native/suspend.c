/* Stops and continues the processes of a jail, from the host. Its first process is left running,
 * so that the jail still ends if the engine is killed meanwhile. A cgroup's freezer would not do:
 * not every host has one, and under version 1 a frozen process cannot be killed. */
#include "backend/native/jail_instance.h"
#include "base/fd.h"
#include "os/procstat.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ROUNDS_MAX 50
#define ROUND_PAUSE_US 1000

struct process_seen {
    pid_t pid;
    int dir; /* in /proc, which also serves as a pidfd */
    struct procstat stat;
};

/* Returns whether the process counts. */
typedef bool process_visitor(struct jail_instance *jailed, const struct process_seen *process);

static void add_children(int dir, struct buffer *pids)
{
    struct dirent **threads;
    int total = fd_noted(scandirat(dir, "task", &threads, NULL, NULL));
    for (int i = 0; i < total; i++) {
        scoped_string path = string_format("task/%s/children", threads[i]->d_name);
        if (threads[i]->d_name[0] != '.')
            file_read(dir, path, pids, 16 * MIB);
        free(threads[i]);
    }
    if (total >= 0)
        free(threads);
}

static bool visit_one(struct jail_instance *jailed, pid_t pid, process_visitor *visit,
                      struct buffer *waiting)
{
    scoped_string path = string_format("/proc/%d", pid);
    scoped_fd dir = fd_noted(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    struct process_seen process = {.pid = pid, .dir = dir};
    if (dir < 0 || !procstat_read(dir, "stat", &process.stat))
        return false;
    bool counts = pid != jailed->jail.init.pid && visit(jailed, &process);
    add_children(dir, waiting);
    return counts;
}

/* Visits parents before their children, and returns whether any process counted. */
static bool visit_all(struct jail_instance *jailed, process_visitor *visit)
{
    scoped_buffer waiting = {0}; /* pids, each followed by a space */
    bool any = visit_one(jailed, jailed->jail.init.pid, visit, &waiting);
    for (struct span rest, pid; rest = buffer_span(&waiting), span_split(&rest, ' ', &pid);) {
        pid_t next = (pid_t)strtol(pid.data, NULL, 10);
        buffer_consume(&waiting, pid.length + 1);
        any |= visit_one(jailed, next, visit, &waiting);
    }
    return any;
}

static bool note_if_stopped(struct jail_instance *jailed, const struct process_seen *process)
{
    if (process->stat.state == 'T')
        buffer_add_format(&jailed->stopped_before, " %d ", process->pid);
    return false;
}

static bool stop_if_running(struct jail_instance *jailed, const struct process_seen *process)
{
    if (process->stat.state != 'T')
        syscall(SYS_pidfd_send_signal, process->dir, SIGSTOP, NULL, 0);
    return !strchr("TtZ", process->stat.state);
}

static bool continue_if_ours(struct jail_instance *jailed, const struct process_seen *process)
{
    scoped_string entry = string_format(" %d ", process->pid);
    if (!strstr(buffer_data(&jailed->stopped_before), entry))
        syscall(SYS_pidfd_send_signal, process->dir, SIGCONT, NULL, 0);
    return false;
}

int jail_instance_suspend(struct instance *instance, struct error *err)
{
    struct jail_instance *jailed = (struct jail_instance *)instance;
    fd_take_shortage();
    visit_all(jailed, note_if_stopped);
    /* A process may have made a child before it stopped. */
    for (int round = 0; round < ROUNDS_MAX && visit_all(jailed, stop_if_running); round++)
        usleep(ROUND_PAUSE_US);
    int shortage = fd_take_shortage();
    return shortage ? fail(err, shortage, "cannot list its processes") : 0;
}

void jail_instance_resume(struct instance *instance)
{
    struct jail_instance *jailed = (struct jail_instance *)instance;
    visit_all(jailed, continue_if_ours);
    buffer_free(&jailed->stopped_before);
}
