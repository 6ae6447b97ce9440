#include "gate/replay/effect_index.h"

#include <stdlib.h>
#include <sys/queue.h>

struct node {
    struct effect *effect;
    TAILQ_ENTRY(node) link;
};

struct list {
    uint32_t counter;
    TAILQ_HEAD(nodes, node) nodes;
};

static struct list *make_list(struct effect_index *index, struct fingerprint name)
{
    struct list *list = map_get(&index->lists, map_key(name));
    if (list)
        return list;
    list = memory_new(sizeof *list);
    TAILQ_INIT(&list->nodes);
    map_set(&index->lists, map_key(name), list);
    return list;
}

void effect_index_add(struct effect_index *index, struct fingerprint name, struct effect *effect)
{
    struct list *list = make_list(index, name);
    struct node *last = TAILQ_LAST(&list->nodes, nodes);
    if (last && last->effect == effect) /* each retry of it would add it again */
        return;
    struct node *node = memory_new(sizeof *node);
    node->effect = effect;
    TAILQ_INSERT_TAIL(&list->nodes, node, link);
}

size_t effect_index_find(struct effect_index *index, struct fingerprint name, struct effect **found,
                         size_t most)
{
    struct list *list = map_get(&index->lists, map_key(name));
    size_t count = 0;
    struct node *next = list ? TAILQ_FIRST(&list->nodes) : NULL;
    for (struct node *node; (node = next) && count < most;) {
        next = TAILQ_NEXT(node, link);
        if (index->belongs(node->effect)) {
            found[count++] = node->effect;
        } else {
            TAILQ_REMOVE(&list->nodes, node, link);
            free(node);
        }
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
    for (struct node *node = TAILQ_FIRST(&list->nodes), *next; node; node = next) {
        next = TAILQ_NEXT(node, link);
        free(node);
    }
    free(list);
}

void effect_index_free(struct effect_index *index)
{
    map_clear(&index->lists, list_free);
}
