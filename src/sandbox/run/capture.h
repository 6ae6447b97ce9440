/* Keeps the head and the tail of a stream of any length. */
#pragma once

#include "base/buffer.h"

struct capture {
    struct buffer kept; /* the head; after capture_finish, the tail too */
    struct buffer tail;
    uint64_t limit, total;
    size_t cut_at; /* after capture_finish: where in `kept` bytes are missing, if any are */
};

void capture_add(struct capture *capture, struct span bytes);
/* Joins the two, cut between characters, and returns how many bytes were dropped. */
uint64_t capture_finish(struct capture *capture);
void capture_free(struct capture *capture);
