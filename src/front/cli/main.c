#include "base/text.h"
#include "front/cli/commands.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define EXIT_OWN_FAILURE 125

static const struct command *const commands[] = {
    &command_run,  &command_exec,   &command_agent,  &command_mcp,   &command_serve, &command_ps,
    &command_logs, &command_doctor, &command_verify, &command_audit, &command_rpc,
};

static void print_usage(FILE *out)
{
    fputs("Usage: cloche COMMAND [options]\n\n"
          "Runs untrusted code sealed off from the host, with no daemon and no root.\n\n",
          out);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`cloche COMMAND --help` lists its options, and `cloche --version` the version.\n",
          out);
}

static int parse_and_run(const struct command *command, char **argv, struct error *err)
{
    scoped(arguments_free) struct arguments arguments = {0};
    if (flags_parse(argv, command->sets, command->operands == OPERANDS_END_FLAGS, &arguments, err) <
        0)
        return -1;
    if (arguments.wants_table)
        flags_print_table(command->sets);
    else if (arguments.wants_help)
        flags_print_help(command->usage, command->sets);
    if (arguments.wants_help)
        return command->epilogue && fputs(command->epilogue, stdout) < 0;
    if (command->operands == OPERANDS_NONE && arguments.operands.count)
        return fail_config(err, 0, "%s takes no arguments, and got '%.100s'", command->name,
                           arguments.operands.items[0]);
    return command->run(&arguments, err);
}

static int run_command(const char *name, char **argv, struct error *err)
{
    for (size_t i = 0; i < COUNT(commands); i++) {
        if (strcmp(name, commands[i]->name) == 0)
            return parse_and_run(commands[i], argv, err);
    }
    struct suggestion suggestion = {.word = name};
    for (size_t i = 0; i < COUNT(commands); i++)
        suggestion_consider(&suggestion, commands[i]->name);
    error_set(err, ERROR_CONFIG, 0, "unknown command '%.100s'", name);
    if (name[0] == '-')
        error_append(err, "; options go after the command, as in: cloche run -c CODE");
    else if (strpbrk(name, "./"))
        error_append(err, "; to run a file: cloche run %.100s", name);
    else
        suggestion_offer(&suggestion, "", err);
    return -1;
}

static int dispatch(char **argv, struct error *err)
{
    bool is_help = *argv && strcmp(*argv, "help") == 0;
    if (is_help && argv[1])
        return run_command(argv[1], (char *[]){(char[]){"--help"}, NULL}, err);
    if (!*argv || is_help || strcmp(*argv, "--help") == 0 || strcmp(*argv, "-h") == 0) {
        print_usage(*argv ? stdout : stderr);
        return *argv ? 0 : EXIT_OWN_FAILURE;
    }
    if (strcmp(*argv, "--version") == 0 || strcmp(*argv, "version") == 0)
        return puts("cloche " CLOCHE_VERSION) < 0;
    if (strcmp(*argv, "mcp") == 0 && argv[1] && strcmp(argv[1], "--worker") == 0)
        return command_mcp_worker(err);
    return run_command(*argv, argv + 1, err);
}

int main(int argc, char **argv)
{
    value_abort_without_memory();
    /* Else a descriptor of ours could take the number of a closed standard stream. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) != fd)
            return EXIT_OWN_FAILURE;
    }
    struct error err;
    int exit_code = dispatch(argc ? argv + 1 : argv, &err);
    if (exit_code >= 0)
        return exit_code;
    scoped_buffer message = {0};
    text_escape_terminal(&message, span_of(err.message));
    fprintf(stderr, "cloche: %s\n", buffer_data(&message));
    return EXIT_OWN_FAILURE;
}
