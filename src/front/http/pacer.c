#include "front/http/pacer.h"

#define PERIOD_MS 10
#define PERIOD_BYTES (32 * MIB / (1000 / PERIOD_MS))
#define CONTENDED_MS 1000

void pacer_init(struct pacer *pacer, uv_loop_t *loop)
{
    *pacer = (struct pacer){.loop = loop, .timer = timer_new(loop, pacer)};
}

void pacer_free(struct pacer *pacer)
{
    timer_free(pacer->timer);
}

void pacer_note_small_request(struct pacer *pacer)
{
    pacer->contended_until_ms = uv_now(pacer->loop) + CONTENDED_MS;
}

void pacer_forget(struct paced_body *body)
{
    if (body->exchange)
        LIST_REMOVE(body, link);
    body->exchange = NULL;
}

static void end_period(void *owner)
{
    struct pacer *pacer = owner;
    pacer->bytes = 0;
    for (struct paced_body *body; (body = LIST_FIRST(&pacer->held));) {
        http_exchange_hold(body->exchange, false);
        pacer_forget(body);
    }
}

void pacer_add(struct pacer *pacer, struct paced_body *body, struct http_exchange *exchange,
               size_t bytes)
{
    if (uv_now(pacer->loop) >= pacer->contended_until_ms)
        return;
    if (!pacer->bytes)
        timer_set(pacer->timer, PERIOD_MS, end_period);
    pacer->bytes += bytes;
    if (pacer->bytes > PERIOD_BYTES && !body->exchange) {
        body->exchange = exchange;
        LIST_INSERT_HEAD(&pacer->held, body, link);
        http_exchange_hold(exchange, true);
    }
}
