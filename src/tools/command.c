#include "tools/command.h"

#include "audit/key.h"
#include "base/path.h"
#include "base/text.h"
#include "base/variables.h"
#include "os/command.h"
#include "tools/subprocess.h"
#include "json/read.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

void host_command_free(struct host_command *command)
{
    strings_free(&command->argv);
    strings_free(&command->env);
    free(command->folder);
    free(command);
}

static int resolve_program(struct host_command *command, struct error *err)
{
    if (!command->argv.count)
        return fail_config(err, 0, "it is empty");
    const char *name = command->argv.items[0];
    char *path = strchr(name, '/') ? path_expand(command->folder, name) : command_find(name);
    if (!path)
        return fail_config(err, 0, "%s is not on PATH", name);
    string_replace(&command->argv.items[0], path);
    return access(path, X_OK) < 0 ? fail_config(err, errno, "cannot run %s", path) : 0;
}

/* A tool has no use for the key that seals the record of what it did, nor for a server's
 * tokens, and one that shows its environment would give them to the program. */
static void inherit_environment(struct strings *env)
{
    for (char **variable = environ; *variable; variable++) {
        struct span name = {*variable, strcspn(*variable, "=")};
        if (!span_equals(name, AUDIT_KEY_VARIABLE) && !span_equals(name, TOKEN_VARIABLE) &&
            !span_equals(name, REVIEWER_TOKEN_VARIABLE))
            strings_add(env, string_copy(*variable));
    }
}

static int read_command(struct host_command *command, const json_t *definition, struct error *err)
{
    const json_t *env = value_member(definition, "env");
    if (read_strings(json_object_get(definition, "command"), &command->argv, err) < 0 ||
        resolve_program(command, err) < 0)
        return fail_within(err, "command");
    inherit_environment(&command->env);
    if (env && read_variables(env, &command->env, err) < 0)
        return fail_within(err, "env");
    variables_merge(&command->env);
    return 0;
}

struct host_command *host_command_new(const json_t *definition, const char *folder,
                                      struct error *err)
{
    struct host_command *command = memory_new(sizeof *command);
    command->folder = string_copy(folder);
    if (read_command(command, definition, err) == 0)
        return command;
    host_command_free(command);
    return NULL;
}

void host_command_files(const struct host_command *command, struct strings *paths)
{
    for (size_t i = 0; i < command->argv.count; i++) {
        scoped_string path = path_join(command->folder, command->argv.items[i]);
        struct stat status;
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
            strings_add(paths, string_copy(path));
    }
}

static enum tool_outcome outcome_of(const struct subprocess_exit *ending, struct error *err)
{
    if (WIFSIGNALED(ending->status)) {
        error_set(err, ERROR_SANDBOX, 0, "was killed by signal %d", WTERMSIG(ending->status));
        return TOOL_LOST;
    }
    if (WEXITSTATUS(ending->status)) {
        error_set(err, ERROR_SANDBOX, 0, "exited with %d", WEXITSTATUS(ending->status));
        if (ending->stderr_tail.length)
            error_append(err, ": %.*s", (int)ending->stderr_tail.length, ending->stderr_tail.data);
        return WEXITSTATUS(ending->status) == EX_TEMPFAIL ? TOOL_NOT_DONE : TOOL_RAISED;
    }
    if (ending->output_size > TOOL_VALUE_MAX) {
        error_set(err, ERROR_SANDBOX, 0, "printed %zu bytes, over the limit of %zu",
                  ending->output_size, TOOL_VALUE_MAX);
        return TOOL_UNSENDABLE;
    }
    scoped_json answer =
        ending->output.length ? value_parse(text_without_mark(ending->output), err) : json_null();
    if (answer)
        return TOOL_RETURNED;
    error_prefix(err, "ran, but what it printed cannot be read");
    return TOOL_UNSENDABLE;
}

static void on_ended(void *owner, const struct subprocess_exit *ending)
{
    struct invocation *invocation = owner;
    struct error err;
    enum tool_outcome outcome = outcome_of(ending, &err);
    if (outcome == TOOL_RETURNED) {
        invocation_finish(invocation, outcome,
                          ending->output.length ? text_without_mark(ending->output)
                                                : span_of("null"));
        return;
    }
    scoped_string message = string_format("%s %s", invocation->tool->name, err.message);
    invocation_finish(invocation, outcome, span_of(message));
}

static int invoke(struct invocation *invocation, struct span args, struct error *err)
{
    const struct host_command *usual = invocation->tool->context;
    const json_t *about = invocation->about;
    scoped_strings env = {0};
    strings_extend(&env, &usual->env);
    if (about) {
        strings_add_format(&env, "CLOCHE_CALL_KEY=%s", value_text(json_object_get(about, "key")));
        strings_add_format(&env, "CLOCHE_RUN=%s", value_text(json_object_get(about, "run")));
    }
    variables_merge(&env);
    struct host_command command = *usual;
    command.env = env;
    invocation->state =
        subprocess_start(invocation->loop, &command, args, on_ended, invocation, err);
    return invocation->state ? 0 : -1;
}

static void abandon(struct invocation *invocation)
{
    subprocess_abandon(invocation->state);
}

static void release(void *command)
{
    host_command_free(command);
}

const struct tool_provider command_provider = {invoke, abandon, release};

static int add_command(struct toolset *tools, const char *name, const json_t *given,
                       const char *folder, struct error *err)
{
    struct host_command *command =
        read_type(given, VALUE_OBJECT, err) < 0 ? NULL : host_command_new(given, folder, err);
    if (!command)
        return fail_within(err, "tool '%s'", name);
    scoped_json definition = json_copy((json_t *)given);
    json_object_del(definition, "command");
    json_object_del(definition, "env");
    json_object_set_new(definition, "name", json_string(name));
    json_object_set(definition, "plain_json", json_true());
    json_object_set(definition, "takes_call", json_true());
    if (toolset_add(tools, definition, &command_provider, command, err) < 0) {
        host_command_free(command);
        return -1;
    }
    return 0;
}

int toolset_add_commands(struct toolset *tools, const json_t *map, const char *folder,
                         struct error *err)
{
    const char *name;
    const json_t *definition;
    if (toolset_check_room(tools, json_object_size(map), err) < 0)
        return -1;
    json_object_foreach ((json_t *)map, name, definition) {
        if (add_command(tools, name, definition, folder, err) < 0)
            return -1;
    }
    return 0;
}
