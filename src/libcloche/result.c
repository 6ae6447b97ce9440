#include "libcloche/result.h"

#include <stdlib.h>

/* The first two are the first blobs of the event, in order. */
enum part {
    PART_STDOUT,
    PART_STDERR,
    PART_STATUS,
    PART_VALUE,
    PART_FIELDS,
    PART_COUNT,
};

struct owned_result {
    struct cloche_result base; /* points into the parts */
    struct buffer parts[PART_COUNT];
    struct attempt *attempt;
};

struct attempt *attempt_of(const struct cloche_result *resume)
{
    const struct owned_result *owned = (const struct owned_result *)resume;
    struct attempt *attempt = owned ? owned->attempt : memory_new(sizeof *attempt);
    atomic_fetch_add(&attempt->ref_count, 1);
    return attempt;
}

void attempt_release(struct attempt *attempt)
{
    if (atomic_fetch_sub(&attempt->ref_count, 1) > 1)
        return;
    buffer_free(&attempt->journal);
    free(attempt);
}

void attempt_update(struct attempt *attempt, struct span bytes, bool is_whole)
{
    if (is_whole)
        buffer_free(&attempt->journal);
    buffer_add(&attempt->journal, bytes);
}

static struct cloche_bytes bytes_of(const struct buffer *part)
{
    return (struct cloche_bytes){buffer_data(part), part->length};
}

struct cloche_result *result_new(struct message *event, struct attempt *attempt)
{
    const json_t *fields = json_object_get(event->header, "result");
    struct owned_result *owned = memory_new(sizeof *owned);
    struct buffer *parts = owned->parts;
    for (enum part part = PART_STDOUT; part <= PART_STDERR; part++)
        buffer_add(&parts[part], message_take_blob(event, part));
    attempt_update(attempt, event->blobs, true);
    owned->attempt = attempt;
    atomic_fetch_add(&attempt->ref_count, 1);
    value_add_text(json_object_get(fields, "status"), &parts[PART_STATUS]);
    value_dump(json_object_get(fields, "value"), &parts[PART_VALUE]);
    value_dump(fields, &parts[PART_FIELDS]);
    owned->base = (struct cloche_result){
        .status = buffer_data(&parts[PART_STATUS]),
        .exit_code = (int)json_integer_value(json_object_get(fields, "exit_code")),
        .out = bytes_of(&parts[PART_STDOUT]),
        .err = bytes_of(&parts[PART_STDERR]),
        .value = buffer_data(&parts[PART_VALUE]),
        .json = buffer_data(&parts[PART_FIELDS]),
    };
    return &owned->base;
}

void cloche_result_free(struct cloche_result *result)
{
    struct owned_result *owned = (struct owned_result *)result;
    if (!owned)
        return;
    for (enum part part = 0; part < PART_COUNT; part++)
        buffer_free(&owned->parts[part]);
    attempt_release(owned->attempt);
    free(owned);
}
