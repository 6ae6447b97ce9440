#include "front/cli/foreground.h"

#include "base/fd.h"
#include "base/text.h"
#include "gate/approval/terminal.h"
#include "loop/signals.h"
#include "loop/writer.h"
#include "sandbox/run/run.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define BACKLOG_MAX (256 * KIB)
#define INPUT_BYTES (64 * KIB)

struct console {
    struct run *run; /* NULL once it has finished */
    struct writer outputs[2];
    struct watch *input;
    struct signals *signals;
    /* Where a person may be asked, the program must not be able to draw over the question. */
    bool is_defused[2], is_prompting;
    struct buffer withheld[2];
    bool as_json, interrupted;
    int exit_code; /* -1 if Cloche itself failed */
    struct error *err;
};

static size_t backlog(const struct console *console)
{
    return console->outputs[0].queue.length + console->outputs[1].queue.length;
}

static void on_written(void *owner)
{
    struct console *console = owner;
    int errnum = console->outputs[0].errnum;
    if (console->run) {
        run_hold_output(console->run, backlog(console) > BACKLOG_MAX || console->is_prompting);
        if (errnum) /* as in `cloche run ... | head` */
            run_cancel(console->run, SIGPIPE);
    } else if (!backlog(console) || console->interrupted) {
        if (errnum && errnum != EPIPE)
            console->exit_code = fail(console->err, errnum, "cannot write the output");
        writer_finish(&console->outputs[0]);
        writer_finish(&console->outputs[1]);
    }
}

static void release_output(struct console *console)
{
    for (int stream = 0; stream < 2; stream++) {
        struct span bytes = buffer_span(&console->withheld[stream]);
        if (console->is_defused[stream] && console->run)
            bytes.length = text_whole_length(bytes);
        if (console->is_defused[stream])
            text_escape_terminal(&console->outputs[stream].queue, bytes);
        else
            buffer_add(&console->outputs[stream].queue, bytes);
        buffer_consume(&console->withheld[stream], bytes.length);
        writer_flush(&console->outputs[stream]);
    }
}

static void on_output(void *owner, int stream, struct span bytes)
{
    struct console *console = owner;
    if (console->as_json)
        return;
    buffer_add(&console->withheld[stream], bytes);
    if (!console->is_prompting)
        release_output(console);
}

static bool pause_output(void *owner)
{
    struct console *console = owner;
    console->is_prompting = true;
    run_hold_output(console->run, true);
    return !backlog(console);
}

static void resume_output(void *owner)
{
    struct console *console = owner;
    console->is_prompting = false;
    release_output(console);
}

static void share_terminal(struct console *console, const struct gate_settings *gate)
{
    const struct tool *approver = gate_settings_callback(gate, CALLBACK_APPROVER);
    if (!approver || !gate_settings_may_ask(gate))
        return;
    console->is_defused[0] = isatty(STDOUT_FILENO);
    console->is_defused[1] = isatty(STDERR_FILENO);
    if (approver->provider == &terminal_provider)
        ((struct terminal *)approver->context)->sharer =
            (struct terminal_sharer){pause_output, resume_output, console};
}

static void on_wants_input(void *owner)
{
    struct console *console = owner;
    watch_enable(console->input, true);
}

static void on_input(void *owner)
{
    struct console *console = owner;
    scoped_buffer bytes = {0};
    if (fd_read_some(STDIN_FILENO, &bytes, INPUT_BYTES) < 0 && errno == EAGAIN)
        return;
    watch_enable(console->input, false);
    run_write_input(console->run, buffer_span(&bytes));
}

json_t *console_result_json(const struct result *result)
{
    json_t *fields = json_copy(result->fields);
    json_object_set_new(fields, "stdout", value_from_text(result->output[0]));
    json_object_set_new(fields, "stderr", value_from_text(result->output[1]));
    return fields;
}

static void print_ending(struct console *console, const struct result *result)
{
    const json_t *value = json_object_get(result->fields, "value"), *note;
    if (result->has_answer) {
        scoped_string text = value_to_name(value);
        if (text)
            buffer_add_text(&console->withheld[0], text);
        else
            value_dump(value, &console->withheld[0]);
        buffer_add_byte(&console->withheld[0], '\n');
        release_output(console);
    }
    size_t i;
    json_array_foreach (json_object_get(result->fields, "notes"), i, note) {
        buffer_add_text(&console->outputs[1].queue, "cloche: ");
        text_escape_terminal(&console->outputs[1].queue, span_of(json_string_value(note)));
        buffer_add_byte(&console->outputs[1].queue, '\n');
    }
}

static void on_finished(void *owner, const struct result *result, const struct error *failure)
{
    struct console *console = owner;
    console->run = NULL;
    release_output(console);
    watch_free(console->input);
    signals_free(console->signals);
    scoped_json shown = result && console->as_json ? console_result_json(result) : NULL;
    if (!result)
        *console->err = *failure;
    else if (shown)
        value_dump_line(shown, &console->outputs[0].queue);
    else
        print_ending(console, result);
    console->exit_code = result ? result->exit_code : -1;
    writer_flush(&console->outputs[0]);
    writer_flush(&console->outputs[1]);
}

static void on_signal(void *owner, int signal_number)
{
    struct console *console = owner;
    /* Whoever is interrupted while the reader is stuck does not want to wait for it. */
    console->interrupted = backlog(console) > BACKLOG_MAX;
    run_cancel(console->run, signal_number);
}

int console_run(struct options *options, struct run_spec *spec, bool as_json, struct error *err)
{
    static const struct run_client client = {on_output, on_wants_input, on_finished};
    struct console console = {.as_json = as_json, .err = err};
    struct engine engine;
    if (engine_init(&engine, err) < 0)
        return -1;
    /* Streamed output is all passed on, so none needs keeping. */
    spec->discards_output = !as_json;
    share_terminal(&console, &spec->gate);
    console.signals = signals_new(&engine.loop, on_signal, &console);
    console.run = run_once(&engine, options, spec, &client, &console, err);
    if (console.run) {
        writer_init(&console.outputs[0], &engine.loop, STDOUT_FILENO, on_written, &console);
        writer_init(&console.outputs[1], &engine.loop, STDERR_FILENO, on_written, &console);
        console.input = watch_new(&engine.loop, STDIN_FILENO, UV_READABLE, on_input, &console);
    } else {
        signals_free(console.signals);
        console.exit_code = -1;
    }
    engine_run(&engine);
    buffer_free(&console.withheld[0]);
    buffer_free(&console.withheld[1]);
    return console.exit_code;
}
