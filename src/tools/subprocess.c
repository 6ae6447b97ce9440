#include "tools/subprocess.h"

#include "base/fd.h"
#include "base/scrub.h"
#include "loop/writer.h"
#include "os/command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define READ_BYTES (64 * KIB)
#define STDERR_KEPT_MAX (16 * KIB)
#define STDERR_SHOWN_MAX KIB
#define SECRET_BYTES_LEAST 8
#define LEFTOVER_READS 16 /* enough for the largest pipe */

enum {
    INPUT,
    OUTPUT,
    ERRORS,
    PROCESS
};

struct subprocess {
    pid_t pid;
    bool leads_group, input_is_whole;
    int fds[4], death_pipe[2];
    struct writer input;
    struct watch *watches[4];
    struct buffer output, stderr_tail;
    size_t output_size;
    struct strings env;
    subprocess_listener *listener; /* may be NULL */
    subprocess_callback *ended;    /* NULL once abandoned */
    void *owner;
};

static void close_stream(struct subprocess *child, int which)
{
    if (which == INPUT)
        writer_finish(&child->input);
    watch_free(child->watches[which]);
    child->watches[which] = NULL;
    fd_close(&child->fds[which]);
}

/* Has the kernel kill the child if we are killed. Both ends of a pipe that is never used close
 * then, and whichever closes first makes the other send its owner the signal. */
static void arm_death_pipe(const struct subprocess *child)
{
    for (size_t i = 0; i < COUNT(child->death_pipe); i++) {
        fcntl(child->death_pipe[i], F_SETOWN, child->leads_group ? -child->pid : child->pid);
        fcntl(child->death_pipe[i], F_SETSIG, SIGKILL);
        fcntl(child->death_pipe[i], F_SETFL, O_ASYNC);
    }
}

static void close_death_pipe(struct subprocess *child)
{
    for (size_t i = 0; i < COUNT(child->death_pipe); i++)
        fcntl(child->death_pipe[i], F_SETFL, 0);
    for (size_t i = 0; i < COUNT(child->death_pipe); i++)
        fd_close(&child->death_pipe[i]);
}

static void subprocess_free(struct subprocess *child)
{
    close_death_pipe(child);
    for (int which = INPUT; which <= PROCESS; which++)
        close_stream(child, which);
    buffer_free(&child->output);
    buffer_free(&child->stderr_tail);
    strings_free(&child->env);
    free(child);
}

/* Returns whether there may be more right now. */
static bool read_some(struct subprocess *child, int which)
{
    scoped_buffer bytes = {0};
    ssize_t got = child->fds[which] < 0 ? 0 : fd_read_some(child->fds[which], &bytes, READ_BYTES);
    if (got < 0 && errno == EAGAIN)
        return false;
    if (got <= 0)
        close_stream(child, which);
    if (which == OUTPUT && child->listener) {
        child->listener(child->owner, buffer_span(&bytes));
        return got > 0;
    }
    struct buffer *kept = which == OUTPUT ? &child->output : &child->stderr_tail;
    if (kept->length <= TOOL_VALUE_MAX)
        buffer_add(kept, buffer_span(&bytes));
    if (which == OUTPUT)
        child->output_size += bytes.length;
    else if (kept->length > STDERR_KEPT_MAX)
        buffer_consume(kept, kept->length - STDERR_KEPT_MAX);
    return got > 0;
}

static void on_output(void *owner)
{
    read_some(owner, OUTPUT);
}

static void on_stderr(void *owner)
{
    read_some(owner, ERRORS);
}

static void on_input_written(void *owner)
{
    struct subprocess *child = owner;
    if (child->input_is_whole && !child->input.queue.length)
        close_stream(child, INPUT);
}

/* Whether the variable's name or value says that it is a credential. */
static bool is_secret(const char *assignment)
{
    scoped_buffer scrubbed = {0};
    if (strncmp(assignment, "PWD=", strlen("PWD=")) == 0) /* the current folder */
        return false;
    scrub_secrets(span_of(assignment), &scrubbed);
    return !span_equals(buffer_span(&scrubbed), assignment);
}

static void hide_value(struct buffer *text, const char *assignment)
{
    struct span value = span_of(assignment), name;
    if (!span_split(&value, '=', &name) || value.length < SECRET_BYTES_LEAST)
        return;
    for (char *start = (char *)buffer_data(text), *at = start;
         (at = memmem(at, text->length - (size_t)(at - start), value.data, value.length)) &&
         is_secret(assignment);
         at += value.length)
        memset(at, '*', value.length);
}

/* Credentials go first, since one that is cut in two cannot be recognised. */
static void trim_stderr(struct subprocess *child)
{
    scoped_buffer whole = child->stderr_tail;
    child->stderr_tail = (struct buffer){0};
    scrub_secrets(buffer_span(&whole), &child->stderr_tail);
    for (size_t i = 0; whole.length && i < child->env.count; i++)
        hide_value(&child->stderr_tail, child->env.items[i]);
    if (child->stderr_tail.length > STDERR_SHOWN_MAX)
        buffer_consume(&child->stderr_tail, child->stderr_tail.length - STDERR_SHOWN_MAX);
}

/* The pipes are not waited for: something that it left running may hold them open. */
static void on_exit_seen(void *owner)
{
    struct subprocess *child = owner;
    int status = SIGKILL;
    if (child->listener)
        subprocess_signal(child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
    for (int which = OUTPUT; which <= ERRORS; which++) {
        for (int reads = 0; reads < LEFTOVER_READS && read_some(child, which); reads++)
            ;
    }
    trim_stderr(child);
    struct subprocess_exit ending = {status, buffer_span(&child->output), child->output_size,
                                     buffer_span(&child->stderr_tail)};
    while (ending.stderr_tail.length &&
           ending.stderr_tail.data[ending.stderr_tail.length - 1] == '\n')
        ending.stderr_tail.length--;
    if (child->ended)
        child->ended(child->owner, &ending);
    subprocess_free(child);
}

void subprocess_signal(const struct subprocess *child, int signal_number)
{
    /* It has not been waited for, so its pid is still its own. */
    kill(child->leads_group ? -child->pid : child->pid, signal_number);
}

void subprocess_abandon(struct subprocess *child)
{
    subprocess_signal(child, SIGKILL);
    child->listener = NULL;
    child->ended = NULL;
}

void subprocess_write_line(struct subprocess *child, struct span line)
{
    if (child->input_is_whole)
        return;
    buffer_add(&child->input.queue, line);
    buffer_add_byte(&child->input.queue, '\n');
    writer_flush(&child->input);
}

size_t subprocess_unread(const struct subprocess *child)
{
    return child->input.queue.length;
}

void subprocess_end_input(struct subprocess *child)
{
    child->input_is_whole = true;
    writer_flush(&child->input);
}

static int spawn(struct subprocess *child, const struct host_command *command, const int *theirs)
{
    scoped(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    scoped(posix_spawnattr_destroy) posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    for (int fd = INPUT; fd <= (command->talks_to_user ? OUTPUT : ERRORS); fd++)
        posix_spawn_file_actions_adddup2(&actions, theirs[fd], fd);
    command_close_from(&actions, STDERR_FILENO + 1);
    posix_spawn_file_actions_addchdir_np(&actions, command->folder);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, child->leads_group
                                              ? POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP
                                              : POSIX_SPAWN_SETSIGDEF);
    errno = posix_spawn(&child->pid, command->argv.items[0], &actions, &attributes,
                        command->argv.items, command->env.items);
    return errno ? -1 : 0;
}

static void close_three(int (*fds)[3])
{
    for (int i = 0; i < 3; i++)
        fd_close(&(*fds)[i]);
}

static int launch(struct subprocess *child, const struct host_command *command)
{
    scoped(close_three) int theirs[3] = {-1, -1, -1};
    for (int which = INPUT; which <= ERRORS; which++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -1;
        child->fds[which] = ends[which == INPUT];
        theirs[which] = ends[which != INPUT];
        fcntl(child->fds[which], F_SETFL, O_NONBLOCK);
    }
    if (pipe2(child->death_pipe, O_CLOEXEC) < 0 || spawn(child, command, theirs) < 0)
        return -1;
    arm_death_pipe(child);
    /* With those closed, there is a descriptor to spare. */
    close_three(&theirs);
    child->fds[PROCESS] = (int)syscall(SYS_pidfd_open, child->pid, 0);
    if (child->fds[PROCESS] >= 0)
        return 0;
    int errnum = errno;
    subprocess_abandon(child);
    waitpid(child->pid, NULL, 0);
    errno = errnum;
    return -1;
}

struct subprocess *subprocess_start_persistent(uv_loop_t *loop, const struct host_command *command,
                                               subprocess_listener *listener,
                                               subprocess_callback *ended, void *owner,
                                               struct error *err)
{
    static watch_callback *const callbacks[] = {
        [OUTPUT] = on_output, [ERRORS] = on_stderr, [PROCESS] = on_exit_seen};
    struct subprocess *child = memory_new(sizeof *child);
    *child = (struct subprocess){
        .leads_group = !command->talks_to_user,
        .fds = {-1, -1, -1, -1},
        .death_pipe = {-1, -1},
        .listener = listener,
        .ended = ended,
        .owner = owner,
    };
    strings_extend(&child->env, &command->env);
    if (launch(child, command) < 0) {
        error_set(err, ERROR_SANDBOX, errno, "its command cannot be started");
        subprocess_free(child);
        return NULL;
    }
    for (int which = OUTPUT; which <= PROCESS; which++) {
        child->watches[which] =
            watch_new(loop, child->fds[which], UV_READABLE, callbacks[which], child);
        watch_enable(child->watches[which], true);
    }
    writer_init(&child->input, loop, child->fds[INPUT], on_input_written, child);
    return child;
}

struct subprocess *subprocess_start(uv_loop_t *loop, const struct host_command *command,
                                    struct span input, subprocess_callback *ended, void *owner,
                                    struct error *err)
{
    struct subprocess *child = subprocess_start_persistent(loop, command, NULL, ended, owner, err);
    if (child) {
        subprocess_write_line(child, input);
        subprocess_end_input(child);
    }
    return child;
}
