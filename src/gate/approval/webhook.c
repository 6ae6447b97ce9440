#include "gate/approval/webhook.h"

#include "http/client.h"
#include "loop/timer.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SECRET_PREFIX "whsec_"
#define STATUS_ANSWERED 200
#define STATUS_UNDECIDED 202
#define ASK_AGAIN_MS 1000
#define FAILING_MS_MAX 15000
#define RETRY_MS_LEAST 100
/* Left for a last try to fail in, so that the request does not expire first. */
#define LAST_TRY_MS 250
#define ANSWER_MAX (16 * MIB)
#define BASE64 sodium_base64_VARIANT_ORIGINAL

struct webhook {
    char *url;
    struct buffer key;
};

struct exchange {
    struct invocation *invocation;
    const struct webhook *webhook;
    char *id;
    struct buffer request;
    struct http_post *post;
    struct timer *timer;
    uint64_t expires_ms;
    uint64_t failures, first_failure_ms; /* in a row */
};

/* For free(). */
static char *signature_of(const struct exchange *exchange, const char *timestamp, struct span body)
{
    const struct buffer *key = &exchange->webhook->key;
    scoped_string prefix = string_format("%s.%s.", exchange->id, timestamp);
    crypto_auth_hmacsha256_state state;
    unsigned char mac[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256_init(&state, (const unsigned char *)buffer_data(key), key->length);
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)prefix, strlen(prefix));
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)body.data, body.length);
    crypto_auth_hmacsha256_final(&state, mac);
    char text[sodium_base64_ENCODED_LEN(sizeof mac, BASE64)];
    return string_format("v1,%s", sodium_bin2base64(text, sizeof text, mac, sizeof mac, BASE64));
}

/* The signature covers the request's random id, so an answer fits no other request, at any time. */
static bool is_signed(const struct exchange *exchange, const struct http_response *response)
{
    scoped_string timestamp = http_header(response, "webhook-timestamp");
    scoped_string offered = http_header(response, "webhook-signature");
    if (!timestamp || !offered || timestamp[strspn(timestamp, "0123456789")])
        return false;
    scoped_string expected = signature_of(exchange, timestamp, buffer_span(&response->body));
    char *state;
    for (char *one = strtok_r(offered, " ", &state); one; one = strtok_r(NULL, " ", &state)) {
        if (strlen(one) == strlen(expected) && sodium_memcmp(one, expected, strlen(one)) == 0)
            return true;
    }
    return false;
}

static void ask(void *owner);

static bool has_time_after(const struct exchange *exchange, double delay_ms)
{
    double then_ms = (double)uv_now(exchange->invocation->loop) + delay_ms;
    return then_ms <= (double)(exchange->first_failure_ms + FAILING_MS_MAX) &&
           then_ms + LAST_TRY_MS <= (double)exchange->expires_ms;
}

/* The request keeps its id, so a service that did get it can tell that it is the same one. */
static void retry_or_fail(struct exchange *exchange, const struct http_response *response,
                          const char *failure)
{
    double delay_ms = http_retry_delay_ms(response, failure, exchange->failures);
    if (!exchange->failures++)
        exchange->first_failure_ms = uv_now(exchange->invocation->loop);
    if (delay_ms >= 0 && has_time_after(exchange, fmax(delay_ms, RETRY_MS_LEAST))) {
        timer_set(exchange->timer, (uint64_t)fmax(delay_ms, RETRY_MS_LEAST), ask);
        return;
    }
    scoped_buffer why = {0};
    if (response)
        buffer_add_format(&why, "the webhook answered with HTTP %ld", response->status);
    else
        buffer_add_format(&why, "the webhook gave no answer: %s", failure);
    if (exchange->failures > 1)
        buffer_add_format(&why, " (tried %u times)", (unsigned)exchange->failures);
    invocation_stop(exchange->invocation, TOOL_RAISED, buffer_span(&why));
}

static void on_response(void *owner, const struct http_response *response, const char *failure)
{
    struct exchange *exchange = owner;
    exchange->post = NULL;
    if (response && response->status == STATUS_UNDECIDED) {
        exchange->failures = 0;
        timer_set(exchange->timer, ASK_AGAIN_MS, ask);
        return;
    }
    if (!response || response->status != STATUS_ANSWERED)
        retry_or_fail(exchange, response, failure);
    else if (!is_signed(exchange, response))
        invocation_stop(exchange->invocation, TOOL_RAISED,
                        span_of("the webhook's answer has no valid signature"));
    else
        invocation_stop(exchange->invocation, TOOL_RETURNED, buffer_span(&response->body));
}

static void ask(void *owner)
{
    struct exchange *exchange = owner;
    struct span body = buffer_span(&exchange->request);
    scoped_string timestamp = string_format("%ld", time(NULL));
    scoped_string signature = signature_of(exchange, timestamp, body);
    scoped_strings headers = {0};
    strings_add(&headers, string_copy("Content-Type: application/json"));
    strings_add_format(&headers, "webhook-id: %s", exchange->id);
    strings_add_format(&headers, "webhook-timestamp: %s", timestamp);
    strings_add_format(&headers, "webhook-signature: %s", signature);
    struct error err;
    exchange->post = http_post(exchange->invocation->loop, exchange->webhook->url, &headers, body,
                               ANSWER_MAX, on_response, exchange, &err);
    if (!exchange->post)
        invocation_stop(exchange->invocation, TOOL_RAISED, span_of(err.message));
}

static int invoke(struct invocation *invocation, struct span request, struct error *err)
{
    scoped_json fields = value_parse(request, err);
    if (!fields)
        return -1;
    uint64_t timeout_ms = invocation->tool->timeout_ms;
    struct exchange *exchange = invocation->state = memory_new(sizeof *exchange);
    *exchange = (struct exchange){
        .invocation = invocation,
        .webhook = invocation->tool->context,
        .id = value_to_name(json_object_get(fields, "id")),
        .timer = timer_new(invocation->loop, exchange),
        .expires_ms = timeout_ms ? uv_now(invocation->loop) + timeout_ms : UINT64_MAX,
    };
    buffer_add(&exchange->request, request);
    timer_defer(exchange->timer, ask);
    return 0;
}

static void abandon(struct invocation *invocation)
{
    struct exchange *exchange = invocation->state;
    if (exchange->post)
        http_abandon(exchange->post);
    timer_free(exchange->timer);
    buffer_free(&exchange->request);
    free(exchange->id);
    free(exchange);
}

static void release(void *context)
{
    struct webhook *webhook = context;
    free(webhook->url);
    buffer_free(&webhook->key);
    free(webhook);
}

const struct tool_provider webhook_provider = {invoke, abandon, release};

static int read_key(const json_t *value, struct buffer *key, struct error *err)
{
    scoped_string secret = value_to_name(value);
    if (secret && strncmp(secret, SECRET_PREFIX, strlen(SECRET_PREFIX)) == 0) {
        const char *encoded = secret + strlen(SECRET_PREFIX);
        size_t length, size = strlen(encoded);
        if (sodium_base642bin((unsigned char *)buffer_reserve(key, size), size, encoded, size, NULL,
                              &length, NULL, BASE64) < 0)
            return fail_config(err, 0,
                               "a secret that starts with " SECRET_PREFIX " goes on in base64");
        buffer_commit(key, length);
    } else if (secret) {
        buffer_add_text(key, secret);
    }
    return key->length ? 0 : fail_config(err, 0, "a webhook needs a secret, as text");
}

static int read_webhook(struct webhook *webhook, const json_t *settings, struct error *err)
{
    static const char *const keys[] = {"url", "secret", NULL};
    if (value_check_keys(settings, keys, err) < 0)
        return -1;
    const char *url = webhook->url = value_to_name(json_object_get(settings, "url"));
    if (!url || (strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0))
        return fail_config(err, 0, "a webhook's url starts with https:// or http://");
    return read_key(json_object_get(settings, "secret"), &webhook->key, err);
}

struct webhook *webhook_new(const json_t *settings, struct error *err)
{
    struct webhook *webhook = memory_new(sizeof *webhook);
    if (read_webhook(webhook, settings, err) == 0)
        return webhook;
    release(webhook);
    return NULL;
}
