/* One message from a peer, as it arrives in pieces. */
#pragma once

#include "json/shallow_scan.h"

/* Set `limit`, and leave the rest zero. Past the limit only a shallow scan is kept. */
struct message_buffer {
    size_t limit, size;
    struct buffer text;
    struct shallow_scan scan;
};

void message_buffer_add(struct message_buffer *buffer, struct span bytes);
/* Takes bytes up to the end of a line, and returns whether a line that is not blank has ended. */
bool message_buffer_add_line(struct message_buffer *buffer, struct span *bytes);
/* Empties it. On failure `*message` is a shallow scan of what could not be read, or NULL. */
int message_buffer_parse(struct message_buffer *buffer, json_t **message, struct error *err);
typedef void message_callback(void *owner, json_t *message, const struct error *parse_error);
/* Parses it, and calls `take` with the message, or with each of a batch. */
void message_buffer_dispatch(struct message_buffer *buffer, message_callback *take, void *owner);
void message_buffer_free(struct message_buffer *buffer);
