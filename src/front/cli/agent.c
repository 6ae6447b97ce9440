/* `cloche agent`. */
#include "agent/agent.h"

#include "agent/scan.h"
#include "agent/transcript.h"
#include "base/fd.h"
#include "base/text.h"
#include "front/cli/commands.h"
#include "front/cli/foreground.h"
#include "front/cli/load_config.h"
#include "loop/signals.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define FLAGS_AGENT FLAGS_SHARED_COUNT
#define EXIT_NO_ANSWER 1
#define EXIT_SIGNAL(number) (128 + (number))

#define USAGE \
    "Usage: cloche agent [options] --model MODEL QUESTION | -\n\n" \
    "Has a model answer by writing a program, which runs in a sandbox and may call the tools\n" \
    "of a config file. The key is read from OPENAI_API_KEY or ANTHROPIC_API_KEY.\n\n" \
    "  cloche agent --model openai:gpt-5-mini --config billing.json 'What is overdue?'\n" \
    "  cloche agent --model qwen3 --base-url http://localhost:8080/v1 'Is 8191 a prime?'\n"

#define EXIT_CODES \
    "\nThe exit code is 0 with an answer, 1 without, 128 + n after signal n, or 125 if Cloche\n" \
    "itself failed or the model could not be asked.\n"

// clang-format off
static const struct option own_flags[] = {
    {"json", "json", OPTION_SWITCH, .help = "print the answer and its steps as JSON"},
    {"progress", "progress", OPTION_SWITCH, .help = "show the steps even if not at a terminal"},
    CONFIG_FLAG,
    {0},
};

static const struct option agent_flags[] = {
    {"model", "model", OPTION_SINGLE, "MODEL",
     .help = "use openai:NAME, anthropic:NAME, ollama:NAME, or a name at --base-url"},
    {"base_url", "base-url", OPTION_SINGLE, "URL",
     .help = "send requests to this server, in place of the provider's own"},
    {"instructions", "instructions", OPTION_SINGLE, "TEXT",
     .help = "put this text at the start of the prompt"},
    {"max_repairs", "max-repairs", OPTION_SINGLE, "COUNT", "2",
     .help = "let the model correct a failed program this many times"},
    {"max_tokens", "max-tokens", OPTION_SINGLE, "COUNT",
     .help = "limit the length of the model's reply"},
    {"max_retries", "max-retries", OPTION_SINGLE, "COUNT", "3",
     .help = "repeat a request to a busy server this many times"},
    {"model_timeout", "model-timeout", OPTION_SINGLE, "TIME", "10m",
     .help = "wait this long for one reply, with its retries"},
    {0},
};
// clang-format on

struct inquiry {
    const struct arguments *arguments;
    const struct config *config;
    struct agent *agent;
    struct signals *signals;
    int signal_number;
    bool shows_progress;
    json_t *steps;
    json_t *answer; /* NULL if Cloche itself failed */
    struct error *err;
};

/* The model and the program wrote most of what is shown, so none of it may drive the terminal. */
static void show(const char *margin, struct span text)
{
    scoped_buffer lines = {0};
    while (text.length) {
        buffer_add_text(&lines, margin);
        text_escape_terminal(&lines, scan_line(&text));
        buffer_add_byte(&lines, '\n');
    }
    fd_write_all(STDERR_FILENO, buffer_span(&lines));
}

static void show_member(const char *margin, const json_t *object, const char *key)
{
    scoped_buffer text = {0};
    transcript_add_plain(&text, json_object_get(object, key));
    show(margin, buffer_span(&text));
}

static json_int_t count_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static bool has_status(const json_t *object, const char *status)
{
    return strcmp(json_string_value(json_object_get(object, "status")), status) == 0;
}

static void on_asking(void *owner, uint64_t turn)
{
    if (((struct inquiry *)owner)->shows_progress)
        fprintf(stderr, "cloche: turn %" PRIu64 ": asking the model\n", turn);
}

static void on_retrying(const char *why, uint64_t delay_ms)
{
    scoped_string text = string_format("trying again in %.1f s: %s", (double)delay_ms / 1000, why);
    show("cloche: ", span_of(text));
}

static void on_running(void *owner, struct span code)
{
    if (!((struct inquiry *)owner)->shows_progress)
        return;
    fputs("cloche: running its program\n", stderr);
    show("  | ", code);
}

static void on_stepped(void *owner, json_t *step, const struct result *result)
{
    struct inquiry *inquiry = owner;
    json_t *kept = json_copy(step);
    json_object_set_new(kept, "result", result ? console_result_json(result) : json_null());
    json_array_append_new(inquiry->steps, kept);
    if (!inquiry->shows_progress)
        return;
    fprintf(stderr, "cloche: %s (tool calls: %zu; tokens: %lld in, %lld out)\n",
            json_string_value(json_object_get(step, "status")),
            result ? json_array_size(json_object_get(result->fields, "calls")) : 0,
            count_of(step, "input_tokens"), count_of(step, "output_tokens"));
    if (!has_status(step, "ok"))
        show_member("  | ", step, "text");
}

static void on_finished(void *owner, json_t *answer, const struct error *failure)
{
    struct inquiry *inquiry = owner;
    signals_free(inquiry->signals);
    inquiry->answer = json_incref(answer);
    if (failure)
        *inquiry->err = *failure;
}

static void on_signal(void *owner, int signal_number)
{
    struct inquiry *inquiry = owner;
    inquiry->signal_number = signal_number;
    agent_cancel(inquiry->agent, signal_number);
}

static int prepare(void *owner, struct options *options, struct gate_settings *gate,
                   struct error *err)
{
    const struct inquiry *inquiry = owner;
    return setup_apply(inquiry->arguments, inquiry->config, options, gate, err);
}

static void add_answer(struct buffer *out, const struct inquiry *inquiry)
{
    if (own_flag_is_set(inquiry->arguments, "json")) {
        scoped_json shown = json_copy(inquiry->answer);
        json_object_del(shown, "messages");
        json_object_set(shown, "steps", inquiry->steps);
        value_dump_line(shown, out);
    } else if (has_status(inquiry->answer, "ok")) {
        scoped_buffer text = {0};
        transcript_add_plain(&text, json_object_get(inquiry->answer, "text"));
        (isatty(STDOUT_FILENO) ? text_escape_terminal : buffer_add)(out, buffer_span(&text));
        buffer_add_byte(out, '\n');
    }
}

/* Returns the exit code. */
static int report(const struct inquiry *inquiry, struct error *err)
{
    const json_t *answer = inquiry->answer, *text = json_object_get(answer, "text");
    const json_t *last = json_array_get(inquiry->steps, json_array_size(inquiry->steps) - 1);
    scoped_buffer out = {0};
    add_answer(&out, inquiry);
    if (fd_write_all(STDOUT_FILENO, buffer_span(&out)) < 0 && errno != EPIPE)
        return fail(err, errno, "cannot write the answer");
    if (has_status(answer, "ok"))
        return 0;
    bool repeats_last = json_equal(text, json_object_get(last, "text"));
    if (!inquiry->shows_progress && !repeats_last) /* since it tells what has been done */
        show_member("  | ", last, "text");
    if (has_status(answer, "model_error"))
        return fail(err, 0, "%s", json_string_value(text));
    fprintf(stderr, "cloche: no answer: %s\n",
            json_string_value(json_object_get(answer, "status")));
    if (!inquiry->shows_progress || !repeats_last)
        show_member("  | ", answer, "text");
    return has_status(answer, "cancelled") ? EXIT_SIGNAL(inquiry->signal_number) : EXIT_NO_ANSWER;
}

static int inquire(const struct arguments *arguments, struct agent_settings *settings,
                   struct span question, struct error *err)
{
    static const struct agent_client client = {prepare, on_asking, on_running, on_stepped,
                                               on_finished};
    scoped_json steps = json_array();
    scoped(config_free) struct config config = {0};
    struct inquiry inquiry = {
        .arguments = arguments, .config = &config, .steps = steps, .err = err};
    struct engine engine;
    if (setup_load(arguments, &config, err) < 0 || engine_init(&engine, err) < 0)
        return -1;
    inquiry.shows_progress = isatty(STDERR_FILENO) || own_flag_is_set(arguments, "progress");
    settings->endpoint.retrying = inquiry.shows_progress ? on_retrying : NULL;
    inquiry.agent = agent_start(&engine, settings, NULL, question, &(struct journal){0}, &client,
                                &inquiry, err);
    if (inquiry.agent)
        inquiry.signals = signals_new(&engine.loop, on_signal, &inquiry);
    engine_run(&engine);
    scoped_json answer = inquiry.answer;
    return answer ? report(&inquiry, err) : -1;
}

static int read_question(const struct strings *words, struct buffer *question, struct error *err)
{
    if (!words->count)
        return fail_config(err, 0, "agent needs a QUESTION, or - for standard input");
    if (words->count == 1 && strcmp(words->items[0], "-") == 0)
        return user_file_read("-", question, err);
    for (size_t i = 0; i < words->count; i++)
        buffer_add_format(question, "%s%s", i ? " " : "", words->items[i]);
    return 0;
}

int command_agent(char **argv, struct error *err)
{
    const struct flag_set sets[] = {
        SHARED_FLAG_SETS(own_flags), [FLAGS_AGENT] = {"Options for the model", agent_flags}, {0}};
    scoped(arguments_free) struct arguments arguments = {0};
    int parsed = flags_read(USAGE, argv, sets, false, &arguments, err);
    if (parsed)
        return parsed < 0 ? -1 : fputs(EXIT_CODES, stdout) < 0;
    scoped(agent_settings_free) struct agent_settings settings = {0};
    scoped_buffer question = {0};
    if (!json_object_get(arguments.values[FLAGS_AGENT], "model"))
        return fail_config(err, 0, "agent needs a --model, such as openai:gpt-5-mini");
    if (read_question(&arguments.operands, &question, err) < 0 ||
        agent_settings_read(&settings, arguments.values[FLAGS_AGENT], NULL, err) < 0)
        return -1;
    return inquire(&arguments, &settings, buffer_span(&question), err);
}
