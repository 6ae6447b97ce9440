/* `cloche run` and `cloche exec`. */
#include "agent/reply.h"
#include "front/cli/attached_run.h"
#include "front/cli/commands.h"
#include "front/cli/load_config.h"
#include "sandbox/language.h"

#include <unistd.h>

#define EXIT_CODES \
    "\nThe exit code is the program's own, 124 after a timeout, 128 + n after signal n,\n" \
    "or 125 if Cloche itself failed. Standard input is passed on unless it is a terminal.\n"

// clang-format off
#define COMMON_FLAGS \
    {"json", "json", OPTION_SWITCH, .help = "print the result as JSON, in place of the output"}, \
    CONFIG_FLAG

static const struct option run_flags[] = {
    {"code", "c", OPTION_SINGLE, "CODE", .help = "run this code, in place of a file"},
    {"language", "language", OPTION_SINGLE, "NAME",
     .help = "use python, bash, sh, javascript or c (default by #! or file ending)"},
    {"reply", "reply", OPTION_SWITCH, .help = "read the input as a model's reply, and run the code in it"},
    COMMON_FLAGS,
    {0},
};

static const struct option exec_flags[] = {COMMON_FLAGS, {0}};
// clang-format on

struct program {
    const struct language *language; /* NULL for a command */
    struct buffer code;
    struct strings argv;
};

static void program_free(struct program *program)
{
    buffer_free(&program->code);
    strings_free(&program->argv);
}

struct subcommand {
    const char *usage;
    const struct option *flags;
    bool takes_command;
    int (*read_program)(const struct arguments *arguments, struct program *program,
                        struct error *err);
};

static void pass_operands(const struct arguments *arguments, size_t first, struct program *program)
{
    for (size_t i = first; i < arguments->operands.count; i++)
        strings_add(&program->argv, string_copy(arguments->operands.items[i]));
}

static int read_reply(struct span reply, struct program *program, struct error *err)
{
    scoped_blocks blocks = reply_blocks(reply);
    size_t joined = blocks_join(&blocks, &program->language, &program->code);
    const struct language *language = program->language;
    if (blocks.ends_in_code)
        return fail_config(err, 0, "the reply ends within a block of code, so it may be cut off");
    if (!joined)
        return fail_config(err, 0, "the reply has no %s code to run",
                           blocks.count ? language->names[0] : "block of");
    if (joined < blocks.count)
        fprintf(stderr, "cloche: running the reply's %s only: %zu of its %zu blocks\n",
                language->names[0], joined, blocks.count);
    return 0;
}

static int read_program(const struct arguments *arguments, struct program *program,
                        struct error *err)
{
    scoped_string given = own_flag_value(arguments, "code");
    scoped_string name = own_flag_value(arguments, "language");
    if (!given && !arguments->operands.count)
        return fail_config(err, 0, "run needs a FILE, -c CODE, or - for standard input");
    const char *path = given ? "" : arguments->operands.items[0];
    scoped_buffer code = {0};
    if (given)
        buffer_add_text(&code, given);
    else if (user_file_read(path, &code, err) < 0)
        return -1;
    if (name && !(program->language = language_find(name, err)))
        return -1;
    pass_operands(arguments, given ? 0 : 1, program);
    if (own_flag_is_set(arguments, "reply"))
        return read_reply(buffer_span(&code), program, err);
    program->language = program->language ?: language_guess(path, buffer_data(&code));
    program->code = code;
    code = (struct buffer){0};
    return 0;
}

static int read_command(const struct arguments *arguments, struct program *program,
                        struct error *err)
{
    pass_operands(arguments, 0, program);
    return program->argv.count ? 0
                               : fail_config(err, 0, "exec needs a command: cloche exec -- ls -l");
}

static int run_subcommand(const struct subcommand *subcommand, char **argv, struct error *err)
{
    const struct flag_set sets[] = {SHARED_FLAG_SETS(subcommand->flags), {0}};
    scoped(arguments_free) struct arguments arguments = {0};
    int parsed =
        flags_read(subcommand->usage, argv, sets, subcommand->takes_command, &arguments, err);
    if (parsed)
        return parsed < 0 ? -1 : fputs(EXIT_CODES, stdout) < 0;
    scoped(config_free) struct config config = {0};
    scoped(program_free) struct program program = {0};
    if (load_config(&arguments, &config, err) < 0 ||
        subcommand->read_program(&arguments, &program, err) < 0)
        return -1;
    scoped_json params = json_pack("{so}", "argv", value_from_names(&program.argv));
    if (program.language)
        json_object_update_new(
            params, json_pack("{si ss}", "code", 0, "language", program.language->names[0]));
    return run_attached(&config, params, buffer_span(&program.code),
                        own_flag_is_set(&arguments, "json"), err);
}

int command_run(char **argv, struct error *err)
{
    static const struct subcommand run = {
        .usage = "Usage: cloche run [options] FILE | -c CODE | -  [-- ARG...]\n\n"
                 "Runs a program in a fresh sandbox, which is gone afterwards.\n\n"
                 "  cloche run -c 'print(6 * 7)'\n"
                 "  cloche run --timeout 10s --mount data:/data report.py\n",
        .flags = run_flags,
        .read_program = read_program,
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
        .read_program = read_command,
    };
    return run_subcommand(&exec, argv, err);
}
