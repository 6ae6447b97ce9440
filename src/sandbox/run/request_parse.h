/* Parses a program's request. This changes nothing else, so any thread may do it. */
#pragma once

#include "gate/validate.h"
#include "sandbox/run/program_outputs.h"

#define REQUEST_BYTES_MAX (TOOL_VALUE_MAX + 16) /* with the verb */

struct parsed_request {
    enum {
        PARSED_INVALID,
        PARSED_CALL,
        PARSED_LIST,
        PARSED_REPORT
    } found;
    struct validated_call call;
    enum report_kind report;
    json_t *body;  /* of a report */
    char *problem; /* why it is invalid, or why a report has no body */
};

/* Empties `text`, which may be only the start of `size` bytes if those are too many. */
struct parsed_request request_parse(struct buffer *text, uint64_t size,
                                    const struct gate_settings *settings);
void parsed_request_free(struct parsed_request *parsed);
