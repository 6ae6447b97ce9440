#include "guest/process_cleanup.h"

#include "base/memory.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define ROUNDS_MAX 200
#define ROUND_PAUSE_US 500

static bool read_entry(pid_t pid, struct process_snapshot_entry *entry)
{
    scoped_string path = string_format("/proc/%d/stat", pid);
    entry->pid = pid;
    return procstat_read(AT_FDCWD, path, &entry->stat);
}

bool process_is_dead(const struct process_snapshot_entry *process)
{
    return process->stat.state == 'Z' && process->stat.threads <= 1;
}

bool process_snapshot_take(struct process_snapshot *snapshot)
{
    snapshot->count = 0;
    DIR *proc = opendir("/proc");
    for (const struct dirent *next; proc && (next = readdir(proc));) {
        pid_t pid = (pid_t)strtol(next->d_name, NULL, 10);
        struct process_snapshot_entry entry;
        if (pid > 1 && read_entry(pid, &entry)) {
            snapshot->entries = memory_grow(snapshot->entries, snapshot->count, sizeof entry);
            snapshot->entries[snapshot->count++] = entry;
        }
    }
    return proc && closedir(proc) == 0;
}

void process_snapshot_forget_session(struct process_snapshot *snapshot, pid_t session)
{
    for (size_t i = 0; i < snapshot->count; i++) {
        if (snapshot->entries[i].stat.session == session)
            snapshot->entries[i].stat.session = -1;
    }
}

void process_snapshot_free(struct process_snapshot *snapshot)
{
    free(snapshot->entries);
    *snapshot = (struct process_snapshot){0};
}

static const struct process_snapshot_entry *find(const struct process_snapshot *snapshot, pid_t pid)
{
    for (size_t i = 0; i < snapshot->count; i++) {
        if (snapshot->entries[i].pid == pid)
            return &snapshot->entries[i];
    }
    return NULL;
}

/* Each command and each runner leads a session, which also holds its orphans. */
static bool is_old(const struct process_snapshot *before,
                   const struct process_snapshot_entry *process)
{
    for (size_t i = 0; i < before->count; i++) {
        const struct process_snapshot_entry *old = &before->entries[i];
        if ((old->pid == process->pid && old->stat.started == process->stat.started) ||
            old->stat.session == process->stat.session)
            return true;
    }
    return false;
}

static bool is_new(const struct process_snapshot *before, const struct process_snapshot *now,
                   const struct process_snapshot_entry *process, pid_t runner)
{
    if (process_is_dead(process) || process->pid == runner)
        return false;
    /* The count guards against a cycle, which a snapshot taken over time could hold. */
    for (size_t steps = 0; process && process->pid != runner && steps < now->count; steps++) {
        if (is_old(before, process))
            return false;
        process = find(now, process->stat.parent);
    }
    return true;
}

/* Returns whether there were any. */
static bool kill_round(const struct process_snapshot *before, pid_t runner)
{
    scoped(process_snapshot_free) struct process_snapshot now = {0};
    bool found = false;
    process_snapshot_take(&now);
    for (size_t i = 0; i < now.count; i++) {
        if (is_new(before, &now, &now.entries[i], runner)) {
            kill(now.entries[i].pid, SIGKILL);
            found = true;
        }
    }
    return found;
}

/* Waits for it, so that a clean-up that follows at once finds it stopped too. */
static void stop_again(pid_t pid)
{
    struct process_snapshot_entry entry;
    kill(pid, SIGSTOP);
    for (int round = 0; round < ROUNDS_MAX; round++, usleep(ROUND_PAUSE_US)) {
        if (!read_entry(pid, &entry) || entry.stat.state == 'T' || process_is_dead(&entry))
            return;
    }
}

bool process_cleanup_kill_new(const struct process_snapshot *before, pid_t runner)
{
    scoped(process_snapshot_free) struct process_snapshot found = {0};
    if (!process_snapshot_take(&found))
        return false;
    /* All are stopped meanwhile, or one that forks and exits would keep ahead of every snapshot. */
    kill(-1, SIGSTOP);
    for (int round = 0; round < ROUNDS_MAX && kill_round(before, runner); round++)
        usleep(ROUND_PAUSE_US);
    kill(-1, SIGCONT);
    for (size_t i = 0; i < found.count; i++) {
        if (found.entries[i].stat.state == 'T')
            stop_again(found.entries[i].pid);
    }
    return true;
}
