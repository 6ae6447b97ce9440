#include "gate/replay/effect_index.h"

#include <stdlib.h>

struct node {
    struct effect *effect;
    struct node *next;
};

struct list {
    uint32_t counter;
    struct node *first, **end;
    const struct effect *last_added;
};

static struct list *make_list(struct effect_index *index, struct fingerprint name)
{
    struct list *list = map_get(&index->lists, map_key(name));
    if (list)
        return list;
    list = memory_new(sizeof *list);
    list->end = &list->first;
    map_set(&index->lists, map_key(name), list);
    return list;
}

void effect_index_add(struct effect_index *index, struct fingerprint name, struct effect *effect)
{
    struct list *list = make_list(index, name);
    if (list->first && list->last_added == effect) /* each retry of it would add it again */
        return;
    list->last_added = effect;
    struct node *node = *list->end = memory_new(sizeof *node);
    node->effect = effect;
    list->end = &node->next;
}

size_t effect_index_find(struct effect_index *index, struct fingerprint name, struct effect **found,
                         size_t most)
{
    struct list *list = map_get(&index->lists, map_key(name));
    size_t count = 0;
    for (struct node **at = list ? &list->first : NULL; at && *at && count < most;) {
        struct node *node = *at;
        if (index->belongs(node->effect)) {
            found[count++] = node->effect;
            at = &node->next;
            continue;
        }
        *at = node->next;
        if (!node->next)
            list->end = at;
        free(node);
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
    for (struct node *node = list->first, *next; node; node = next) {
        next = node->next;
        free(node);
    }
    free(list);
}

void effect_index_free(struct effect_index *index)
{
    map_clear(&index->lists, list_free);
}
