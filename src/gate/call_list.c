#include "gate/call_list.h"

#include <stdlib.h>
#include <string.h>

#define NAME_KEPT_MAX (1 * KIB)
#define ALL_KEPT_MAX (4 * MIB)

const char *call_status_name(enum call_status status)
{
    static const char *const names[] = {
        [CALL_UNKNOWN] = "unknown", [CALL_DONE] = "done",         [CALL_FAILED] = "failed",
        [CALL_INVALID] = "invalid", [CALL_DENIED] = "denied",     [CALL_EXPIRED] = "expired",
        [CALL_REFUSED] = "refused", [CALL_REPLAYED] = "replayed",
    };
    return names[status];
}

bool call_status_is_not_done(enum call_status status)
{
    return status != CALL_UNKNOWN && status != CALL_DONE && status != CALL_REPLAYED;
}

int call_list_add(struct call_list *list, const char *tool, struct error *err)
{
    if (list->count == CALL_LIST_CALLS_MAX) {
        list->overflowed = true;
        return fail(err, 0, "a run may make at most %d tool calls", CALL_LIST_CALLS_MAX);
    }
    list->entries = memory_grow(list->entries, list->count, sizeof *list->entries);
    list->entries[list->count++] = (struct call_list_entry){
        .tool = string_copy(strlen(tool) <= NAME_KEPT_MAX ? tool : "..."),
    };
    return 0;
}

static void keep(char **kept, struct span text, size_t *total)
{
    *total -= *kept ? strlen(*kept) : 0;
    bool fits =
        text.length && text.length <= CALL_LIST_ARGS_MAX && *total + text.length <= ALL_KEPT_MAX;
    *total += fits ? text.length : 0;
    string_replace(kept, fits ? span_copy(text) : NULL);
}

void call_list_set_args(struct call_list *list, size_t index, struct span args)
{
    keep(&list->entries[index].args, args, &list->args_bytes);
}

void call_list_set_sent(struct call_list *list, size_t index, struct span sent)
{
    keep(&list->entries[index].sent, sent, &list->sent_bytes);
}

void call_list_set_edit(struct call_list *list, size_t index, struct span edit)
{
    char **kept = &list->entries[index].edit;
    keep(kept, edit, &list->edit_bytes);
    if (!*kept) /* that it was edited must show, however large the edit */
        keep(kept, span_of("{\"...\":{}}"), &(size_t){0});
}

json_t *call_list_json(const struct call_list *list)
{
    json_t *calls = json_array();
    for (size_t i = 0; i < list->count; i++) {
        const struct call_list_entry *entry = &list->entries[i];
        json_t *args = entry->args ? value_try_parse(span_of(entry->args)) : NULL;
        json_t *edit = entry->edit ? value_try_parse(span_of(entry->edit)) : NULL;
        json_array_append_new(calls,
                              json_pack("{ss so? ss so*}", "tool", entry->tool, "args", args,
                                        "status", call_status_name(entry->status), "edited", edit));
    }
    return calls;
}

void call_list_free(struct call_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->entries[i].tool);
        free(list->entries[i].args);
        free(list->entries[i].sent);
        free(list->entries[i].edit);
    }
    free(list->entries);
    *list = (struct call_list){0};
}
