/* A thread of its own does the work. The loop's thread could not: when it is the one that used the
 * terminal from the background, it repeats that system call until the process has stopped. */
#include "front/cli/job_control.h"

#include "base/fd.h"
#include "base/memory.h"
#include "sandbox/suspend.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* Carries the SIGTTIN or SIGTTOU that the terminal sends for each try to use it from the
 * background. The last of those may be passed on after `fg`, and must not stop the process again.
 */
#define BACKGROUND_SIGNAL SIGURG

static const int numbers[] = {SIGTSTP, SIGTTIN, SIGTTOU};

/* Global for the signal handler. It is set before that is installed. */
static pthread_t thread;

static void pass_to_thread(int signal_number, siginfo_t *info, void *context)
{
    if (info->si_code == SI_KERNEL && signal_number != SIGTSTP)
        pthread_sigqueue(thread, BACKGROUND_SIGNAL, (union sigval){.sival_int = signal_number});
    else
        pthread_kill(thread, signal_number);
}

static void handle(int signal_number)
{
    struct sigaction action = {.sa_sigaction = pass_to_thread, .sa_flags = SA_RESTART | SA_SIGINFO};
    sigaction(signal_number, &action, NULL);
}

static bool is_in_foreground(void)
{
    scoped_fd terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return tcgetpgrp(terminal) == getpgrp();
}

static sigset_t set_of(int signal_number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal_number);
    return only;
}

/* The signal is pending for this thread, unless a SIGCONT has come since and discarded it. */
static void stop_process(int signal_number)
{
    sigset_t only = set_of(signal_number);
    signal(signal_number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    pthread_sigmask(SIG_BLOCK, &only, NULL);
    handle(signal_number);
}

/* The other two signals stay ignored, or the call that raised one would be repeated for ever. */
static void refuse_to_stop(int signal_number, const struct error *cause)
{
    if (signal_number != SIGTSTP)
        signal(signal_number, SIG_IGN);
    sigset_t only = set_of(signal_number);
    sigtimedwait(&only, NULL, &(struct timespec){0}); /* which discards it */
    dprintf(STDERR_FILENO, "cloche: not stopping, because a sandbox cannot be suspended: %s\n",
            cause->message);
}

/* Returns the signal to stop with, or 0 if there is no reason to stop any more. */
static int await_signal(void)
{
    siginfo_t info;
    sigset_t wanted = set_of(BACKGROUND_SIGNAL);
    for (size_t i = 0; i < COUNT(numbers); i++)
        sigaddset(&wanted, numbers[i]);
    if (sigwaitinfo(&wanted, &info) < 0)
        return 0;
    if (info.si_signo != BACKGROUND_SIGNAL)
        return info.si_signo;
    bool is_ours = info.si_code == SI_QUEUE && info.si_pid == getpid();
    return is_ours && !is_in_foreground() ? info.si_value.sival_int : 0;
}

static void *serve_signals(void *unused)
{
    for (;;) {
        struct error err;
        int signal_number = await_signal();
        if (signal_number && raise(signal_number) == 0 &&
            suspend_during(stop_process, signal_number, &err) < 0)
            refuse_to_stop(signal_number, &err);
    }
    return NULL;
}

void job_control_start(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_thread = pthread_create(&thread, NULL, serve_signals, NULL) == 0;
    if (has_thread)
        pthread_detach(thread);
    for (size_t i = 0; i < COUNT(numbers); i++) {
        struct sigaction inherited;
        sigaction(numbers[i], NULL, &inherited);
        if (!has_thread)
            signal(numbers[i], SIG_IGN);
        else if (inherited.sa_handler != SIG_IGN)
            handle(numbers[i]);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
