#include "front/http/order.h"

#include "json/read.h"

#define FILES_MAX 10000

static int read_code(const json_t *body, struct run_spec *spec, struct error *err)
{
    const json_t *name = value_member(body, "language");
    const struct language *language = language_find(name ? value_text(name) : "python", err);
    scoped_buffer code = {0};
    if (!language)
        return -1;
    value_add_text(value_member(body, "code"), &code);
    run_spec_set_code(spec, language, buffer_span(&code));
    return 0;
}

int order_read_program(const json_t *body, struct run_spec *spec, struct error *err)
{
    const json_t *argv = value_member(body, "argv");
    if (read_member_type(body, "code", VALUE_STRING, err) < 0 ||
        read_member_type(body, "language", VALUE_STRING, err) < 0 ||
        read_member_type(body, "stdin", VALUE_STRING, err) < 0)
        return -1;
    if (argv && read_strings(argv, &spec->argv, err) < 0)
        return fail_within(err, "argv");
    value_add_text(value_member(body, "stdin"), &spec->input);
    if (value_member(body, "code"))
        return read_code(body, spec, err);
    return spec->argv.count ? 0 : fail_config(err, 0, "the body has no \"code\" to run");
}

int order_read_files(const json_t *body, content_reader *read, const char *wanted,
                     struct run_spec *spec, struct error *err)
{
    json_t *files = value_member(body, "files"), *value;
    const char *key;
    if (read_member_type(body, "files", VALUE_OBJECT, err) < 0)
        return -1;
    if (json_object_size(files) > FILES_MAX)
        return fail_config(err, 0, "files: there can be at most %d", FILES_MAX);
    json_object_foreach (files, key, value) {
        scoped_string name = value_key_to_name(key);
        scoped_buffer content = {0};
        if (!name)
            return fail_config(err, 0, "files: a name has a character that no path can");
        if (!json_is_null(value) && !read(value, &content))
            return fail_config(err, 0, "files: %.100s must be %s", name, wanted);
        if (!json_is_null(value) && run_spec_add_file(spec, name, buffer_span(&content), err) < 0)
            return fail_within(err, "files");
    }
    return 0;
}

int order_add_gate(struct server *server, struct run_spec *spec, struct error *err)
{
    return server_apply_gate(server, &spec->gate, err) < 0 ? -1
                                                           : gate_settings_finish(&spec->gate, err);
}
