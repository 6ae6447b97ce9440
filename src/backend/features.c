#include "backend/features.h"

/* The columns are the back ends, and then this one. */
#define GVISOR_IN_DOCKER BACKEND_COUNT

// clang-format off
static const struct {
    const char *name;
    bool in[BACKEND_COUNT + 1];
} features[] = {
    /*                               native docker gvisor gvisor in Docker */
    {"own_kernel",                  {false, false, true,  true}},
    {"needs_no_daemon",             {true,  false, true,  false}},
    {"names_refused_calls",         {true,  false, false, false}},
    {"one_disk_limit",              {true,  false, false, false}},
    {"outlives_memory_kill",        {true,  true,  false, false}},
    {"guest_outlives_signals",      {true,  true,  false, false}},
    {"own_user_entry",              {true,  false, true,  false}},
    {"own_core_count",              {true,  false, true,  false}},
};
// clang-format on

json_t *features_describe(enum backend_id backend, bool has_image)
{
    size_t column = backend == BACKEND_GVISOR && has_image ? GVISOR_IN_DOCKER : backend;
    json_t *map = json_object();
    for (size_t i = 0; i < COUNT(features); i++)
        json_object_set_new(map, features[i].name, json_boolean(features[i].in[column]));
    return map;
}
