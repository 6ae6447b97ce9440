#include "agent/providers.h"

#include <ctype.h>
#include <string.h>

#define ANTHROPIC_MAX_TOKENS 8192 /* that API has no default */

/* Content is text, or a list of parts. Those that are not text, such as thoughts, are left out. */
static json_t *text_of(const json_t *content)
{
    scoped_buffer text = {0};
    buffer_add_text(&text, value_text(content));
    size_t i;
    const json_t *part;
    json_array_foreach (content, i, part) {
        if (value_is(json_object_get(part, "type"), "text"))
            buffer_add_text(&text, value_text(json_object_get(part, "text")));
    }
    return json_string(buffer_data(&text));
}

static json_t *answer_of(const json_t *content, json_t *reason, const json_t *usage,
                         const char *input_key, const char *output_key)
{
    return json_pack("{so sO* sO? sO?}", "text", text_of(content), "finish_reason", reason,
                     "input_tokens", json_object_get(usage, input_key), "output_tokens",
                     json_object_get(usage, output_key));
}

static json_t *write_openai(json_t *messages)
{
    return json_pack("{sO}", "messages", messages);
}

static json_t *read_openai(const json_t *response)
{
    const json_t *choice = json_array_get(json_object_get(response, "choices"), 0);
    const json_t *message = json_object_get(choice, "message");
    json_t *reason = json_object_get(choice, "finish_reason");
    const json_t *content = value_member(message, "content");
    if (!json_is_object(message))
        return NULL;
    return answer_of(content ? content : json_object_get(message, "refusal"), reason,
                     json_object_get(response, "usage"), "prompt_tokens", "completion_tokens");
}

static json_t *write_anthropic(json_t *messages)
{
    json_t *system = json_object_get(json_array_get(messages, 0), "content");
    json_t *rest = json_copy(messages);
    json_array_remove(rest, 0);
    return json_pack("{sO so si}", "system", system, "messages", rest, "max_tokens",
                     ANTHROPIC_MAX_TOKENS);
}

static json_t *read_anthropic(const json_t *response)
{
    const json_t *content = json_object_get(response, "content");
    json_t *reason = json_object_get(response, "stop_reason");
    if (!json_is_array(content))
        return NULL;
    return answer_of(content, reason, json_object_get(response, "usage"), "input_tokens",
                     "output_tokens");
}

#define OPENAI_COMPATIBLE \
    .path = "/chat/completions", .key_header = "Authorization: Bearer", .write = write_openai, \
    .read = read_openai

const struct provider providers[] = {
    {
        .name = "openai",
        .default_url = "https://api.openai.com/v1",
        .url_variable = "OPENAI_BASE_URL",
        .key_variable = "OPENAI_API_KEY",
        .needs_key = true,
        .max_tokens_key = "max_completion_tokens",
        OPENAI_COMPATIBLE,
    },
    {
        .name = "anthropic",
        .default_url = "https://api.anthropic.com",
        .url_variable = "ANTHROPIC_BASE_URL",
        .key_variable = "ANTHROPIC_API_KEY",
        .needs_key = true,
        .path = "/messages",
        .key_header = "x-api-key:",
        .fixed_header = "anthropic-version: 2023-06-01",
        .urls_lack_version = true,
        .max_tokens_key = "max_tokens",
        .write = write_anthropic,
        .read = read_anthropic,
    },
    {
        .name = "ollama",
        .default_url = "http://localhost:11434/v1",
        .url_variable = "OLLAMA_BASE_URL",
        .key_variable = "OLLAMA_API_KEY",
        .max_tokens_key = "max_tokens",
        OPENAI_COMPATIBLE,
    },
    {0},
};

const json_t *provider_error_message(const json_t *response)
{
    const json_t *error = json_object_get(response, "error");
    const json_t *places[] = {json_object_get(error, "message"), error,
                              json_object_get(response, "message"),
                              json_object_get(response, "detail")};
    for (size_t i = 0; i < COUNT(places); i++) {
        if (value_type(places[i]) == VALUE_STRING)
            return places[i];
    }
    return NULL;
}

/* In every provider's spelling, less case and punctuation. A reply that ends with a call to a tool
 * has all of its text. */
static const char *const complete[] = {
    "stop",         "reasonstop", "stopsequence", "stopcriteriamet", "end",       "endturn",
    "endofturn",    "endoftext",  "eos",          "eostoken",        "complete",  "completed",
    "finish",       "finished",   "normal",       "toolcall",        "toolcalls", "tooluse",
    "functioncall",
};

/* An enum may have been spelled with its type, as in "FinishReason.STOP". */
static void add_normal(const char *reason, struct buffer *out)
{
    const char *dot = strrchr(reason, '.');
    for (const char *byte = dot ? dot + 1 : reason; *byte; byte++) {
        if (!strchr("_- ", *byte))
            buffer_add_byte(out, (char)tolower((unsigned char)*byte));
    }
}

/* LangChain joins the chunks of a stream, so a reason that two of them carry comes as "stopstop".
 */
static bool repeats(struct span text, const char *word)
{
    while (span_equals(span_take(&text, strlen(word)), word)) {
        if (!text.length)
            return true;
    }
    return false;
}

static bool means_complete(const json_t *reason)
{
    scoped_buffer normal = {0};
    add_normal(value_text(reason), &normal);
    for (size_t i = 0; i < COUNT(complete); i++) {
        if (repeats(buffer_span(&normal), complete[i]))
            return true;
    }
    return false;
}

/* A model that never gives reasons has no such field. One that has the field leaves it null only
 * for a reply that is still under way, or that broke off. */
bool finish_reason_is_complete(const json_t *answer, struct error *why)
{
    const json_t *reason = json_object_get(answer, "finish_reason");
    bool is_cut_off = json_is_true(json_object_get(answer, "cut_off"));
    if (!is_cut_off && (!reason || means_complete(reason)))
        return true;
    scoped_string shown = reason ? value_preview(reason) : NULL;
    error_set(why, ERROR_SANDBOX, 0, "The model's reply was cut off%s%s%s, and was not run.",
              shown ? " (its finish reason is " : "", shown ?: "", shown ? ")" : "");
    return false;
}
