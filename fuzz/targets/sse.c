/* A stream of server-sent events, and again as the lines of an MCP server on a pipe. */
#include "harness.h"

#include "mcp/sse.h"

#include <inttypes.h>

#define LIMIT 64

static void record(struct message_buffer *buffer, struct buffer *transcript)
{
    struct error err;
    scoped_json message = NULL;
    require(buffer->text.length <= LIMIT);
    buffer_add_text(transcript,
                    message_buffer_parse(buffer, &message, &err) < 0 ? err.message : "read");
    value_dump(message, transcript);
}

static void read_events(struct span input, size_t piece, struct buffer *transcript)
{
    scoped(sse_parser_free) struct sse_parser events = {.data.limit = LIMIT};
    while (input.length) {
        for (struct span bytes = span_take(&input, piece); sse_parser_next(&events, &bytes);)
            record(&events.data, transcript);
    }
    require(!events.last_id || !strpbrk(events.last_id, "\r\n")); /* it goes into a header */
    buffer_add_format(transcript, "%s %" PRIu64, events.last_id ? events.last_id : "",
                      events.retry_ms);
}

static void read_lines(struct span input, size_t piece, struct buffer *transcript)
{
    scoped(message_buffer_free) struct message_buffer buffer = {.limit = LIMIT};
    while (input.length) {
        for (struct span bytes = span_take(&input, piece);
             message_buffer_add_line(&buffer, &bytes);)
            record(&buffer, transcript);
    }
}

void fuzz(struct span input)
{
    require_same_in_pieces(read_events, input);
    require_same_in_pieces(read_lines, input);
}
