#include "sandbox/suspend.h"

#include "base/fd.h"
#include "loop/clock.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK_INTERVAL_MS 50
/* A suspended sandbox still finishes its system calls, and its guest may pass on some output. */
#define CPU_ALLOWANCE_US 100000

/* Global, since a stop is the whole process's. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, suspendable) sandboxes;

void suspend_register(struct suspendable *sandbox)
{
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&sandboxes, sandbox, link);
    pthread_mutex_unlock(&lock);
}

void suspend_unregister(struct suspendable *sandbox)
{
    pthread_mutex_lock(&lock);
    LIST_REMOVE(sandbox, link);
    pthread_mutex_unlock(&lock);
}

static uint64_t measure_cpu_us(const struct suspendable *sandbox)
{
    sandbox->backend->measure(sandbox->instance);
    return sandbox->instance->usage.cpu_us;
}

static bool may_be_running(void)
{
    const struct suspendable *each;
    fd_take_shortage();
    LIST_FOREACH (each, &sandboxes, link) {
        if (measure_cpu_us(each) > each->cpu_us + CPU_ALLOWANCE_US)
            return true;
    }
    return fd_take_shortage() != 0;
}

/* A program can undo SIGSTOP, with a timer that sends it SIGCONT. So a fork of the engine watches,
 * and has the engine continue, and keep the limits again, if a sandbox uses CPU time. */
static _Noreturn void watch_from_fork(int engine)
{
    struct suspendable *each;
    setsid();
    LIST_FOREACH (each, &sandboxes, link)
        each->cpu_us = measure_cpu_us(each);
    while (poll(&(struct pollfd){engine, POLLIN, 0}, 1, CHECK_INTERVAL_MS) <= 0) {
        if (may_be_running())
            syscall(SYS_pidfd_send_signal, engine, SIGCONT, NULL, 0);
    }
    _exit(0);
}

/* Returns the pid of the fork, or 0 if there is nothing to watch. */
static pid_t start_watching(struct error *err)
{
    if (LIST_EMPTY(&sandboxes))
        return 0;
    scoped_fd engine = (int)syscall(SYS_pidfd_open, getpid(), 0);
    pid_t pid = engine < 0 ? -1 : fork();
    if (pid == 0)
        watch_from_fork(engine);
    return pid < 0 ? fail(err, errno, "cannot start the process that would watch it") : pid;
}

static int suspend_all(struct error *err)
{
    struct suspendable *each;
    LIST_FOREACH (each, &sandboxes, link) {
        each->is_suspended = true; /* even after a failure, a part of it may be */
        if (each->backend->suspend(each->instance, err) < 0)
            return -1;
    }
    return 0;
}

static void resume_all(void)
{
    struct suspendable *each;
    LIST_FOREACH (each, &sandboxes, link) {
        if (each->is_suspended)
            each->backend->resume(each->instance);
        each->is_suspended = false;
    }
}

int suspend_during(void (*stop)(int signal_number), int signal_number, struct error *err)
{
    pthread_mutex_lock(&lock);
    clock_stop();
    pid_t watcher = suspend_all(err) < 0 ? -1 : start_watching(err);
    if (watcher >= 0)
        stop(signal_number);
    if (watcher > 0) {
        kill(watcher, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(watcher, NULL, 0));
    }
    resume_all();
    clock_continue();
    pthread_mutex_unlock(&lock);
    return watcher < 0 ? -1 : 0;
}
