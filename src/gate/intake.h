/* All that a gate needs from the tree of a call's arguments: its text, and what the schema and the
 * policy make of it. That can take seconds. It only reads the settings, so any thread may do it. */
#pragma once

#include "gate/ledger.h"
#include "gate/settings.h"
#include "json/canonical.h"

/* Text, since a tree can take seventy times the memory, and a call can wait for long. The tool gets
 * the arguments as they were checked, and not as they were spelled. */
struct spelling {
    struct buffer text;
    struct buffer redacted; /* empty if there is nothing to hide */
    json_t *abridged;       /* as from trail_abridge */
};

struct intake {
    char *name;
    const struct tool *tool; /* NULL if there is none of that name, or the gate only relays */
    struct spelling args;
    struct strings secrets;
    struct digest digest;
    char *refusal; /* NULL if the call may go on */
    enum call_status refused_as;
    char *asks_because; /* NULL unless it needs approval */
};

#define scoped_intake scoped(intake_free) struct intake

struct intake intake_of(const struct gate_settings *settings, const char *name, json_t *args);
void intake_free(struct intake *intake);

/* What may be shown or recorded. */
struct span spelling_shown(const struct spelling *args);
void spelling_free(struct spelling *args);
