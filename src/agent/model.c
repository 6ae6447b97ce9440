#include "agent/model.h"

#include "agent/scan.h"
#include "base/abridge.h"
#include "http/client.h"
#include "loop/timer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define RESPONSE_MAX (16 * MIB)
#define MESSAGE_MAX 600
/* Local servers take any key, so a shorter one may well be a word, and no secret. */
#define SECRET_MIN 8

struct query {
    struct invocation *invocation;
    const struct model_endpoint *endpoint;
    struct buffer body;
    struct http_post *post;
    struct timer *timer;
    uint64_t retries, deadline_ms;
};

static void send_request(void *owner);

static void retry_or_fail(struct query *query, double delay_ms, struct error *why)
{
    bool may_retry = delay_ms >= 0 && query->retries < query->endpoint->max_retries;
    double now_ms = (double)uv_now(query->invocation->loop);
    if (may_retry && now_ms + delay_ms < (double)query->deadline_ms) {
        query->retries++;
        if (query->endpoint->retrying)
            query->endpoint->retrying(query->endpoint->owner, why->message, (uint64_t)delay_ms);
        timer_set(query->timer, (uint64_t)ceil(delay_ms), send_request);
        return;
    }
    if (may_retry)
        error_append(why, " (to wait %g s and try again would pass the model_timeout)",
                     ceil(delay_ms / 1000));
    else if (query->retries)
        error_append(why, " (tried %u times)", (unsigned)query->retries + 1);
    invocation_stop(query->invocation, TOOL_RAISED, span_of(why->message));
}

/* A server that repeats the key must not get it into a message, or into a program. */
static void add_without_key(struct buffer *out, struct span text, const char *key)
{
    while (key && strlen(key) >= SECRET_MIN && scan_find(text, key) < text.length) {
        buffer_add(out, span_take(&text, scan_find(text, key)));
        buffer_add_text(out, "[redacted]");
        span_take(&text, strlen(key));
    }
    buffer_add(out, text);
}

static void describe_failure(const struct model_endpoint *endpoint, long status,
                             const json_t *response, struct span body, struct error *why)
{
    scoped_buffer message = {0};
    scoped_buffer shown = {0};
    value_add_text(provider_error_message(response), &message);
    abridge_add(&shown, message.length ? buffer_span(&message) : body, MESSAGE_MAX);
    error_set(why, ERROR_SANDBOX, 0, "its server answered HTTP %ld%s%s%s", status,
              status == 200 ? ", but not with a chat reply" : "", shown.length ? ": " : "",
              buffer_data(&shown));
    if ((status == 401 || status == 403) && !endpoint->key)
        error_append(why, " (no key was sent; set %s)", endpoint->provider->key_variable);
    else if (status == 401)
        error_append(why, " (check api_key, or %s)", endpoint->provider->key_variable);
    else if (status == 404 || status / 100 == 3)
        error_append(why, " (check the model's name and base_url)");
}

static void on_response(void *owner, const struct http_response *response, const char *failure)
{
    struct query *query = owner;
    const struct model_endpoint *endpoint = query->endpoint;
    struct error why;
    query->post = NULL;
    if (!response) {
        error_set(&why, ERROR_SANDBOX, 0, "its server gave no answer: %s", failure);
        retry_or_fail(query, http_retry_delay_ms(NULL, failure, query->retries), &why);
        return;
    }
    scoped_buffer body = {0};
    add_without_key(&body, buffer_span(&response->body), endpoint->key);
    scoped_json parsed = value_parse(buffer_span(&body), &why);
    scoped_json answer = response->status == 200 ? endpoint->provider->read(parsed) : NULL;
    if (answer) {
        scoped_buffer text = {0};
        value_dump(answer, &text);
        invocation_stop(query->invocation, TOOL_RETURNED, buffer_span(&text));
    } else {
        describe_failure(endpoint, response->status, parsed, buffer_span(&body), &why);
        retry_or_fail(query, http_retry_delay_ms(response, NULL, query->retries), &why);
    }
}

static void send_request(void *owner)
{
    struct query *query = owner;
    const struct model_endpoint *endpoint = query->endpoint;
    const struct provider *provider = endpoint->provider;
    scoped_strings headers = {0};
    strings_add(&headers, string_copy("Content-Type: application/json"));
    if (endpoint->key)
        strings_add_format(&headers, "%s %s", provider->key_header, endpoint->key);
    if (provider->fixed_header)
        strings_add(&headers, string_copy(provider->fixed_header));
    struct error err;
    query->post = http_post(query->invocation->loop, endpoint->url, &headers,
                            buffer_span(&query->body), RESPONSE_MAX, on_response, query, &err);
    if (!query->post)
        invocation_stop(query->invocation, TOOL_RAISED, span_of(err.message));
}

static int invoke(struct invocation *invocation, struct span args, struct error *err)
{
    const struct model_endpoint *endpoint = invocation->tool->context;
    scoped_json messages = value_parse(args, err);
    if (!messages)
        return -1;
    struct query *query = invocation->state = memory_new(sizeof *query);
    query->invocation = invocation;
    query->endpoint = endpoint;
    query->timer = timer_new(invocation->loop, query);
    query->deadline_ms = uv_now(invocation->loop) + invocation->tool->timeout_ms;
    scoped_json body = endpoint->provider->write(messages);
    json_object_update(body, endpoint->params);
    value_dump(body, &query->body);
    timer_defer(query->timer, send_request);
    return 0;
}

static void abandon(struct invocation *invocation)
{
    struct query *query = invocation->state;
    if (query->post)
        http_abandon(query->post);
    timer_free(query->timer);
    buffer_free(&query->body);
    free(query);
}

const struct tool_provider model_provider = {.invoke = invoke, .abandon = abandon};
