/* The files of an open sandbox. A download goes only as fast as its client reads. */
#include "front/http/routes.h"
#include "front/http/sandboxes.h"
#include "sandbox/transfer.h"

#include <errno.h>
#include <stdlib.h>

#define FILE_HEADERS "Content-Type: application/octet-stream\r\nContent-Disposition: attachment\r\n"
#define PIECE_BYTES (256 * KIB)
#define LISTING_BYTES_MAX (4 * MIB)

struct shipment {
    struct request *request;
    struct transfer *transfer;
    enum channel_kind kind;
    struct span unwritten;   /* of an upload */
    size_t unconsumed_bytes; /* of a download */
    struct buffer names;     /* of a listing */
};

static void on_drained(void *work)
{
    struct shipment *shipment = work;
    struct error unused;
    size_t length = shipment->unconsumed_bytes;
    shipment->unconsumed_bytes = 0;
    transfer_consumed(shipment->transfer, length, &unused);
}

static void cancel(void *work)
{
    transfer_cancel(((struct shipment *)work)->transfer);
}

static void on_data(void *owner, struct span bytes)
{
    struct shipment *shipment = owner;
    shipment->unconsumed_bytes += bytes.length;
    if (shipment->kind == CHANNEL_DOWNLOAD) {
        if (!shipment->request->status)
            request_stream(shipment->request, FILE_HEADERS);
        request_write(shipment->request, bytes);
        return;
    }
    buffer_add(&shipment->names, bytes);
    if (shipment->names.length > LISTING_BYTES_MAX)
        cancel(shipment);
    else
        on_drained(shipment);
}

static void on_wants_data(void *owner)
{
    struct shipment *shipment = owner;
    struct error unused;
    transfer_write(shipment->transfer, span_take(&shipment->unwritten, PIECE_BYTES), &unused);
}

static json_t *listing(const struct shipment *shipment)
{
    json_t *names = json_array();
    for (struct span rest = buffer_span(&shipment->names), name; span_split(&rest, '\0', &name);)
        json_array_append_new(names, value_from_name(name));
    return json_pack("{so}", "files", names);
}

static void succeed(const struct shipment *shipment)
{
    struct request *request = shipment->request;
    if (request->status)
        request_write(request, span_of(""));
    else if (shipment->kind == CHANNEL_DOWNLOAD)
        request_send(request, 200, FILE_HEADERS, span_of(""));
    else if (shipment->kind == CHANNEL_UPLOAD)
        request_send(request, 204, "", span_of(""));
    else
        request_answer(request, 200, listing(shipment));
}

static void on_finished(void *owner, const struct error *failure, int errnum)
{
    struct shipment *shipment = owner;
    struct request *request = shipment->request;
    if (!failure)
        succeed(shipment);
    else if (request->status)
        request_break(request);
    else if (shipment->names.length > LISTING_BYTES_MAX)
        request_refuse(request, 400, "there are too many names; list a folder within it");
    else if (errnum == ENOENT)
        request_refuse(request, 404, "%s", failure->message);
    else
        sandboxes_fail(request, failure);
    request_release(request);
    buffer_free(&shipment->names);
    free(shipment);
}

static void ship(struct request *request, enum channel_kind kind)
{
    static const struct transfer_client client = {on_data, on_wants_data, on_finished};
    static const struct work_ops ops = {.cancel = cancel, .drained = on_drained};
    scoped_string path = request_parameter(request, "path");
    struct berth *berth = sandboxes_claim(request);
    struct error err;
    if (!berth)
        return;
    if (!path && (kind == CHANNEL_DOWNLOAD || kind == CHANNEL_UPLOAD)) {
        request_refuse(request, 400, "the query must name the file: ?path=NAME");
        return;
    }
    struct shipment *shipment = memory_new(sizeof *shipment);
    *shipment = (struct shipment){request, .kind = kind, .unwritten = buffer_span(&request->body)};
    shipment->transfer =
        transfer_start(berth->sandbox, kind, path ? path : ".", &client, shipment, &err);
    if (shipment->transfer) {
        request_hold(request, &ops, shipment);
    } else {
        request_fail(request, &err);
        free(shipment);
    }
}

void serve_read_file(struct request *request)
{
    ship(request, CHANNEL_DOWNLOAD);
}

void serve_write_file(struct request *request)
{
    ship(request, CHANNEL_UPLOAD);
}

void serve_list_files(struct request *request)
{
    ship(request, request_switch(request, "recursive") ? CHANNEL_LIST_ALL : CHANNEL_LIST);
}
