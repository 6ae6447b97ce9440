/* A command line, with a word to each line. What is read, spelled again, reads as the same. */
#include "harness.h"

#include "front/cli/flags.h"

static const struct flag_set sets[] = {{"Sandbox", option_table}, {0}};

static void add_flag(struct strings *words, const struct option *option, const char *key,
                     const json_t *value)
{
    scoped_string name = key ? value_key_to_name(key) : NULL;
    scoped_string text = value_to_name(value);
    strings_add(words, string_format("--%s", option->flag));
    if (option->shape != OPTION_SWITCH)
        strings_add(words, name ? string_format("%s=%s", name, text) : string_copy(text));
}

static void spell(const struct arguments *arguments, struct strings *words)
{
    for (const struct option *option = option_table; option->key; option++) {
        json_t *value = json_object_get(arguments->values[0], option->key), *part;
        const char *key;
        json_object_foreach (value, key, part)
            add_flag(words, option, key, part);
        for (size_t i = 0; i < json_array_size(value); i++)
            add_flag(words, option, NULL, json_array_get(value, i));
        if (value && option->shape < OPTION_LIST)
            add_flag(words, option, NULL, value);
    }
    strings_add(words, string_copy("--"));
    for (size_t i = 0; i < arguments->operands.count; i++)
        strings_add(words, string_copy(arguments->operands.items[i]));
}

void fuzz(struct span input)
{
    scoped_strings given = {0};
    scoped_strings spelled = {0};
    scoped(arguments_free) struct arguments first = {0};
    scoped(arguments_free) struct arguments second = {0};
    struct error err;
    bool operand_ends_flags = input.length % 2;
    do
        strings_add(&given, take_text(&input));
    while (input.length);
    if (flags_parse(given.items, sets, operand_ends_flags, &first, &err) < 0)
        return;
    spell(&first, &spelled);
    require(flags_parse(spelled.items, sets, false, &second, &err) == 0);
    require(json_equal(first.values[0], second.values[0]));
    require(first.operands.count == second.operands.count);
}
