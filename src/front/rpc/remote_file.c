/* An SDK's "read", "write" and "list" requests. */
#include "front/rpc/peer.h"
#include "sandbox/transfer.h"
#include "json/read.h"

#include <string.h>

struct remote_file {
    struct exchange exchange;
    struct transfer *transfer;
};

static struct transfer *transfer_of(struct exchange *exchange)
{
    return ((struct remote_file *)exchange)->transfer;
}

static void cancel(struct exchange *exchange, int signal_number)
{
    transfer_cancel(transfer_of(exchange));
}

static int acknowledge(struct exchange *exchange, struct message *message, struct error *err)
{
    uint64_t bytes;
    if (read_count(json_object_get(message->header, "bytes"), 0, CHANNEL_WINDOW, &bytes, err) < 0)
        return fail_within(err, "bytes");
    return transfer_consumed(transfer_of(exchange), bytes, err);
}

static int take_data(struct exchange *exchange, struct message *message, struct error *err)
{
    if (message->size > MESSAGE_BLOBS_MAX)
        return fail_config(err, 0, "a piece of a file is over the limit of %zu", MESSAGE_BLOBS_MAX);
    return transfer_write(transfer_of(exchange), message->blobs, err);
}

static void on_data(void *exchange, struct span bytes)
{
    exchange_send(exchange, "data", NULL, &bytes, 1);
}

static void on_wants_data(void *exchange)
{
    exchange_send(exchange, "more", NULL, NULL, 0);
}

static void on_finished(void *exchange, const struct error *failure, int errnum)
{
    if (failure)
        exchange_send_error(exchange, failure, errnum);
    else
        exchange_send(exchange, "done", NULL, NULL, 0);
    exchange_end(exchange);
}

static enum channel_kind kind_of(const json_t *header)
{
    const char *operation = json_string_value(json_object_get(header, "op"));
    if (strcmp(operation, "list") == 0)
        return json_is_true(json_object_get(header, "recursive")) ? CHANNEL_LIST_ALL : CHANNEL_LIST;
    return strcmp(operation, "read") == 0 ? CHANNEL_DOWNLOAD : CHANNEL_UPLOAD;
}

int remote_file(struct peer *peer, struct message *message, struct error *err)
{
    static const struct exchange_ops ops = {
        .cancel = cancel, .ack = acknowledge, .data = take_data};
    static const struct transfer_client client = {on_data, on_wants_data, on_finished};
    struct sandbox *sandbox = remote_session(peer, message, err);
    scoped_string path = sandbox ? read_name(json_object_get(message->header, "path"), err) : NULL;
    if (!path)
        return -1;
    struct remote_file *file = exchange_new(peer, message, &ops, sizeof *file);
    file->transfer = transfer_start(sandbox, kind_of(message->header), path, &client, file, err);
    if (file->transfer)
        return 0;
    exchange_end(&file->exchange);
    return -1;
}
