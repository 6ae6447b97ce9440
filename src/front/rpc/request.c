#include "front/rpc/request.h"

#include "front/rpc/caller.h"
#include "json/read.h"

#include <inttypes.h>
#include <string.h>

static int check_shape(const json_t *header, struct error *err)
{
    static const struct typed_key members[] = {
        {"op", VALUE_STRING},       {"id", VALUE_INTEGER},
        {"blobs", VALUE_ARRAY},     {"cwd", VALUE_STRING},
        {"options", VALUE_OBJECT},  {"language", VALUE_STRING},
        {"files", VALUE_ARRAY},     {"tools", VALUE_ARRAY},
        {"gate", VALUE_OBJECT},     {"callbacks", VALUE_ARRAY},
        {"environ", VALUE_OBJECT},  {"resume", VALUE_BOOLEAN},
        {"output", VALUE_BOOLEAN},  {"gate_cwd", VALUE_STRING},
        {"sandbox", VALUE_INTEGER}, {"size", VALUE_INTEGER},
        {"argv", VALUE_ARRAY},      {"checked", VALUE_BOOLEAN},
        {"again", VALUE_BOOLEAN},   {"ask_again", VALUE_BOOLEAN},
        {"follows", VALUE_BOOLEAN}, {0},
    };
    return read_shape(header, members, NULL, err);
}

static char *read_base(const json_t *header, const char *key, struct error *err)
{
    const json_t *cwd = value_member(header, key);
    return cwd ? read_path(cwd, "/", err) : string_copy("/");
}

static int add_callback(struct gate_settings *settings, const json_t *name,
                        const struct tool_provider *provider, void *context, struct error *err)
{
    for (enum callback which = 0; json_is_string(name) && which < CALLBACK_COUNT; which++) {
        if (strcmp(json_string_value(name), callback_name(which)) == 0) {
            gate_settings_set_callback(settings, which, callback_name(which), provider, context);
            return 0;
        }
    }
    return read_refuse(name, "the name of a callback", err);
}

/* The engine outlives changes to its caller's environment, so the caller sends what counts. */
static struct audit_keyring read_keyring(const json_t *variables)
{
    if (!variables)
        return audit_keyring_from_environment();
    scoped_string secret = value_to_name(json_object_get(variables, AUDIT_KEY_VARIABLE));
    scoped_string state_home = value_to_name(json_object_get(variables, "XDG_STATE_HOME"));
    scoped_string home = value_to_name(json_object_get(variables, "HOME"));
    return audit_keyring_new(secret, state_home, home);
}

int request_read_gate(const json_t *header, const struct tool_provider *provider, void *context,
                      struct gate_settings *settings, struct error *err)
{
    scoped_string base = check_shape(header, err) < 0 ? NULL : read_base(header, "gate_cwd", err);
    if (!base)
        return -1;
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(header, "tools"), i, item) {
        if (toolset_add(&settings->tools, item, provider, context, err) < 0)
            return -1;
    }
    json_array_foreach (json_object_get(header, "callbacks"), i, item) {
        if (add_callback(settings, item, provider, context, err) < 0)
            return -1;
    }
    settings->tools.may_have_changed = json_is_true(json_object_get(header, "checked"));
    settings->keyring = read_keyring(value_member(header, "environ"));
    if (gate_settings_apply(settings, json_object_get(header, "gate"), base, err) < 0)
        return -1;
    return gate_settings_finish(settings, err);
}

int request_read_journal(const json_t *header, struct span saved, void *exchange,
                         struct journal *journal, struct error *err)
{
    if (!json_is_true(json_object_get(header, "resume")))
        return 0;
    if (journal_load(journal, saved, err) < 0)
        return fail_within(err, "resume");
    if (json_is_true(json_object_get(header, "ask_again")))
        journal_forget_denials(journal);
    journal->listener = caller_send_journal;
    journal->owner = exchange;
    return 0;
}

/* The blobs are the code, the standard input, each of "files", and the journal to resume. */
static int read_blobs(struct message *message, const struct language *language,
                      struct run_spec *spec, struct error *err)
{
    const json_t *files = value_member(message->header, "files");
    bool resumes = json_is_true(json_object_get(message->header, "resume"));
    if (message->size > MESSAGE_BLOBS_MAX)
        return fail_config(err, 0,
                           "the code, stdin and files are %" PRIu64 " bytes, over the limit of %zu",
                           message->size, MESSAGE_BLOBS_MAX);
    if (message_blob_count(message) != 2 + json_array_size(files) + resumes)
        return fail_config(err, 0, "a run needs a blob for its code, its stdin and each file");
    struct span code = message_take_blob(message, 0);
    if (language)
        run_spec_set_code(spec, language, code);
    buffer_add(&spec->input, message_take_blob(message, 1));
    for (size_t i = 0; i < json_array_size(files); i++) {
        scoped_string path = read_name(json_array_get(files, i), err);
        if (!path || run_spec_add_file(spec, path, message_take_blob(message, 2 + i), err) < 0)
            return fail_within(err, "files");
    }
    return 0;
}

int request_read_options(const json_t *header, struct options *options, struct error *err)
{
    scoped_string base = check_shape(header, err) < 0 ? NULL : read_base(header, "cwd", err);
    return base ? options_apply(options, json_object_get(header, "options"), base, err) : -1;
}

/* With "argv" and no "language", it is a command, and the code is passed over. */
int request_read_job(struct message *message, void *exchange, struct run_spec *spec,
                     struct error *err)
{
    const json_t *argv = value_member(message->header, "argv");
    const char *name = json_string_value(json_object_get(message->header, "language"));
    if (argv && read_strings(argv, &spec->argv, err) < 0)
        return fail_within(err, "the command");
    const struct language *language = NULL;
    if ((name || !spec->argv.count) && !(language = language_find(name ?: "python", err)))
        return -1;
    if (read_blobs(message, language, spec, err) < 0)
        return -1;
    if (json_is_true(json_object_get(message->header, "follows")))
        spec->conversation = CONVERSATION_FOLLOWS;
    return request_read_journal(message->header, message->blobs, exchange, &spec->journal, err);
}
