#include "agent/answer.h"

#include "agent/scan.h"

#define MARKER "RESULT:"

static json_t *marked_answer(struct span output)
{
    struct span line = {0};
    for (output = scan_trimmed(output); output.length;)
        line = scan_trimmed(scan_line(&output));
    if (!scan_starts(line, MARKER))
        return NULL;
    scan_past(&line, MARKER);
    return value_from_text(scan_trimmed(line));
}

json_t *answer_read(const struct result *result, struct buffer *text)
{
    json_t *value = result->has_answer ? NULL : marked_answer(result->output[0]);
    if (!value)
        value = json_incref(json_object_get(result->fields, "value"));
    if (value_type(value) == VALUE_NULL)
        buffer_add(text, scan_trimmed(result->output[0]));
    else if (value_type(value) == VALUE_STRING)
        value_add_text(value, text);
    else
        value_dump(value, text);
    return value;
}

bool answer_is_missing(const struct result *result)
{
    static const char *const traces[] = {"calls", "displays", "files", "deleted"};
    bool did_something =
        result->has_answer || result->output[0].length || value_member(result->fields, "value");
    for (size_t i = 0; i < COUNT(traces); i++)
        did_something |= json_array_size(json_object_get(result->fields, traces[i])) > 0;
    return !did_something;
}
