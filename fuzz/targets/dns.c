/* A datagram to the guest's name server. The C library's resolver must agree on its answers. */
#include "harness.h"

#include "guest/network/dns.h"

#include <arpa/nameser.h>

static void require_name(ns_msg *message, const char *name)
{
    ns_rr question;
    unsigned char labels[NS_MAXCDNAME];
    require(ns_parserr(message, ns_s_qd, 0, &question) == 0);
    require(ns_name_pton(question.name, labels, sizeof labels) >= 0);
    scoped_buffer text = {0};
    for (const unsigned char *label = labels; *label; label += *label + 1) {
        buffer_add_text(&text, text.length ? "." : "");
        for (size_t i = 1; i <= *label; i++)
            buffer_add_byte(&text, (char)(label[i] && label[i] != '.' ? label[i] : '?'));
    }
    require(span_equals(buffer_span(&text), name));
}

static void require_answer(struct buffer *answer, const struct dns_query *query, int records)
{
    ns_msg message;
    require(answer->length <= DNS_MESSAGE_MAX);
    require(memcmp(buffer_data(answer), query->question.data, 2) == 0);
    require(ns_initparse((const unsigned char *)buffer_data(answer), (int)answer->length,
                         &message) == 0);
    require(ns_msg_getflag(message, ns_f_qr) && ns_msg_count(message, ns_s_an) == records);
    require_name(&message, query->name);
    buffer_free(answer);
}

void fuzz(struct span input)
{
    struct dns_query query;
    struct buffer answer = {0};
    if (!dns_read_query(input, &query))
        return;
    require(query.question.data == input.data && query.question.length <= input.length);
    dns_add_answer(&answer, query.question, query.wants_ipv4 ? 0x7F000002 : 0);
    require_answer(&answer, &query, query.wants_ipv4);
    dns_add_no_such_name(&answer, query.question);
    require_answer(&answer, &query, 0);
}
