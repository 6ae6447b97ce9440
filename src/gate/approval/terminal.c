#include "gate/approval/terminal.h"

#include "base/fd.h"
#include "base/text.h"
#include "loop/timer.h"
#include "loop/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <termios.h>
#include <unistd.h>

#define LOCK_RETRY_MS 20
/* Showing only a part would hide the rest of what is being approved. */
#define SHOWN_MAX (64 * KIB)
#define LINE_MAX_BYTES (64 * KIB)
/* Ends any escape sequence under way, and undoes colours, concealment and other character sets. */
#define RESET "\x18\x1b\\\x1b[0m\x1b(B\x0f\x1b[?7h"
#define QUESTION "Allow it? [y]es, [n]o, [a]lways in this run, [s]top asking, [e]dit, [c]ode: "

struct prompt {
    struct invocation *invocation;
    const struct terminal *terminal;
    json_t *request;
    int input, output;
    struct timer *lock_timer;
    struct watch *reader;
    struct writer writer;
    struct buffer typed;
    bool has_lock, is_editing;
};

static void prompt_free(struct prompt *prompt)
{
    const struct terminal_sharer *sharer = &prompt->terminal->sharer;
    if (prompt->has_lock && sharer->resume_output)
        sharer->resume_output(sharer->owner);
    timer_free(prompt->lock_timer);
    watch_free(prompt->reader);
    writer_finish(&prompt->writer);
    fd_close(&prompt->input);
    fd_close(&prompt->output);
    buffer_free(&prompt->typed);
    json_decref(prompt->request);
    free(prompt);
}

static void print(struct prompt *prompt, const char *text)
{
    buffer_add_text(&prompt->writer.queue, text);
    writer_flush(&prompt->writer);
}

static void print_member(struct prompt *prompt, const char *before, const char *key)
{
    print(prompt, before);
    text_escape_terminal(&prompt->writer.queue,
                         span_of(value_text(json_object_get(prompt->request, key))));
}

/* Takes ownership of `answer`. */
static void answer_with(struct prompt *prompt, json_t *answer)
{
    scoped_json owned = answer;
    const char *user = getenv("USER");
    scoped_string reviewer = user ? string_format("%s at the terminal", user) : NULL;
    if (reviewer)
        json_object_set_new(owned, "reviewer", value_from_text(span_of(reviewer)));
    scoped_buffer text = {0};
    value_dump(owned, &text);
    struct invocation *invocation = prompt->invocation;
    prompt_free(prompt);
    invocation_finish(invocation, TOOL_RETURNED, buffer_span(&text));
}

/* Returns the answer, or NULL if there is more to ask. */
static json_t *take_edit(struct prompt *prompt, const char *line)
{
    struct error err;
    scoped_json args = value_parse(span_of(line), &err);
    prompt->is_editing = false;
    if (json_is_object(args))
        return json_pack("{sb sO}", "approved", true, "args", args);
    print(prompt, "That is not a JSON object.\n" QUESTION);
    return NULL;
}

static bool is_word(const char *line, const char *word)
{
    return strcasecmp(line, word) == 0 || strcasecmp(line, (char[]){word[0], '\0'}) == 0;
}

static json_t *take_choice(struct prompt *prompt, const char *line)
{
    if (is_word(line, "yes") || is_word(line, "always"))
        return json_pack("{sb sb}", "approved", true, "remember", is_word(line, "always"));
    if (is_word(line, "no") || is_word(line, "stop") || !line[0])
        return json_pack("{sb sb}", "approved", false, "stop_asking", is_word(line, "stop"));
    if (is_word(line, "code")) {
        print_member(prompt, "\n", "code");
        print_member(prompt, "\n\nThe call is: ", "summary");
        print(prompt, "\n");
    }
    prompt->is_editing = is_word(line, "edit");
    print(prompt, prompt->is_editing ? "Allow it with these arguments (JSON): " : QUESTION);
    return NULL;
}

static void on_typed(void *owner)
{
    struct prompt *prompt = owner;
    ssize_t got = fd_read_some(prompt->input, &prompt->typed, 4 * KIB);
    if (got == 0 || (got < 0 && errno != EAGAIN) || prompt->typed.length > LINE_MAX_BYTES) {
        struct invocation *invocation = prompt->invocation;
        prompt_free(prompt);
        invocation_finish(invocation, TOOL_REJECTED, span_of("the terminal gave no answer"));
        return;
    }
    size_t length = strcspn(buffer_data(&prompt->typed), "\r\n");
    if (length == prompt->typed.length)
        return;
    scoped_string line = span_copy((struct span){buffer_data(&prompt->typed), length});
    buffer_free(&prompt->typed);
    json_t *answer = prompt->is_editing ? take_edit(prompt, line) : take_choice(prompt, line);
    if (answer)
        answer_with(prompt, answer);
}

static void on_written(void *owner)
{
    struct prompt *prompt = owner;
    watch_enable(prompt->reader, !prompt->writer.queue.length);
}

static void lock_and_prompt(void *owner)
{
    struct prompt *prompt = owner;
    const struct terminal_sharer *sharer = &prompt->terminal->sharer;
    prompt->has_lock = flock(prompt->input, LOCK_EX | LOCK_NB) == 0;
    if (!prompt->has_lock || (sharer->pause_output && !sharer->pause_output(sharer->owner))) {
        timer_set(prompt->lock_timer, LOCK_RETRY_MS, lock_and_prompt);
        return;
    }
    /* What was typed before the question cannot be an answer to it. */
    tcflush(prompt->input, TCIFLUSH);
    print_member(prompt, RESET "\ncloche: the program wants to call ", "summary");
    print_member(prompt, "\nYou are asked because ", "reason");
    print(prompt, ".\n" QUESTION);
}

static int open_prompt(struct prompt *prompt, struct span request, struct error *err)
{
    if (!(prompt->request = value_parse(request, err)))
        return -1;
    if (json_string_length(json_object_get(prompt->request, "summary")) > SHOWN_MAX)
        return fail_config(err, 0, "the arguments are too long to review at a terminal");
    int flags = O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;
    if ((prompt->input = open(prompt->terminal->path, flags)) < 0 || !isatty(prompt->input) ||
        (prompt->output = fcntl(prompt->input, F_DUPFD_CLOEXEC, 0)) < 0)
        return fail(err, errno, "cannot open the terminal");
    return 0;
}

static int invoke(struct invocation *invocation, struct span request, struct error *err)
{
    struct prompt *prompt = invocation->state = memory_new(sizeof *prompt);
    *prompt = (struct prompt){
        .invocation = invocation, .terminal = invocation->tool->context, .input = -1, .output = -1};
    if (open_prompt(prompt, request, err) < 0) {
        prompt_free(prompt);
        return -1;
    }
    writer_init(&prompt->writer, invocation->loop, prompt->output, on_written, prompt);
    prompt->reader = watch_new(invocation->loop, prompt->input, UV_READABLE, on_typed, prompt);
    prompt->lock_timer = timer_new(invocation->loop, prompt);
    timer_defer(prompt->lock_timer, lock_and_prompt);
    return 0;
}

static void abandon(struct invocation *invocation)
{
    struct prompt *prompt = invocation->state;
    if (prompt->has_lock)
        fd_write_all(prompt->output, span_of("\ncloche: that request has been withdrawn.\n"));
    prompt_free(prompt);
}

static void release(void *context)
{
    struct terminal *terminal = context;
    free(terminal->path);
    free(terminal);
}

const struct tool_provider terminal_provider = {invoke, abandon, release};

struct terminal *terminal_new(const char *path)
{
    struct terminal *terminal = memory_new(sizeof *terminal);
    terminal->path = string_copy(path);
    return terminal;
}

char *terminal_find(void)
{
    char path[256];
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        /* After su, the terminal's own path belongs to the user from before. */
        if (ttyname_r(fd, path, sizeof path) == 0)
            return string_copy(access(path, R_OK | W_OK) == 0 ? path : "/dev/tty");
    }
    return NULL;
}
