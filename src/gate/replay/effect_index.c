#include "gate/replay/effect_index.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct chain_position {
    struct effect *effect;
    struct chain_position *next;
};

struct list {
    struct fingerprint name; /* first, so that a name alone can be looked up */
    uint32_t counter;
    struct chain_position *first, **end;
    const struct effect *last_added;
};

static int compare_names(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct fingerprint));
}

static struct list *find_list(const struct effect_index *index, struct fingerprint name)
{
    struct list **found = tfind(&name, &index->tree, compare_names);
    return found ? *found : NULL;
}

static struct list *make_list(struct effect_index *index, struct fingerprint name)
{
    struct list *list = find_list(index, name);
    if (list)
        return list;
    list = memory_new(sizeof *list);
    *list = (struct list){.name = name, .end = &list->first};
    if (!tsearch(list, &index->tree, compare_names))
        abort(); /* only memory can be lacking */
    return list;
}

void effect_index_add(struct effect_index *index, struct fingerprint name, struct effect *effect)
{
    struct list *list = make_list(index, name);
    if (list->first && list->last_added == effect) /* each retry of it would add it again */
        return;
    list->last_added = effect;
    struct chain_position *link = *list->end = memory_new(sizeof *link);
    link->effect = effect;
    list->end = &link->next;
}

size_t effect_index_find(struct effect_index *index, struct fingerprint name, struct effect **found,
                         size_t most)
{
    struct list *list = find_list(index, name);
    size_t count = 0;
    for (struct chain_position **at = list ? &list->first : NULL; at && *at && count < most;) {
        struct chain_position *link = *at;
        if (index->belongs(link->effect)) {
            found[count++] = link->effect;
            at = &link->next;
            continue;
        }
        *at = link->next;
        if (!link->next)
            list->end = at;
        free(link);
    }
    return count;
}

uint32_t *effect_index_counter(struct effect_index *index, struct fingerprint name)
{
    return &make_list(index, name)->counter;
}

static void list_free(void *owned)
{
    struct list *list = owned;
    for (struct chain_position *link = list->first, *next; link; link = next) {
        next = link->next;
        free(link);
    }
    free(list);
}

void effect_index_free(struct effect_index *index)
{
    tdestroy(index->tree, list_free);
    index->tree = NULL;
}
