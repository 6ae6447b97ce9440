#include "gate/ledger.h"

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

int ledger_add(struct ledger *ledger, const char *tool, struct error *err)
{
    if (ledger->count == LEDGER_CALLS_MAX) {
        ledger->overflowed = true;
        return fail(err, 0, "a run may make at most %d tool calls", LEDGER_CALLS_MAX);
    }
    if (!(ledger->count & (ledger->count + 1))) /* doubles at each power of two */
        ledger->entries =
            memory_resize(ledger->entries, 2 * ledger->count + 1, sizeof *ledger->entries);
    ledger->entries[ledger->count++] = (struct ledger_entry){
        .tool = string_copy(strlen(tool) <= NAME_KEPT_MAX ? tool : "..."),
    };
    return 0;
}

static void keep(char **kept, struct span text, size_t *total)
{
    *total -= *kept ? strlen(*kept) : 0;
    bool fits =
        text.length && text.length <= LEDGER_ARGS_MAX && *total + text.length <= ALL_KEPT_MAX;
    *total += fits ? text.length : 0;
    string_replace(kept, fits ? span_copy(text) : NULL);
}

void ledger_set_args(struct ledger *ledger, size_t index, struct span args)
{
    keep(&ledger->entries[index].args, args, &ledger->args_bytes);
}

void ledger_set_sent(struct ledger *ledger, size_t index, struct span sent)
{
    keep(&ledger->entries[index].sent, sent, &ledger->sent_bytes);
}

void ledger_set_edit(struct ledger *ledger, size_t index, struct span edit)
{
    char **kept = &ledger->entries[index].edit;
    keep(kept, edit, &ledger->edit_bytes);
    if (!*kept) /* that it was edited must show, however large the edit */
        keep(kept, span_of("{\"...\":{}}"), &(size_t){0});
}

json_t *ledger_json(const struct ledger *ledger)
{
    json_t *calls = json_array();
    for (size_t i = 0; i < ledger->count; i++) {
        const struct ledger_entry *entry = &ledger->entries[i];
        struct error unused;
        json_t *args = entry->args ? value_parse(span_of(entry->args), &unused) : NULL;
        json_t *edit = entry->edit ? value_parse(span_of(entry->edit), &unused) : NULL;
        json_array_append_new(calls,
                              json_pack("{ss so? ss so*}", "tool", entry->tool, "args", args,
                                        "status", call_status_name(entry->status), "edited", edit));
    }
    return calls;
}

void ledger_free(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->count; i++) {
        free(ledger->entries[i].tool);
        free(ledger->entries[i].args);
        free(ledger->entries[i].sent);
        free(ledger->entries[i].edit);
    }
    free(ledger->entries);
    *ledger = (struct ledger){0};
}
