/* `cloche run` and `cloche exec`. */
#include "base/path.h"
#include "front/cli/commands.h"
#include "front/cli/console.h"
#include "front/cli/flags.h"
#include "front/config.h"
#include "gate/terminal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXIT_CODES \
    "\nThe exit code is the program's own, 124 after a timeout, 128 + n after signal n,\n" \
    "or 125 if Cloche itself failed. Standard input is passed on unless it is a terminal.\n"

enum {
    OWN,
    SANDBOX,
    GATE
};

// clang-format off
#define COMMON_FLAGS \
    {"json", "json", OPTION_SWITCH, .help = "print the result as JSON, in place of the output"}, \
    {"config", "config", OPTION_SINGLE, "FILE", .help = "read options from a JSON file; flags win"}

static const struct option run_flags[] = {
    {"code", "c", OPTION_SINGLE, "CODE", .help = "the program itself, in place of a file"},
    {"language", "language", OPTION_SINGLE, "NAME",
     .help = "python, bash, sh, javascript or c (default by #! or ending)"},
    COMMON_FLAGS,
    {0},
};

static const struct option exec_flags[] = {COMMON_FLAGS, {0}};

static const struct option gate_flags[] = {
    {"allow", "allow", OPTION_LIST, "GLOB", .help = "call these tools without asking"},
    {"ask", "ask", OPTION_LIST, "GLOB", .help = "ask first; at the terminal, if no approver is set"},
    {"deny", "deny", OPTION_LIST, "GLOB", .help = "never call these tools"},
    {"audit", "audit", OPTION_SINGLE, "FILE", .help = "record the run and its calls in this log"},
    {0},
};
// clang-format on

struct subcommand {
    const char *usage;
    const struct option *flags;
    bool takes_command;
    int (*read_job)(const struct arguments *arguments, struct job *job, struct error *err);
};

static char *own_value(const struct arguments *arguments, const char *key)
{
    return value_to_name(json_object_get(arguments->values[OWN], key));
}

static void pass_operands(const struct arguments *arguments, size_t first, struct job *job)
{
    for (size_t i = first; i < arguments->operands.count; i++)
        strings_add(&job->argv, string_copy(arguments->operands.items[i]));
}

static int read_program(const struct arguments *arguments, struct job *job, struct error *err)
{
    scoped_string given = own_value(arguments, "code");
    scoped_string name = own_value(arguments, "language");
    if (!given && !arguments->operands.count)
        return fail_config(err, 0, "run needs a FILE, -c CODE, or - for standard input");
    const char *path = given ? "" : arguments->operands.items[0];
    scoped_buffer code = {0};
    if (given)
        buffer_add_text(&code, given);
    else if (user_file_read(path, &code, err) < 0)
        return -1;
    const struct language *language =
        name ? language_find(name, err) : language_guess(path, buffer_data(&code));
    if (!language)
        return -1;
    job_set_code(job, language, buffer_span(&code));
    pass_operands(arguments, given ? 0 : 1, job);
    return 0;
}

static int read_command(const struct arguments *arguments, struct job *job, struct error *err)
{
    pass_operands(arguments, 0, job);
    return job->argv.count ? 0 : fail_config(err, 0, "exec needs a command: cloche exec -- ls -l");
}

static void ask_at_terminal_by_default(struct gate_settings *gate)
{
    scoped_string terminal = terminal_find();
    if (terminal && gate_settings_may_ask(gate) && !gate_settings_callback(gate, CALLBACK_APPROVER))
        gate_settings_set_callback(gate, CALLBACK_APPROVER, "terminal", &terminal_provider,
                                   terminal_new(terminal));
}

static int read_settings(const struct arguments *arguments, struct options *options,
                         struct gate_settings *gate, struct error *err)
{
    scoped_string path = own_value(arguments, "config");
    scoped_string cwd = getcwd(NULL, 0);
    if (!cwd)
        return fail_config(err, errno, "cannot find the current folder");
    if ((path && config_apply(path, options, gate, err) < 0) ||
        options_apply(options, arguments->values[SANDBOX], cwd, err) < 0 ||
        gate_settings_apply(gate, arguments->values[GATE], cwd, err) < 0)
        return -1;
    gate->config_path = path && strcmp(path, "-") != 0 ? path_join(cwd, path) : NULL;
    gate->keyring = audit_keyring_from_environment();
    ask_at_terminal_by_default(gate);
    return gate_settings_finish(gate, err);
}

static int run_subcommand(const struct subcommand *subcommand, char **argv, struct error *err)
{
    const struct flag_set sets[] = {
        [OWN] = {"Options", subcommand->flags},
        [SANDBOX] = {"Sandbox options", option_table},
        [GATE] = {"Options for the tools of a config file", gate_flags},
        {0},
    };
    scoped(arguments_free) struct arguments arguments = {0};
    if (flags_parse(argv, sets, subcommand->takes_command, &arguments, err) < 0)
        return -1;
    if (arguments.wants_help) {
        fputs(subcommand->usage, stdout);
        flags_print_help(stdout, sets);
        fputs(EXIT_CODES, stdout);
        return 0;
    }
    scoped(job_free) struct job job;
    scoped(options_free) struct options options;
    job_init(&job);
    job.streams_input = !isatty(STDIN_FILENO);
    options_init(&options);
    if (read_settings(&arguments, &options, &job.gate, err) < 0 ||
        subcommand->read_job(&arguments, &job, err) < 0)
        return -1;
    return console_run(&options, &job, json_object_get(arguments.values[OWN], "json"), err);
}

int command_run(char **argv, struct error *err)
{
    static const struct subcommand run = {
        .usage = "Usage: cloche run [options] FILE | -c CODE | -  [-- ARG...]\n\n"
                 "Runs a program in a fresh sandbox, which is gone afterwards.\n\n"
                 "  cloche run -c 'print(6 * 7)'\n"
                 "  cloche run --timeout 10s --mount data:/data report.py\n",
        .flags = run_flags,
        .read_job = read_program,
    };
    return run_subcommand(&run, argv, err);
}

int command_exec(char **argv, struct error *err)
{
    static const struct subcommand exec = {
        .usage = "Usage: cloche exec [options] -- COMMAND [ARG...]\n\n"
                 "Runs an installed program in a fresh sandbox, which is gone afterwards.\n\n"
                 "  cloche exec -- ls -l /\n"
                 "  cloche exec --workspace . -- make test\n",
        .flags = exec_flags,
        .takes_command = true,
        .read_job = read_command,
    };
    return run_subcommand(&exec, argv, err);
}
