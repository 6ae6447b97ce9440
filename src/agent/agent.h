/* One question, from the asking to the answer. A step is a turn of the model, and a run of the
 * program that it wrote. After a step that failed the model is told why, and its next program
 * resumes that run. Two questions share only what the history of the second carries. */
#pragma once

#include "agent/settings.h"
#include "sandbox/run/run.h"

struct agent;

struct agent_client {
    /* Reads the options and the gate, which have been initialised. A run uses them up, so this is
     * called again before each repair. */
    int (*prepare)(void *owner, struct options *options, struct gate_settings *gate,
                   struct error *err);
    /* The model is being asked, and its program is being run. Both may be NULL. */
    void (*asking)(void *owner, uint64_t turn);
    void (*running)(void *owner, struct span code);
    /* `step` has status, text, reply, code, input_tokens and output_tokens. `result` is NULL if
     * nothing was run. */
    void (*stepped)(void *owner, json_t *step, const struct result *result);
    /* The last call, with either an answer or Cloche's own failure. The agent is then gone.
     * `answer` has status, value, text, usage, and messages: the history for a next question. */
    void (*finished)(void *owner, json_t *answer, const struct error *failure);
};

/* Borrows `settings`. `history` is a list of earlier messages, or NULL. Takes over `journal`, which
 * is that of an earlier try at this question, or of a first attempt. Of the client's functions
 * only `prepare` is called before this returns. */
struct agent *agent_start(struct engine *engine, const struct agent_settings *settings,
                          const json_t *history, struct span question, struct journal *journal,
                          const struct agent_client *client, void *owner, struct error *err);
/* `finished` follows, but not before this returns. */
void agent_cancel(struct agent *agent, int signal_number);
