/* An error message. */
#include "harness.h"

#include "base/scrub.h"

#define SECRET "planted7secret"

static bool is_subsequence(struct span part, struct span whole)
{
    while (part.length && whole.length) {
        if (span_take(&whole, 1).data[0] == part.data[0])
            span_take(&part, 1);
    }
    return !part.length;
}

static void require_only_removal(struct span input)
{
    scoped_buffer scrubbed = {0};
    scoped_buffer kept = {0};
    scrub_secrets(input, &scrubbed);
    for (struct span rest = buffer_span(&scrubbed); rest.length;) {
        struct span after = rest;
        if (span_equals(span_take(&after, strlen("[redacted]")), "[redacted]"))
            rest = after;
        else
            buffer_add(&kept, span_take(&rest, 1));
    }
    require(is_subsequence(buffer_span(&kept), input));
    require(holds(buffer_span(&scrubbed), "[redacted]") || same(buffer_span(&scrubbed), input));
}

static void require_hidden_after(struct span input, const char *line)
{
    scoped_buffer text = {0};
    scoped_buffer scrubbed = {0};
    buffer_add(&text, input);
    buffer_add_format(&text, "\n%s\n", line);
    buffer_add(&text, input);
    scrub_secrets(buffer_span(&text), &scrubbed);
    require(!holds(buffer_span(&scrubbed), SECRET) || holds(input, SECRET));
}

void fuzz(struct span input)
{
    require_only_removal(input);
    require_hidden_after(input, "db://app:" SECRET "@host");
    require_hidden_after(input, "{'password': '" SECRET "'}");
    require_hidden_after(input, "Authorization: Bearer " SECRET);
}
