/* Notices a program that is getting nowhere. It looks at the calls that have ended, each time that
 * another is about to be made. Calls with a pause between them are polling, and calls whose
 * arguments or results change are progress, so neither is stuck or looping. */
#pragma once

#include "tools/tool.h"
#include "json/canonical.h"

#define LOOP_HISTORY 20

enum loop_signal {
    LOOP_SIGNAL_STUCK,
    LOOP_SIGNAL_LOOP,
    LOOP_SIGNAL_EMPTY,
    LOOP_SIGNAL_FAILING,
    LOOP_SIGNAL_COUNT,
};

enum loop_action {
    LOOP_ACTION_LOG,
    LOOP_ACTION_ASK,
    LOOP_ACTION_STOP,
};

struct observation {
    const struct tool *tool;
    struct digest call, result;
    bool after_pause, is_empty, has_failed;
};

/* All zeros to begin with. */
struct loop_detector {
    struct observation recent[LOOP_HISTORY]; /* newest first */
    size_t count; /* set it to 0 to forget them, once a person has said to go on */
    uint64_t last_activity_ns;
};

extern const char *const loop_signal_names[], *const loop_signal_descriptions[];
extern const char *const loop_action_names[];
/* Reads the "health" setting. */
int loop_actions_read(const json_t *map, enum loop_action actions[LOOP_SIGNAL_COUNT],
                      struct error *err);

/* For a call that has just arrived. */
struct observation loop_detector_begin(struct loop_detector *detector, const struct tool *tool,
                                       struct digest call);
bool loop_detector_shows(const struct loop_detector *detector, enum loop_signal kind,
                         const struct observation *next);
/* `answer` is the result, or the message if it `has_failed`. */
void loop_detector_end(struct loop_detector *detector, struct observation observation,
                       bool has_failed, struct span answer, uint64_t duration_ms);
