/* Notices a program that is getting nowhere. It looks at the calls that have ended, each time that
 * another is about to be made. Calls with a pause between them are polling, and calls whose
 * arguments or results change are progress, so neither is stuck or looping. */
#pragma once

#include "tools/tool.h"
#include "json/canonical.h"

#define HEALTH_HISTORY 20

enum symptom {
    SYMPTOM_STUCK,
    SYMPTOM_LOOP,
    SYMPTOM_EMPTY,
    SYMPTOM_FAILING,
    SYMPTOM_COUNT,
};

enum treatment {
    TREATMENT_LOG,
    TREATMENT_ASK,
    TREATMENT_STOP,
};

struct observation {
    const struct tool *tool;
    struct digest call, result;
    bool after_pause, is_empty, has_failed;
};

/* All zeros to begin with. */
struct health {
    struct observation recent[HEALTH_HISTORY]; /* newest first */
    size_t count;
    uint64_t last_activity_ns;
};

const char *symptom_name(enum symptom symptom);
const char *symptom_description(enum symptom symptom);
const char *treatment_name(enum treatment treatment);
/* Reads the "health" setting. */
int health_read_treatments(const json_t *map, enum treatment treatments[SYMPTOM_COUNT],
                           struct error *err);

/* For a call that has just arrived. */
struct observation health_begin(struct health *health, const struct tool *tool, struct digest call);
bool health_shows(const struct health *health, enum symptom symptom,
                  const struct observation *next);
/* `answer` is the result, or the message if it `has_failed`. */
void health_end(struct health *health, struct observation observation, bool has_failed,
                struct span answer, uint64_t duration_ms);
/* After a person has said to go on. */
void health_forget(struct health *health);
