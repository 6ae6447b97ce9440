/* Parses large bodies on another thread, one at a time, so that the loop goes on serving. A tree is
 * many times the size of its text, so only so many are made ahead of their use. */
#pragma once

#include "loop/work_queue.h"
#include "json/value.h"

struct body_parser {
    /* Private. */
    struct work_queue thread;
    TAILQ_HEAD(, parsed_body) waiting;
    uint64_t bytes, bytes_max; /* of the texts whose trees are being made or are not yet used */
};

struct parsed_body {
    json_t *value; /* NULL until it is done, or if it has failed */
    struct error failure;
    /* Private. */
    struct body_parser *parser;
    TAILQ_ENTRY(parsed_body) link;
    struct work_item item;
    struct span text;
    enum {
        BODY_WAITING,
        BODY_PARSING,
        BODY_PARSED,
        BODY_USED
    } phase;
    void (*done)(void *context);
    void *context;
};

void body_parser_init(struct body_parser *parser, uv_loop_t *loop, uint64_t bytes_max);
/* Borrows `text` until `done` is called, which is never before this returns. */
struct parsed_body *body_parser_add(struct body_parser *parser, struct span text,
                                    void (*done)(void *context), void *context);
/* Whether the other thread is reading its text, so that it cannot be freed before `done`. */
bool parsed_body_is_busy(const struct parsed_body *body);
/* Lets further trees be made. It does not free this one, of which an operation may hold parts that
 * the loop would then have to free. These two take NULL. */
void parsed_body_mark_used(struct parsed_body *body);
void parsed_body_free(struct parsed_body *body);
