#include "tools/search.h"

#include "tools/stubs.h"

#include <stdlib.h>
#include <string.h>

#define SHOWN_BYTES 30000
#define SEPARATORS " \t\r\n,._-*\"'?"
#define WORDS_MAX 20

struct match {
    const struct tool *tool;
    unsigned score;
};

/* A plural finds the singular too. */
static void split_words(const char *query, struct strings *words)
{
    scoped_string rest = string_copy(query);
    char *state, *word = strtok_r(rest, SEPARATORS, &state);
    for (; word && words->count < WORDS_MAX; word = strtok_r(NULL, SEPARATORS, &state)) {
        size_t length = strlen(word);
        strings_add(words, span_copy((struct span){
                               word, length - (length > 3 && word[length - 1] == 's')}));
    }
}

static bool has_parameter(const struct tool *tool, const char *word)
{
    const char *name;
    const json_t *unused;
    json_object_foreach (json_object_get(tool->schema, "properties"), name, unused) {
        if (strcasestr(name, word))
            return true;
    }
    return false;
}

static unsigned score(const struct tool *tool, const char *query, const struct strings *words)
{
    const char *description = value_text(json_object_get(tool->definition, "description"));
    const char *dot = strchr(tool->name, '.');
    bool is_named = strcmp(query, tool->name) == 0 || (dot && strcmp(query, dot + 1) == 0);
    unsigned total = is_named ? 8 * WORDS_MAX : !words->count;
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        total += (strcasestr(tool->name, word) ? 4U : 0) +
                 (strcasestr(description, word) ? 2U : 0) + has_parameter(tool, word);
    }
    return total;
}

static int best_first(const void *left, const void *right)
{
    const struct match *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->tool < b->tool ? -1 : 1;
}

void search_add_stubs(const struct toolset *tools, const char *query, uint64_t limit,
                      struct buffer *out)
{
    if (!tools->count) {
        buffer_add_text(out, "Programs have no tools: the config has no tools or mcpServers.");
        return;
    }
    scoped_strings words = {0};
    struct match *matches = memory_resize(NULL, tools->count, sizeof *matches);
    size_t found = 0, shown = 0;
    split_words(query, &words);
    for (size_t i = 0; i < tools->count; i++) {
        matches[found] = (struct match){&tools->items[i], score(&tools->items[i], query, &words)};
        found += matches[found].score > 0;
    }
    qsort(matches, found, sizeof *matches, best_first);
    while (shown < found && shown < limit && out->length < SHOWN_BYTES)
        stub_add(matches[shown++].tool, out);
    if (!found)
        buffer_add_format(out, "None of the %zu tools matches. With no query, all do.",
                          tools->count);
    if (shown < found)
        buffer_add_format(out, "# %zu more match. Use other words, or a higher limit.\n",
                          found - shown);
    free(matches);
}
