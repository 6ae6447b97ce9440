#include "gate/ledger.h"

#include <stdlib.h>
#include <string.h>

#define NAME_KEPT_MAX (1 * KIB)
#define ARGS_KEPT_MAX (64 * KIB)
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

void ledger_set_args(struct ledger *ledger, size_t index, struct span args)
{
    char **kept = &ledger->entries[index].args;
    ledger->kept_bytes -= *kept ? strlen(*kept) : 0;
    bool fits = args.length <= ARGS_KEPT_MAX && ledger->kept_bytes + args.length <= ALL_KEPT_MAX;
    ledger->kept_bytes += fits ? args.length : 0;
    string_replace(kept, fits ? span_copy(args) : NULL);
}

json_t *ledger_json(const struct ledger *ledger)
{
    json_t *calls = json_array();
    for (size_t i = 0; i < ledger->count; i++) {
        const struct ledger_entry *entry = &ledger->entries[i];
        struct error unused;
        json_t *args = entry->args ? value_parse(span_of(entry->args), &unused) : NULL;
        json_array_append_new(calls, json_pack("{ss so? ss}", "tool", entry->tool, "args", args,
                                               "status", call_status_name(entry->status)));
    }
    return calls;
}

void ledger_free(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->count; i++) {
        free(ledger->entries[i].tool);
        free(ledger->entries[i].args);
    }
    free(ledger->entries);
    *ledger = (struct ledger){0};
}
