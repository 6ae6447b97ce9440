#include "front/rpc/peer.h"

#include <stdlib.h>

static void peer_send(struct peer *peer, json_t *header, const struct span *blobs, size_t count)
{
    message_write(&peer->writer.queue, header, blobs, count);
    writer_flush(&peer->writer);
}

static json_t *error_fields(const struct error *err)
{
    return json_pack("{ss so}", "kind", err->kind == ERROR_CONFIG ? "config" : "sandbox", "message",
                     value_from_text(span_of(err->message)));
}

void peer_send_error(struct peer *peer, const json_t *id, const struct error *err)
{
    json_t *header = json_pack("{ss sO?}", "event", "error", "id", id);
    json_object_update_new(header, error_fields(err));
    peer_send(peer, header, NULL, 0);
}

void peer_send_done(struct peer *peer, const struct message *message, json_t *fields)
{
    json_t *header =
        json_pack("{ss sO}", "event", "done", "id", json_object_get(message->header, "id"));
    json_object_update_new(header, fields);
    peer_send(peer, header, NULL, 0);
}

void *exchange_new(struct peer *peer, const struct message *message, const struct exchange_ops *ops,
                   size_t size)
{
    static const struct exchange_ops none;
    struct exchange *exchange = memory_new(size);
    exchange->peer = peer;
    exchange->id = json_integer_value(json_object_get(message->header, "id"));
    exchange->ops = ops ? ops : &none;
    LIST_INSERT_HEAD(&peer->exchanges, exchange, siblings);
    return exchange;
}

void exchange_send(struct exchange *exchange, const char *event, json_t *fields,
                   const struct span *blobs, size_t count)
{
    json_t *header = json_pack("{ss sI}", "event", event, "id", exchange->id);
    json_object_update_new(header, fields);
    peer_send(exchange->peer, header, blobs, count);
}

void exchange_send_error(struct exchange *exchange, const struct error *err, int errnum)
{
    json_t *fields = error_fields(err);
    if (errnum)
        json_object_set_new(fields, "errno", json_integer(errnum));
    exchange_send(exchange, "error", fields, NULL, 0);
}

void exchange_end(struct exchange *exchange)
{
    LIST_REMOVE(exchange, siblings);
    free(exchange);
}

void exchange_finish(void *exchange)
{
    exchange_send(exchange, "done", NULL, NULL, 0);
    exchange_end(exchange);
}
