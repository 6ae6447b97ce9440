#include "gate/replay/summary.h"

#define LATEST_MAX 30

static json_t *group_new(void)
{
    return json_pack("{si s[]}", "count", 0, "latest");
}

/* Calls come newest first. */
static void add(json_t *group, const char *tool, enum call_status status, struct span args,
                struct span edit)
{
    json_t *count = json_object_get(group, "count"), *latest = json_object_get(group, "latest");
    json_integer_set(count, json_integer_value(count) + 1);
    if (tool[0] && json_array_size(latest) < LATEST_MAX)
        json_array_insert_new(latest, 0,
                              json_pack("{ss so? ss so*}", "tool", tool, "args",
                                        value_try_parse(args), "status", call_status_name(status),
                                        "edited", value_try_parse(edit)));
}

json_t *summary_of(const struct journal *journal, const struct call_list *call_list)
{
    json_t *done = group_new(), *unknown = group_new(), *not_done = group_new();
    for (size_t i = journal->count; i--;) {
        const struct effect *effect = journal->effects[i];
        bool is_unknown = effect->state == EFFECT_UNKNOWN;
        if (effect->state && effect->state != EFFECT_DENIED && !(effect->flags & EFFECT_CLOSED))
            add(is_unknown ? unknown : done, effect->tool, is_unknown ? CALL_UNKNOWN : CALL_DONE,
                buffer_span(&effect->sent), buffer_span(&effect->edit));
    }
    for (size_t i = call_list ? call_list->count : 0; i--;) {
        const struct call_list_entry *entry = &call_list->entries[i];
        if (call_status_is_not_done(entry->status))
            add(not_done, entry->tool, entry->status, span_of(entry->sent ?: ""),
                span_of(entry->edit ?: ""));
    }
    return json_pack("{so so so sb}", "done", done, "unknown", unknown, "not_done", not_done,
                     "has_trouble", call_list && call_list->has_trouble);
}

size_t summary_count(const json_t *summary, const char *group)
{
    return (size_t)json_integer_value(json_object_get(json_object_get(summary, group), "count"));
}

size_t summary_effects(const json_t *summary)
{
    return summary_count(summary, "done") + summary_count(summary, "unknown");
}

bool summary_went_well(const json_t *summary, const char *status)
{
    return span_equals(span_of(status), "ok") &&
           !json_is_true(json_object_get(summary, "has_trouble"));
}

void summary_leave_out_effects(json_t *summary)
{
    json_object_set_new(summary, "done", group_new());
    json_object_set_new(summary, "unknown", group_new());
}
