#include "guest/network/dns.h"

#include <endian.h>
#include <string.h>

#define HEADER_BYTES 12
#define LABEL_MAX 63
#define NAME_ERROR 3
#define LITERAL(bytes) ((struct span){bytes, sizeof(bytes) - 1})
#define TYPE_A_CLASS_IN "\0\1\0\1"

static bool read_name(struct span *rest, struct dns_query *query)
{
    size_t used = 0;
    while (rest->length) {
        size_t length = (unsigned char)span_take(rest, 1).data[0];
        struct span label = span_take(rest, length);
        if (!length)
            return true;
        if (length > LABEL_MAX || label.length < length || used + length + 1 >= sizeof query->name)
            return false;
        if (used)
            query->name[used++] = '.';
        for (size_t i = 0; i < length; i++)
            query->name[used++] = (char)(strchr(".", label.data[i]) ? '?' : label.data[i]);
    }
    return false;
}

bool dns_read_query(struct span message, struct dns_query *query)
{
    *query = (struct dns_query){0};
    struct span rest = message, header = span_take(&rest, HEADER_BYTES);
    /* A plain query, with one question. */
    if (header.length < HEADER_BYTES || header.data[2] & 0xF8 || header.data[4] ||
        header.data[5] != 1 || !read_name(&rest, query))
        return false;
    struct span kind = span_take(&rest, 4);
    query->question = (struct span){message.data, message.length - rest.length};
    query->wants_ipv4 = kind.length == 4 && memcmp(kind.data, TYPE_A_CLASS_IN, 4) == 0;
    return kind.length == 4;
}

/* It is a response, with authority, from a server that recurses if that was wanted. */
static void add_head(struct buffer *out, struct span question, int code, bool has_answer)
{
    const char *asked = span_take(&question, HEADER_BYTES).data;
    const char header[HEADER_BYTES] = {
        asked[0], asked[1],         (char)(0x84 | (asked[2] & 1)), (char)(0x80 | code), 0, 1,
        0,        (char)has_answer,
    };
    buffer_add(out, (struct span){header, sizeof header});
    buffer_add(out, question);
}

void dns_add_answer(struct buffer *out, struct span question, uint32_t address)
{
    add_head(out, question, 0, address != 0);
    if (!address)
        return;
    /* The question's name, not to be cached, and four bytes. */
    buffer_add(out, LITERAL("\xC0\x0C" TYPE_A_CLASS_IN "\0\0\0\0\0\4"));
    address = htobe32(address);
    buffer_add(out, (struct span){(const char *)&address, sizeof address});
}

void dns_add_no_such_name(struct buffer *out, struct span question)
{
    add_head(out, question, NAME_ERROR, false);
}
