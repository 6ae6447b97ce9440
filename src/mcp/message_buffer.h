/* One message from a peer, as it arrives in pieces. */
#pragma once

#include "json/shallow_scan.h"

/* Set `limit`, and leave the rest zero. Past the limit only an outline is kept. */
struct message_buffer {
    size_t limit, size;
    struct buffer text;
    struct outline outline;
};

void message_buffer_add(struct message_buffer *parcel, struct span bytes);
/* Takes bytes up to the end of a line, and returns whether a line that is not blank has ended. */
bool message_buffer_add_line(struct message_buffer *parcel, struct span *bytes);
/* Empties it. On failure `*message` is the outline of what could not be read, or NULL. */
int message_buffer_open(struct message_buffer *parcel, json_t **message, struct error *err);
/* Opens it, and calls `take` with the message, or with each of a batch. */
void message_buffer_hand_out(struct message_buffer *parcel,
                             void (*take)(void *owner, json_t *message, const struct error *damage),
                             void *owner);
void message_buffer_free(struct message_buffer *parcel);
