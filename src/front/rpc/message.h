/* The messages of `cloche rpc`: a line of JSON, then the blobs whose sizes its "blobs" lists. */
#pragma once

#include "json/value.h"

#define MESSAGE_LINE_MAX (64 * MIB)
#define MESSAGE_BLOBS_MAX GIB

struct message {
    json_t *header;
    uint64_t size;     /* of all the blobs */
    struct span blobs; /* empty if `size` is over the limit */
};

/* All zeros to begin with. */
struct message_reader {
    struct buffer input; /* add to this, then call message_next until it returns 0 */
    /* Private. */
    struct message current;
    size_t searched;   /* this much of the input is known to have no newline */
    uint64_t skipping; /* bytes still to be thrown away */
    bool skipping_line, delivered;
};

/* Returns 1 with a message that lasts until the next call, or 0 if more input is needed.
 * After a failure, reading goes on with the next line. */
int message_next(struct message_reader *reader, struct message *message, struct error *err);
void message_reader_free(struct message_reader *reader);

size_t message_blob_count(const struct message *message);
/* Removes blob `index` from the front of `message->blobs`, so they must be taken in order. */
struct span message_take_blob(struct message *message, size_t index);

/* Takes ownership of `header`. */
void message_write(struct buffer *out, json_t *header, const struct span *blobs, size_t count);
