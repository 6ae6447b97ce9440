#include "service/config.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "tools/command.h"
#include "json/read.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CONFIG_VERSION 1
#define FILE_MAX GIB

/* A regular file is refused by its size. Only reading tells how much a pipe holds. */
static int read_within_limit(int fd, struct buffer *into)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_size - lseek(fd, 0, SEEK_CUR) > (off_t)FILE_MAX) {
        errno = EFBIG;
        return -1;
    }
    return fd_read_all(fd, into, FILE_MAX);
}

int user_file_read(const char *path, struct buffer *text, struct error *err)
{
    scoped_buffer raw = {0};
    scoped_fd fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                          : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0 || read_within_limit(fd, &raw) < 0)
        return errno == EFBIG ? fail_config(err, 0, "%s is over the limit of %s", path,
                                            units_format_bytes(FILE_MAX).text)
                              : fail_config(err, errno, "cannot read %s", path);
    if (text_normalise_file(buffer_span(&raw), text, err) < 0)
        return fail_within(err, "cannot read %s", path);
    return 0;
}

static int expand_string(json_t *string, struct error *err)
{
    scoped_buffer expanded = {0};
    struct span rest = span_of(json_string_value(string)), before, name;
    while (span_split(&rest, '$', &before)) {
        buffer_add(&expanded, before);
        if (rest.data[0] != '{') {
            /* "$${" stands for a plain "${". */
            span_take(&rest, strncmp(rest.data, "${", 2) == 0);
            buffer_add_byte(&expanded, '$');
            continue;
        }
        span_take(&rest, 1);
        if (!span_split(&rest, '}', &name))
            return fail_config(err, 0, "a ${ is not closed; write $${ for those two characters");
        scoped_string variable = span_copy(name);
        const char *value = getenv(variable);
        if (!value)
            return fail_config(err, 0, "the variable %s is not set", variable);
        scoped_json text = value_from_name(span_of(value));
        buffer_add_text(&expanded, json_string_value(text));
    }
    buffer_add(&expanded, rest);
    return json_string_set(string, buffer_data(&expanded));
}

static int expand(json_t *value, struct error *err)
{
    if (value_type(value) == VALUE_STRING)
        return expand_string(value, err);
    json_t *item;
    const char *key;
    json_object_foreach (value, key, item) {
        if (expand(item, err) < 0)
            return fail_within(err, "%s", key);
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (expand(json_array_get(value, i), err) < 0)
            return -1;
    }
    return 0;
}

/* NULL if it is no setting. */
static const char *section_of(const char *key)
{
    if (option_find(key))
        return "sandbox";
    return gate_settings_has_key(key) ? "gate" : NULL;
}

/* `section` is NULL for the top of the file. */
static int check_places(const json_t *root, const char *section, struct error *err)
{
    json_t *map = section ? json_object_get(root, section) : (json_t *)root;
    const char *key;
    const json_t *value;
    json_object_foreach (map, key, value) {
        const char *place = section_of(key);
        if (place && (!section || strcmp(place, section) != 0))
            return fail_config(err, 0, "'%s' belongs in \"%s\": {...}", key, place);
    }
    return 0;
}

static int check_shape(const json_t *root, struct error *err)
{
    static const char *const keys[] = {"version", "sandbox", "gate", "tools", "mcpServers", NULL};
    const json_t *version = value_member(root, "version");
    if (read_type(root, VALUE_OBJECT, err) < 0)
        return -1;
    if (version && value_number(version) != CONFIG_VERSION) {
        read_set_error(version, "1, the only version that this Cloche reads", err);
        if (value_is(version, "1"))
            error_append(err, "; write it without quotes");
        return fail_within(err, "version");
    }
    for (const char *const *key = keys + 1; *key; key++) {
        if (read_member_type(root, *key, VALUE_OBJECT, err) < 0)
            return -1;
    }
    if (check_places(root, NULL, err) < 0 || check_places(root, "sandbox", err) < 0 ||
        check_places(root, "gate", err) < 0)
        return -1;
    return value_check_keys(root, keys, err);
}

/* The parser names the token at which it stopped. For the usual mistakes, this names the cause. */
static json_t *parse(const struct buffer *text, struct error *err)
{
    static const struct {
        const char *message, *cause;
    } mistakes[] = {
        {"near '/'", "JSON has no comments"},
        {"near '#'", "JSON has no comments"},
        {"string or '}' expected near '}'", "JSON allows no comma after the last item"},
        {"unexpected token near ']'", "JSON allows no comma after the last item"},
        {"near '''", "JSON has only double quotes"},
        {"near '`'", "leave out the Markdown fence"},
        {"invalid escape", "write a backslash as \\\\"},
    };
    json_t *root = value_parse(buffer_span(text), err);
    if (!root && strspn(buffer_data(text), " \t\n") == text->length)
        error_append(err, "; the file is empty");
    for (size_t i = 0; !root && i < COUNT(mistakes); i++) {
        if (strstr(err->message, mistakes[i].message))
            error_append(err, "; %s", mistakes[i].cause);
    }
    return root;
}

static int read_file(struct config *config, struct error *err)
{
    scoped_buffer text = {0};
    if (user_file_read(config->path, &text, err) < 0)
        return -1;
    scoped_string folder = path_parent(config->path);
    config->folder = realpath(folder, NULL);
    if (!config->folder)
        return fail_config(err, errno, "cannot find the folder of %s", config->path);
    config->root = parse(&text, err);
    if (!config->root || check_shape(config->root, err) < 0 || expand(config->root, err) < 0)
        return fail_within(err, "%s", config->path);
    return 0;
}

int config_read(struct config *config, const char *path, struct error *err)
{
    config->path = string_copy(path);
    return read_file(config, err);
}

int config_load(struct config *config, const char *path, struct error *err)
{
    if (config_read(config, path, err) < 0)
        return -1;
    const json_t *servers = json_object_get(config->root, "mcpServers");
    if (json_object_size(servers) &&
        !(config->worker = mcp_worker_start(servers, config->folder, err)))
        return fail_within(err, "%s: mcpServers", path);
    return 0;
}

int config_apply_options(const struct config *config, struct options *options, struct error *err)
{
    if (options_apply(options, json_object_get(config->root, "sandbox"), config->folder, err) < 0)
        return fail_within(err, "%s: sandbox", config->path);
    return options_apply(options, config->option_flags, config->cwd, err);
}

int config_apply_gate(const struct config *config, struct gate_settings *gate, struct error *err)
{
    const json_t *commands = json_object_get(config->root, "tools");
    if (config->path && strcmp(config->path, "-") != 0)
        gate->config_path = path_join(config->cwd, config->path);
    gate->keyring = audit_keyring_from_environment();
    if (toolset_add_commands(&gate->tools, commands, config->folder, err) < 0 ||
        (config->worker && mcp_worker_add_tools(config->worker, &gate->tools, err) < 0))
        return fail_within(err, "%s", config->path);
    if (gate_settings_apply(gate, json_object_get(config->root, "gate"), config->folder, err) < 0)
        return fail_within(err, "%s: gate", config->path);
    return gate_settings_apply(gate, config->gate_flags, config->cwd, err);
}

void config_free(struct config *config)
{
    mcp_worker_release(config->worker);
    json_decref(config->root);
    free(config->folder);
    free(config->path);
    free(config->cwd);
    *config = (struct config){0};
}
