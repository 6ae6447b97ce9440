/* A webhook's response: its headers, a bar, and its body. Its status is 200, or 403 if it starts
 * with a 4. Only one body was ever signed. */
#include "harness.h"

#include "gate/approval/webhook.h"
#include "http/client.h"

/* Of "id.1.true", with the key "key". */
#define SIGNATURE "v1,BeGb/dbJbnhZrfRauHcJmKLwVUaTgiFIbr5r/zXYtn4="
#define GENUINE "webhook-timestamp: 1\r\nwebhook-signature: " SIGNATURE "\r\n|true"

static http_callback *respond;
static void *asker;

struct http_post *__wrap_http_post(uv_loop_t *loop, const char *url, const struct strings *headers,
                                   struct span body, size_t response_max, http_callback *done,
                                   void *owner, struct error *err)
{
    respond = done;
    asker = owner;
    return owner; /* any address but NULL */
}

static void on_done(struct invocation *invocation, enum tool_outcome outcome, struct span answer)
{
    *(bool *)invocation->owner = outcome == TOOL_RETURNED;
    require(outcome != TOOL_RETURNED || span_equals(answer, "true"));
}

static bool is_believed(struct span text)
{
    struct error err;
    scoped_json settings = json_pack("{ss ss}", "url", "https://hook.example", "secret", "key");
    struct tool tool = {.provider = &webhook_provider, .context = webhook_new(settings, &err)};
    bool believed = false;
    struct invocation invocation = {.tool = &tool, .done = on_done, .owner = &believed};
    struct http_response response = {.status = text.length && text.data[0] == '4' ? 403 : 200};
    buffer_add(&response.headers, take_until(&text, '|'));
    buffer_add(&response.body, text);
    invocation_start(&invocation, uv_default_loop(), span_of("{\"id\": \"id\"}"));
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    respond(asker, &response, NULL);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    require(!invocation.is_active);
    buffer_free(&response.headers);
    buffer_free(&response.body);
    webhook_provider.release(tool.context);
    return believed;
}

void fuzz(struct span input)
{
    bool believed = is_believed(input);
    require(believed ? holds(input, SIGNATURE) : !span_equals(input, GENUINE));
}
