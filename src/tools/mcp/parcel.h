/* One message from a peer, as it arrives in pieces. */
#pragma once

#include "json/outline.h"

/* Set `limit`, and leave the rest zero. Past the limit only an outline is kept. */
struct parcel {
    size_t limit, size;
    struct buffer text;
    struct outline outline;
};

void parcel_add(struct parcel *parcel, struct span bytes);
/* Takes bytes up to the end of a line, and returns whether a line that is not blank has ended. */
bool parcel_add_line(struct parcel *parcel, struct span *bytes);
/* Empties it. On failure `*message` is the outline of what could not be read, or NULL. */
int parcel_open(struct parcel *parcel, json_t **message, struct error *err);
/* Opens it, and calls `take` with the message, or with each of a batch. */
void parcel_hand_out(struct parcel *parcel,
                     void (*take)(void *owner, json_t *message, const struct error *damage),
                     void *owner);
void parcel_free(struct parcel *parcel);
