#include "base/text.h"
#include "front/cli/commands.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define EXIT_OWN_FAILURE 125

static const struct {
    const char *name, *summary;
    int (*run)(char **argv, struct error *err);
} commands[] = {
    {"run", "run a Python, shell, JavaScript or C program in a sandbox", command_run},
    {"exec", "run an installed command in a sandbox", command_exec},
    {"agent", "have a model answer a question by writing a program", command_agent},
    {"mcp", "be an MCP server on standard input and output", command_mcp},
    {"serve", "offer sandboxes over HTTP, with a page for approvals", command_serve},
    {"ps", "list the sandboxes of a running server", command_ps},
    {"logs", "show the log of a running server", command_logs},
    {"doctor", "say what this host can do, and the fix for what it cannot", command_doctor},
    {"verify", "try each boundary from inside a real sandbox", command_verify},
    {"audit", "verify or show an audit log", command_audit},
    {"rpc", "be the engine of an SDK", command_rpc},
};

static void print_usage(FILE *out)
{
    fputs("Usage: cloche COMMAND [options]\n\n"
          "Runs untrusted code sealed off from the host, with no daemon and no root.\n\n",
          out);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\n`cloche COMMAND --help` lists its options, and `cloche --version` the version.\n",
          out);
}

static int run_command(const char *name, char **argv, struct error *err)
{
    for (size_t i = 0; i < COUNT(commands); i++) {
        if (strcmp(name, commands[i].name) == 0)
            return commands[i].run(argv, err);
    }
    struct suggestion suggestion = {.word = name};
    for (size_t i = 0; i < COUNT(commands); i++)
        suggestion_consider(&suggestion, commands[i].name);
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
    return run_command(*argv, argv + 1, err);
}

int main(int argc, char **argv)
{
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
