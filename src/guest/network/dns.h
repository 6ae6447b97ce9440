/* The little of DNS that the guest speaks. Nothing here does I/O. */
#pragma once

#include "base/buffer.h"

#define DNS_PORT 53
#define DNS_MESSAGE_MAX 512
#define DNS_NAME_MAX 253 /* as text, which is 255 bytes in a message */

struct dns_query {
    struct span question;        /* the message up to the end of its one question */
    char name[DNS_NAME_MAX + 1]; /* with "?" for a byte that would be ambiguous */
    bool wants_ipv4;
};

/* Returns false for what deserves no answer. */
bool dns_read_query(struct span message, struct dns_query *query);
/* Says that the name exists and has `address`, which is in host order. If that is 0, the answer
 * has no record. */
void dns_add_answer(struct buffer *out, struct span question, uint32_t address);
void dns_add_no_such_name(struct buffer *out, struct span question);
