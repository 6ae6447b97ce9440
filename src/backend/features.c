#include "backend/features.h"

// clang-format off
static const struct {
    const char *name;
    bool in[KIND_COUNT];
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

enum sandbox_kind features_sandbox_kind(enum backend_id backend, bool has_image)
{
    if (backend == BACKEND_GVISOR)
        return has_image ? KIND_GVISOR_IN_DOCKER : KIND_GVISOR;
    return backend == BACKEND_DOCKER ? KIND_DOCKER : KIND_NATIVE;
}

json_t *features_describe(enum sandbox_kind kind)
{
    json_t *map = json_object();
    for (size_t i = 0; i < COUNT(features); i++)
        json_object_set_new(map, features[i].name, json_boolean(features[i].in[kind]));
    return map;
}
