/* Pointers by key. It is libc's balanced tree, so no choice of keys can make it slow. */
#pragma once

#include "base/buffer.h"

/* All zeros is an empty map, and an empty map holds no memory. */
struct map {
    void *root;
    size_t count;
};

/* The bytes of a variable, as a key. A struct must have no padding. */
#define map_key(variable) ((struct span){(const char *)&(variable), sizeof(variable)})

/* NULL if the key is absent. */
void *map_get(const struct map *map, struct span key);
/* Copies the key, and replaces any value that it had. */
void map_set(struct map *map, struct span key, void *value);
/* Does nothing unless the key has that value. */
void map_remove(struct map *map, struct span key, const void *value);
/* One of the values, or NULL if there is none: for emptying a map. */
void *map_any(const struct map *map);
/* Empties the map, and passes each value to `free_value` if that is not NULL. */
void map_clear(struct map *map, void (*free_value)(void *value));
/* Empties a map that does not own its values. */
void map_free(struct map *map);
