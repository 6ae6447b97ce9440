/* Tools: what the program may ask the host to do. A provider knows how to run one. */
#pragma once

#include "json/value.h"

/* The most JSON that may cross in one piece: a call's arguments, its result, or a run's value. */
#define TOOL_VALUE_MAX (128 * MIB)

enum tool_outcome {
    TOOL_RETURNED,   /* the answer is JSON, which the engine passes on unread */
    TOOL_RAISED,     /* for this and the rest, the answer is a message for the program */
    TOOL_REJECTED,   /* the arguments did not suit it, and it did not run */
    TOOL_UNSENDABLE, /* it ran, but its result cannot be passed on */
    TOOL_LOST,       /* whether it took effect is not known */
};

/* One run of a tool. The caller keeps it alive until `done`, or until it abandons it. */
struct invocation {
    const struct tool *tool;
    void (*done)(struct invocation *invocation, enum tool_outcome outcome, struct span answer);
    void *owner;
    void *state; /* the provider's */
};

struct tool_provider {
    /* `args` is a JSON object. `done` is called once, and not before this returns. */
    void (*invoke)(struct invocation *invocation, struct span args);
    /* Stops the tool if it can. `done` is not called. */
    void (*abandon)(struct invocation *invocation);
};

struct tool {
    json_t *definition;
    const char *name; /* as JSON strings are held, within `definition` */
    const json_t *schema;
    uint64_t timeout_ms; /* 0 for none */
    bool read_only, irreversible;
    const struct tool_provider *provider;
    void *context; /* the provider's */
};

struct toolset {
    struct tool *items;
    size_t count;
};

/* `definition` has a name, and may have description, input_schema, read_only, irreversible, cost
 * and timeout. */
int toolset_add(struct toolset *tools, json_t *definition, const struct tool_provider *provider,
                void *context, struct error *err);
/* If there is none, says so and suggests the nearest. */
const struct tool *toolset_find(const struct toolset *tools, const char *name, struct error *err);
/* What the program is told: each tool's name, description and parameters in order. */
json_t *toolset_describe(const struct toolset *tools);
void toolset_free(struct toolset *tools);
