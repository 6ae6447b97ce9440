#include "mcp/failure.h"

#include "mcp/protocol.h"

#include <string.h>

#define INTERNAL_ERROR (-32603)

static bool says_any(const char *text, const char *const *phrases)
{
    while (*phrases && !strcasestr(text, *phrases))
        phrases++;
    return *phrases;
}

/* The official SDKs check a result once the tool has run, and may report that as invalid params. */
static bool blames_result(const char *text)
{
    static const char *const phrases[] = {"output validation", "structured content",
                                          "output schema", "tools/call result", NULL};
    return says_any(text, phrases);
}

/* All that the official Python SDK says of an exception that a tool did not expect. */
static bool hides_cause(const char *text)
{
    static const char start[] = "Error executing tool ";
    return strncmp(text, start, strlen(start)) == 0 && !strchr(text, ':');
}

bool failure_leaves_doubt(const char *text)
{
    static const char *const phrases[] = {
        "timeout",
        "timed out",
        "time-out",
        "timedout",
        "deadline exceeded",
        "deadline_exceeded",
        "connection reset",
        "connection closed",
        "connection was closed",
        "closed the connection",
        "closed connection",
        "connection lost",
        "lost connection",
        "connection was lost",
        "connection aborted",
        "connection terminated",
        "connection broken",
        "connection error",
        "ConnectionError",
        "ConnectionReset",
        "ECONNRESET",
        "ECONNABORTED",
        "EPIPE",
        "broken pipe",
        "disconnected",
        "socket hang up",
        "other side closed",
        "unexpected EOF",
        "bad gateway",
        NULL,
    };
    return says_any(text, phrases) || blames_result(text) || hides_cause(text);
}

static json_int_t code_of(const json_t *error)
{
    return json_integer_value(json_object_get(error, "code"));
}

bool failure_code_is_refusal(const json_t *error)
{
    static const enum mcp_code refusals[] = {
        MCP_PARSE_ERROR,     MCP_INVALID_REQUEST,    MCP_METHOD_NOT_FOUND,     MCP_INVALID_PARAMS,
        MCP_HEADER_MISMATCH, MCP_MISSING_CAPABILITY, MCP_UNSUPPORTED_REVISION,
    };
    for (size_t i = 0; i < COUNT(refusals); i++) {
        if (code_of(error) == refusals[i])
            return !blames_result(value_text(json_object_get(error, "message")));
    }
    return false;
}

/* 302 and 303 may follow work that was done, 409 and 424 may come from within it, and from 440 on
 * proxies have codes of their own for a request that they gave up on. */
bool failure_status_is_refusal(long status, const json_t *error)
{
    if (code_of(error) == INTERNAL_ERROR ||
        blames_result(value_text(json_object_get(error, "message"))))
        return false;
    if (status == 408 || status == 409 || status == 424)
        return false;
    return (status >= 400 && status < 440) || status == 451 || status == 301 || status == 307 ||
           status == 308;
}

char *failure_describe(const json_t *error)
{
    scoped_buffer message = {0};
    value_add_text(json_object_get(error, "message"), &message);
    return string_format("answered with the error %" JSON_INTEGER_FORMAT ": %.1000s",
                         code_of(error), buffer_data(&message));
}
