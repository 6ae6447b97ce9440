/* What a TLS client sends first, and again as the body of a ClientHello and as its extensions. */
#include "harness.h"

#include "egress/tls_sni.h"

#define RECORDS 60

struct sni_result {
    enum tls_sni_result verdict;
    struct host_name name;
};

static struct sni_result read_bytes(struct span bytes)
{
    struct sni_result reading = {0};
    reading.verdict = tls_sni_read(bytes, &reading.name);
    return reading;
}

static bool agree(struct sni_result a, struct sni_result b)
{
    return a.verdict == b.verdict &&
           (a.verdict != TLS_SNI_NAMED || !strcmp(a.name.text, b.name.text));
}

/* Two bytes of length go between them. */
static void add_with_head(struct buffer *out, struct span head, struct span content)
{
    buffer_add(out, head);
    buffer_add_byte(out, (char)(content.length >> 8));
    buffer_add_byte(out, (char)content.length);
    buffer_add(out, content);
}

static struct sni_result read_in_records(struct span message, size_t record_bytes)
{
    scoped_buffer records = {0};
    while (message.length)
        add_with_head(&records, span_of("\x16\3\1"), span_take(&message, record_bytes));
    return read_bytes(buffer_span(&records));
}

static struct sni_result read_extensions(struct span first, struct span others)
{
    static const char random_and_no_lists[38];
    scoped_buffer extensions = {0};
    scoped_buffer body = {0};
    scoped_buffer message = {0};
    buffer_add(&extensions, first);
    buffer_add(&extensions, others);
    add_with_head(&body, (struct span){random_and_no_lists, sizeof random_and_no_lists},
                  buffer_span(&extensions));
    add_with_head(&message, (struct span){"\1\0", 2}, buffer_span(&body));
    return read_in_records(buffer_span(&message), message.length);
}

/* No other extension changes the name, and a second name is refused. */
static void check_behind_a_name(struct span others)
{
    static const char ours[] = "\0\0\0\x09\0\x07\0\0\x04ours";
    struct sni_result alone = read_extensions(span_of(""), others);
    struct sni_result both = read_extensions((struct span){ours, sizeof ours - 1}, others);
    if (alone.verdict == TLS_SNI_NAMELESS)
        require(both.verdict == TLS_SNI_NAMED && strcmp(both.name.text, "ours") == 0);
    else
        require(both.verdict == TLS_SNI_MALFORMED);
}

void fuzz(struct span input)
{
    check_behind_a_name(input);
    struct sni_result whole = read_bytes(input);
    for (size_t length = 0; length < input.length; length += 1 + input.length / 8) {
        struct sni_result early = read_bytes((struct span){input.data, length});
        require(early.verdict == TLS_SNI_UNFINISHED || agree(early, whole));
    }
    scoped_buffer message = {0};
    add_with_head(&message, (struct span){"\1\0", 2}, input);
    struct sni_result once = read_in_records(buffer_span(&message), message.length);
    require(once.verdict != TLS_SNI_UNFINISHED);
    require(agree(once, read_in_records(buffer_span(&message), 1 + message.length / RECORDS)));
}
