/* A program's requests, with a bar between each and the next. */
#include "harness.h"

#include "sandbox/run/request_parse.h"

#define TOOL \
    "{\"name\": \"t\", \"input_schema\": {\"properties\": {\"a\": {\"type\": \"integer\"}}}}"

static void read_request(struct span request, const struct gate_settings *settings,
                         struct program_outputs *outputs)
{
    struct buffer text = {0};
    buffer_add(&text, request);
    scoped(parsed_request_free) struct parsed_request reading =
        request_parse(&text, request.length, settings);
    struct span verb = take_line(&request);
    scoped_json body = parsed(request);
    bool is_call = span_equals(verb, "call") && json_is_object(json_object_get(body, "args")) &&
                   value_type(json_object_get(body, "tool")) == VALUE_STRING;
    require((reading.found == PARSED_CALL) == is_call);
    require(reading.found != PARSED_INVALID || reading.problem[0]);
    if (reading.found != PARSED_REPORT)
        return;
    require(body ? json_equal(body, reading.body) : !reading.body && reading.problem);
    program_outputs_add(outputs, reading.report, reading.body, reading.problem);
}

static void require_map_of_text(json_t *map)
{
    const char *key;
    const json_t *text;
    require(json_object_size(map));
    json_object_foreach (map, key, text)
        require(value_type(text) == VALUE_STRING);
}

void fuzz(struct span input)
{
    scoped(gate_settings_free) struct gate_settings settings;
    scoped(program_outputs_free) struct program_outputs outputs = {0};
    scoped_json tool = parsed(span_of(TOOL));
    struct error err;
    gate_settings_init(&settings);
    require(toolset_add(&settings.tools, tool, NULL, NULL, &err) == 0);
    while (input.length)
        read_request(take_until(&input, '|'), &settings, &outputs);
    if (outputs.error)
        require_map_of_text(outputs.error);
    for (size_t i = 0; i < json_array_size(outputs.displays); i++)
        require_map_of_text(json_array_get(outputs.displays, i));
}
