/* All that a gate needs from the tree of a call's arguments: its text, and what the schema and the
 * policy make of it. That can take seconds. It only reads the settings, so any thread may do it.
 *
 * A call is judged by its bound arguments: with defaults, and as its tool's types convert them. */
#pragma once

#include "gate/call_list.h"
#include "gate/replay/fingerprint.h"
#include "gate/settings.h"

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
    struct spelling given; /* empty unless binding has changed them here */
    struct strings secrets;
    struct fingerprints fingerprints;
    bool has_placeholder; /* a secret argument is the text that stands for one */
    char *refusal;        /* NULL if the call may go on */
    enum call_status refused_as;
    bool needs_binding; /* only the tool's own side can do that, so nothing below is set yet */
    struct digest digest;
    char *asks_because;    /* NULL unless it needs approval */
    struct digest subject; /* the same for calls that differ only in an amount */
};

#define scoped_intake scoped(intake_free) struct intake

/* May change `args`. */
struct intake intake_of(const struct gate_settings *settings, const char *name, json_t *args);
/* Of the JSON that the tool's side has bound. */
struct intake intake_of_bound(const struct gate_settings *settings, const struct tool *tool,
                              struct span bound);
void intake_free(struct intake *intake);

/* What may be shown or recorded. */
struct span spelling_shown(const struct spelling *args);
void spelling_free(struct spelling *args);
