#include "front/cli/flags.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static const char *dashes(const char *flag)
{
    return flag[1] ? "--" : "-";
}

static bool spells(const char *word, const char *flag)
{
    struct span rest = span_of(word);
    return span_equals(span_take(&rest, strlen(dashes(flag))), dashes(flag)) &&
           span_equals(rest, flag);
}

static void refuse_flag(const char *word, const struct flag_set *sets, struct error *err)
{
    struct suggestion suggestion = {.word = word + strspn(word, "-")};
    for (; sets->table; sets++) {
        for (const struct option *option = sets->table; option->key; option++)
            suggestion_consider(&suggestion, option->flag);
    }
    error_set(err, ERROR_CONFIG, 0, "unknown option '%.100s'", word);
    suggestion_offer(&suggestion, suggestion.best ? dashes(suggestion.best) : "", err);
}

static const struct option *find_flag(const char *word, const struct flag_set *sets, size_t *set,
                                      struct error *err)
{
    for (*set = 0; sets[*set].table; ++*set) {
        for (const struct option *option = sets[*set].table; option->key; option++) {
            if (spells(word, option->flag))
                return option;
        }
    }
    refuse_flag(word, sets, err);
    return NULL;
}

/* Takes ownership of `empty`. */
static json_t *collection(json_t *values, const char *key, json_t *empty)
{
    if (json_object_get(values, key))
        json_decref(empty);
    else
        json_object_set_new(values, key, empty);
    return json_object_get(values, key);
}

static int store(json_t *values, const struct option *option, const char *text, struct error *err)
{
    struct span rest = span_of(text), name;
    if (option->shape == OPTION_SINGLE)
        return json_object_set_new(values, option->key, value_from_name(rest));
    if (option->shape == OPTION_LIST)
        return json_array_append_new(collection(values, option->key, json_array()),
                                     value_from_name(rest));
    if (!span_split(&rest, '=', &name))
        return fail_config(err, 0, "--%s needs %s, not '%.100s'", option->flag, option->placeholder,
                           text);
    scoped_json key = value_from_name(name);
    return json_object_set_new(collection(values, option->key, json_object()),
                               json_string_value(key), value_from_name(rest));
}

/* Returns how many words it used. */
static int parse_flag(char **argv, const struct flag_set *sets, struct arguments *arguments,
                      struct error *err)
{
    const char *equals = strchr(argv[0], '=');
    scoped_string word = span_copy((struct span){argv[0], strcspn(argv[0], "=")});
    size_t set;
    const struct option *option = find_flag(word, sets, &set, err);
    if (!option) {
        if (arguments->operands.count)
            error_append(err, " (words after -- are not read as options)");
        return -1;
    }
    if (option->shape == OPTION_SWITCH) {
        json_object_set_new(arguments->values[set], option->key, json_true());
        return equals ? fail_config(err, 0, "%s takes no value", word) : 1;
    }
    if (!equals && !argv[1])
        return fail_config(err, 0, "%s needs a value: %s", word, option->placeholder);
    if (store(arguments->values[set], option, equals ? equals + 1 : argv[1], err) < 0)
        return -1;
    return equals ? 1 : 2;
}

int flags_parse(char **argv, const struct flag_set *sets, bool operand_ends_flags,
                struct arguments *arguments, struct error *err)
{
    for (size_t i = 0; sets[i].table; i++)
        arguments->values[i] = json_object();
    bool flags_ended = false;
    for (int used; *argv; argv += used) {
        used = 1;
        if (flags_ended || argv[0][0] != '-' || !argv[0][1]) {
            strings_add(&arguments->operands, string_copy(*argv));
            flags_ended |= operand_ends_flags;
        } else if (strcmp(*argv, "--") == 0) {
            flags_ended = true;
        } else if (strcmp(*argv, "--help") == 0 || strcmp(*argv, "-h") == 0) {
            arguments->wants_help = true;
        } else if (strcmp(*argv, "--help-table") == 0) {
            arguments->wants_help = arguments->wants_table = true;
        } else if ((used = parse_flag(argv, sets, arguments, err)) < 0) {
            return -1;
        }
    }
    return 0;
}

static void print_help(const char *usage, const struct flag_set *sets)
{
    fputs(usage, stdout);
    for (; sets->table; sets++) {
        printf("\n%s:\n", sets->title);
        for (const struct option *option = sets->table; option->key; option++) {
            scoped_string flag = string_format("%s%s %s", dashes(option->flag), option->flag,
                                               option->placeholder ? option->placeholder : "");
            printf("  %-24s %s", flag, option->help);
            if (option->initial)
                printf(" (default %s)", option->initial);
            fputs(option->shape >= OPTION_LIST ? " (repeatable)\n" : "\n", stdout);
        }
    }
}

/* For scripts/option_tables.py, which also needs the keys that --help leaves out. */
static void print_table(const struct flag_set *sets)
{
    for (; sets->table; sets++) {
        for (const struct option *option = sets->table; option->key; option++)
            printf("%s\t%s\t%s%s\t%s\t%s\t%s\t%s\n", sets->title, option->key, dashes(option->flag),
                   option->flag, option->placeholder ? option->placeholder : "",
                   option->shape == OPTION_LIST  ? "list"
                   : option->shape == OPTION_MAP ? "map"
                                                 : "",
                   option->initial ? option->initial : "", option->help);
    }
}

int flags_read(const char *usage, char **argv, const struct flag_set *sets, bool operand_ends_flags,
               struct arguments *arguments, struct error *err)
{
    if (flags_parse(argv, sets, operand_ends_flags, arguments, err) < 0)
        return -1;
    if (arguments->wants_table)
        print_table(sets);
    else if (arguments->wants_help)
        print_help(usage, sets);
    return arguments->wants_help;
}

int flags_read_alone(const char *command, const char *usage, char **argv,
                     const struct flag_set *sets, struct arguments *arguments, struct error *err)
{
    int status = flags_read(usage, argv, sets, false, arguments, err);
    if (status == 0 && arguments->operands.count)
        return fail_config(err, 0, "%s takes no arguments, and got '%.100s'", command,
                           arguments->operands.items[0]);
    return status;
}

void arguments_free(struct arguments *arguments)
{
    for (size_t i = 0; i < COUNT(arguments->values); i++)
        json_decref(arguments->values[i]);
    strings_free(&arguments->operands);
}
