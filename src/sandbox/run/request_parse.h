/* What the text of a program's request says. Reading it changes nothing else, so any thread may. */
#pragma once

#include "gate/validate.h"
#include "sandbox/run/program_outputs.h"

#define REQUEST_BYTES_MAX (TOOL_VALUE_MAX + 16) /* with the verb */

struct reading {
    enum {
        READ_NONSENSE,
        READ_CALL,
        READ_LIST,
        READ_REPORT
    } found;
    struct intake call;
    enum report_kind report;
    json_t *body;  /* of a report */
    char *problem; /* why it is nonsense, or why a report has no body */
};

/* Empties `text`, which may be only the start of `size` bytes if those are too many. */
struct reading reading_of(struct buffer *text, uint64_t size, const struct gate_settings *settings);
void reading_free(struct reading *reading);
