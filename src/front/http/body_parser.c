#include "front/http/body_parser.h"

#include <stdlib.h>

void body_parser_init(struct body_parser *parser, uv_loop_t *loop, uint64_t bytes_max)
{
    *parser = (struct body_parser){.bytes_max = bytes_max};
    work_queue_init(&parser->thread, loop);
    TAILQ_INIT(&parser->waiting);
}

static void parse(void *owner)
{
    struct parsed_body *body = owner;
    body->value = value_parse(body->text, &body->failure);
}

static void on_parsed(void *owner)
{
    struct parsed_body *body = owner;
    body->phase = BODY_PARSED;
    body->done(body->context);
}

static void start_those_that_fit(struct body_parser *parser)
{
    for (struct parsed_body *body; (body = TAILQ_FIRST(&parser->waiting));) {
        if (parser->bytes && parser->bytes + body->text.length > parser->bytes_max)
            return;
        TAILQ_REMOVE(&parser->waiting, body, link);
        parser->bytes += body->text.length;
        body->phase = BODY_PARSING;
        body->item = (struct work_item){parse, on_parsed, .owner = body};
        work_queue_add(&parser->thread, &body->item);
    }
}

struct parsed_body *body_parser_add(struct body_parser *parser, struct span text,
                                    void (*done)(void *context), void *context)
{
    struct parsed_body *body = memory_new(sizeof *body);
    *body = (struct parsed_body){.parser = parser, .text = text, .done = done, .context = context};
    TAILQ_INSERT_TAIL(&parser->waiting, body, link);
    start_those_that_fit(parser);
    return body;
}

bool parsed_body_is_busy(const struct parsed_body *body)
{
    return body && body->phase == BODY_PARSING;
}

/* Freeing a tree takes about as long as making it. Jansson counts references atomically, so the
 * loop may go on using the parts that it holds. */
static void free_tree(void *owner)
{
    json_decref(((struct parsed_body *)owner)->value);
}

void parsed_body_mark_used(struct parsed_body *body)
{
    if (!body || body->phase != BODY_PARSED)
        return;
    body->phase = BODY_USED;
    body->parser->bytes -= body->text.length;
    start_those_that_fit(body->parser);
}

void parsed_body_free(struct parsed_body *body)
{
    if (!body)
        return;
    struct body_parser *parser = body->parser;
    if (body->phase == BODY_WAITING) {
        TAILQ_REMOVE(&parser->waiting, body, link);
        free(body);
    } else {
        parsed_body_mark_used(body);
        body->item = (struct work_item){free_tree, free, .owner = body};
        work_queue_add(&parser->thread, &body->item);
    }
    start_those_that_fit(parser);
}
