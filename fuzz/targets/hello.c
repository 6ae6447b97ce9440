/* What a TLS client sends first, and again as the body of a ClientHello. */
#include "harness.h"

#include "egress/hello.h"

#define RECORDS 60

struct reading {
    enum hello_verdict verdict;
    struct host_name name;
};

static struct reading read_bytes(struct span bytes)
{
    struct reading reading = {0};
    reading.verdict = hello_read(bytes, &reading.name);
    return reading;
}

static bool agree(struct reading a, struct reading b)
{
    return a.verdict == b.verdict &&
           (a.verdict != HELLO_NAMED || !strcmp(a.name.text, b.name.text));
}

/* Four bytes or five, of which the last two are the length. */
static void add_with_head(struct buffer *out, struct span head, struct span content)
{
    buffer_add(out, head);
    buffer_add_byte(out, (char)(content.length >> 8));
    buffer_add_byte(out, (char)content.length);
    buffer_add(out, content);
}

static struct reading read_in_records(struct span message, size_t record_bytes)
{
    scoped_buffer records = {0};
    while (message.length)
        add_with_head(&records, span_of("\x16\3\1"), span_take(&message, record_bytes));
    return read_bytes(buffer_span(&records));
}

void fuzz(struct span input)
{
    struct reading whole = read_bytes(input);
    for (size_t length = 0; length < input.length; length += 1 + input.length / 8) {
        struct reading early = read_bytes((struct span){input.data, length});
        require(early.verdict == HELLO_UNFINISHED || agree(early, whole));
    }
    scoped_buffer message = {0};
    add_with_head(&message, (struct span){"\1\0", 2}, input);
    struct reading once = read_in_records(buffer_span(&message), message.length);
    require(once.verdict != HELLO_UNFINISHED);
    require(agree(once, read_in_records(buffer_span(&message), 1 + message.length / RECORDS)));
}
