#include "front/cli/flags.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

static const char *dashes(const char *flag)
{
    return flag[1] ? "--" : "-";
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
    size_t dash_count = strspn(word, "-");
    for (*set = 0; sets[*set].table; ++*set) {
        for (const struct option *option = sets[*set].table; option->key; option++) {
            if (dash_count == strlen(dashes(option->flag)) &&
                !strcmp(word + dash_count, option->flag))
                return option;
        }
    }
    refuse_flag(word, sets, err);
    return NULL;
}

static int store(json_t *values, const struct option *option, const char *text, struct error *err)
{
    struct span rest = span_of(text), name;
    if (option->shape == OPTION_SINGLE)
        return json_object_set_new(values, option->key, value_from_name(rest));
    bool is_list = option->shape == OPTION_LIST;
    json_t *items = json_object_get(values, option->key);
    if (!items)
        json_object_set_new(values, option->key, items = is_list ? json_array() : json_object());
    if (is_list)
        return json_array_append_new(items, value_from_name(rest));
    if (!span_split(&rest, '=', &name))
        return fail_config(err, 0, "--%s needs %s, not '%.100s'", option->flag, option->placeholder,
                           text);
    scoped_json key = value_from_name(name);
    return json_object_set_new(items, json_string_value(key), value_from_name(rest));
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

void flags_print_help(const char *usage, const struct flag_set *sets)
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

void flags_print_table(const struct flag_set *sets)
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

void arguments_free(struct arguments *arguments)
{
    for (size_t i = 0; i < COUNT(arguments->values); i++)
        json_decref(arguments->values[i]);
    strings_free(&arguments->operands);
}
