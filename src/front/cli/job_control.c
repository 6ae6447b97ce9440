/* A thread of its own does the work. The loop's thread could not: when it is the one that used the
 * terminal from the background, it repeats that system call until the process has stopped. */
#include "front/cli/job_control.h"

#include "base/memory.h"
#include "sandbox/suspend.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static const int numbers[] = {SIGTSTP, SIGTTIN, SIGTTOU};

/* Global for the signal handler. It is set before that is installed. */
static pthread_t thread;

static void pass_to_thread(int signal_number)
{
    pthread_kill(thread, signal_number);
}

static void set_action(int signal_number, void (*handler)(int))
{
    sigaction(signal_number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART},
              NULL);
}

/* The signal is pending for this thread, unless a SIGCONT has come since and discarded it. */
static void stop_process(int signal_number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal_number);
    set_action(signal_number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    pthread_sigmask(SIG_BLOCK, &only, NULL);
    set_action(signal_number, pass_to_thread);
}

/* The other two signals stay ignored, or the call that raised one would be repeated for ever. */
static void refuse_to_stop(int signal_number, const struct error *cause)
{
    set_action(signal_number, SIG_IGN); /* which discards it */
    if (signal_number == SIGTSTP)
        set_action(signal_number, pass_to_thread);
    dprintf(STDERR_FILENO, "cloche: not stopping, because a sandbox cannot be suspended: %s\n",
            cause->message);
}

static void *serve_signals(void *unused)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    for (size_t i = 0; i < COUNT(numbers); i++)
        sigaddset(&wanted, numbers[i]);
    for (int signal_number; sigwait(&wanted, &signal_number) == 0;) {
        struct error err;
        raise(signal_number);
        if (suspend_during(stop_process, signal_number, &err) < 0)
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
        if (inherited.sa_handler != SIG_IGN)
            set_action(numbers[i], has_thread ? pass_to_thread : SIG_IGN);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
