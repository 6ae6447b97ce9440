#include "base/map.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct map_entry {
    struct span key;
    void *value;
    char key_bytes[];
};

static int compare(const void *left, const void *right)
{
    struct span a = ((const struct map_entry *)left)->key,
                b = ((const struct map_entry *)right)->key;
    if (a.length != b.length)
        return a.length < b.length ? -1 : 1;
    return a.length ? memcmp(a.data, b.data, a.length) : 0;
}

static struct map_entry *find(const struct map *map, struct span key)
{
    struct map_entry **node = tfind(&(struct map_entry){.key = key}, &map->root, compare);
    return node ? *node : NULL;
}

void *map_get(const struct map *map, struct span key)
{
    const struct map_entry *entry = find(map, key);
    return entry ? entry->value : NULL;
}

void map_set(struct map *map, struct span key, void *value)
{
    struct map_entry *entry = find(map, key);
    if (!entry) {
        entry = memory_new(sizeof *entry + key.length);
        entry->key = (struct span){entry->key_bytes, key.length};
        if (key.length)
            memcpy(entry->key_bytes, key.data, key.length);
        if (!tsearch(entry, &map->root, compare))
            abort();
        map->count++;
    }
    entry->value = value;
}

void map_remove(struct map *map, struct span key, const void *value)
{
    struct map_entry *entry = find(map, key);
    if (!entry || entry->value != value)
        return;
    tdelete(entry, &map->root, compare);
    map->count--;
    free(entry);
}

void *map_any(const struct map *map)
{
    return map->root ? (*(struct map_entry **)map->root)->value : NULL;
}

void map_clear(struct map *map, void (*free_value)(void *value))
{
    while (map->root) {
        struct map_entry *entry = *(struct map_entry **)map->root;
        void *value = entry->value;
        map_remove(map, entry->key, value);
        if (free_value)
            free_value(value);
    }
}

void map_free(struct map *map)
{
    tdestroy(map->root, free);
    *map = (struct map){0};
}
