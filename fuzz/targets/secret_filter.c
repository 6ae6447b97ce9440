/* Two lines that are secrets, and then a response. */
#include "harness.h"

#include "egress/gateway/secret_filter.h"

static void pass(struct span input, size_t piece, struct buffer *out)
{
    scoped_strings secrets = {0};
    for (int i = 0; i < 2; i++) {
        scoped_string secret = take_text(&input);
        if (secret[0])
            strings_add(&secrets, string_copy(secret));
    }
    struct secret_filter filter = {.secrets = &secrets};
    scoped_string whole = secret_filter_text(&secrets, input);
    struct span expected = {whole, input.length};
    while (input.length)
        secret_filter_pass(&filter, span_take(&input, piece), out);
    secret_filter_pass(&filter, (struct span){0}, out);
    require(same(buffer_span(out), expected));
    for (size_t i = 0; i < secrets.count; i++)
        require(strchr(secrets.items[i], '*') || !holds(expected, secrets.items[i]));
}

void fuzz(struct span input)
{
    require_same_in_pieces(pass, input);
}
