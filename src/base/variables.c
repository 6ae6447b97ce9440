#include "base/variables.h"

#include "base/map.h"

#include <string.h>

void variables_merge(struct strings *env)
{
    struct map places = {0};
    size_t kept = 0;
    for (size_t i = 0; i < env->count; i++) {
        char *assignment = env->items[i];
        env->items[i] = NULL;
        struct span name = {assignment, strcspn(assignment, "=")};
        char **place = map_get(&places, name);
        if (!place)
            map_set(&places, name, place = &env->items[kept++]);
        string_replace(place, assignment);
    }
    env->count = kept;
    map_free(&places);
}
