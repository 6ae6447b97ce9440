/* `cloche audit verify` and `cloche audit show`. */
#include "audit/verify.h"
#include "base/text.h"
#include "front/cli/commands.h"
#include "front/cli/print.h"
#include "json/value.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static int verify(const char *path, struct error *err)
{
    scoped(audit_keyring_free) struct audit_keyring keyring = audit_keyring_from_environment();
    struct audit_findings findings;
    if (audit_verify(path, &keyring, &findings, err) < 0)
        return -1;
    if (!findings.is_sound)
        print_format("%s: FAILED: %s", path, findings.fault.message);
    else if (findings.torn_bytes)
        print_format("%s: ok, %" PRIu64 " records, and a torn last line of %zu bytes that a crash "
                     "left. No call ran on its word",
                     path, findings.records, findings.torn_bytes);
    else
        print_format("%s: ok, %" PRIu64 " records", path, findings.records);
    return findings.is_sound ? 0 : 1;
}

/* As JSON, but a string that is one plain word needs no quotes. */
static void add_value(const json_t *value, struct buffer *line)
{
    const char *text = json_string_value(value);
    const char *plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:-";
    if (text && text[0] && !text[strspn(text, plain)])
        buffer_add_text(line, text);
    else
        value_dump(value, line);
}

static void show_record(json_t *record)
{
    static const char *const first[] = {"seq", "time", "run", "event", "tool", NULL};
    static const char *const left_out[] = {"v", "mac", NULL};
    scoped_buffer line = {0};
    for (size_t i = 0; first[i]; i++) {
        if (value_member(record, first[i])) {
            add_value(json_object_get(record, first[i]), &line);
            buffer_add_byte(&line, ' ');
        }
    }
    const char *key;
    const json_t *value;
    json_object_foreach (record, key, value) {
        bool says_nothing =
            json_is_null(value) || (strcmp(key, "args") != 0 && value_type(value) >= VALUE_ARRAY &&
                                    !json_array_size(value) && !json_object_size(value));
        if (says_nothing || text_is_listed(key, first) || text_is_listed(key, left_out))
            continue;
        scoped_json name = json_string(key);
        buffer_add_byte(&line, ' ');
        add_value(name, &line);
        buffer_add_byte(&line, '=');
        add_value(value, &line);
    }
    print_line(buffer_span(&line));
}

static int show(const char *path, struct error *err)
{
    FILE *log = fopen(path, "re");
    if (!log)
        return fail_config(err, errno, "cannot read %s", path);
    scoped_string line = NULL;
    size_t capacity = 0, number = 1;
    for (ssize_t length; (length = getline(&line, &capacity, log)) > 0; number++) {
        scoped_json record = value_parse((struct span){line, (size_t)length}, err);
        if (json_is_object(record))
            show_record(record);
        else
            printf("(line %zu is not a whole record)\n", number);
    }
    /* getline sets no flag of the stream when it runs out of memory. */
    int status = feof(log) && !ferror(log)
                     ? 0
                     : fail_config(err, errno, "cannot read %s: line %zu", path, number);
    fclose(log);
    return status;
}

static int audit(const struct arguments *arguments, struct error *err)
{
    char **argv = arguments->operands.items;
    bool has_file = arguments->operands.count == 2;
    if (has_file && strcmp(argv[0], "verify") == 0)
        return verify(argv[1], err);
    if (has_file && strcmp(argv[0], "show") == 0)
        return show(argv[1], err);
    return fail_config(err, 0, "audit needs `verify FILE` or `show FILE`");
}

const struct command command_audit = {
    .name = "audit",
    .summary = "verify or show an audit log",
    .usage =
        "Usage: cloche audit verify FILE\n"
        "       cloche audit show FILE\n\n"
        "verify checks that no record of an audit log was edited, removed, reordered or cut off.\n"
        "It exits with 1, and names the first bad record, if one was. The key "
        "is " AUDIT_KEY_VARIABLE ",\nor else the file that Cloche made when it wrote the log.\n\n"
        "show prints the records one to a line. It needs no key, and checks nothing.\n",
    .operands = OPERANDS_ANY,
    .run = audit,
};
