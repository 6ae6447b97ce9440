#include "audit/chain.h"

#include <ctype.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define MAC_DIGITS 64
#define BEFORE_SEQ ",\"seq\":"
#define BEFORE_MAC ",\"mac\":\""
#define AFTER_MAC "\"}"
#define SEAL_LENGTH (strlen(BEFORE_MAC) + MAC_DIGITS + strlen(AFTER_MAC))
#define LOG_ID_LENGTH 20

static void compute_mac(struct span key, const char *previous, struct span sealed, char *hex)
{
    crypto_auth_hmacsha256_state state;
    unsigned char mac[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256_init(&state, (const unsigned char *)key.data, key.length);
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)previous, strlen(previous));
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)sealed.data, sealed.length);
    crypto_auth_hmacsha256_final(&state, mac);
    sodium_bin2hex(hex, MAC_DIGITS + 1, mac, sizeof mac);
}

void chain_seal(struct span key, struct chain_position *position, struct span members,
                struct buffer *out)
{
    size_t start = out->length;
    buffer_add(out, members);
    buffer_add_format(out, BEFORE_SEQ "%" PRIu64, ++position->seq);
    struct span sealed = buffer_span(out);
    span_take(&sealed, start);
    compute_mac(key, position->mac, sealed, position->mac);
    buffer_add_format(out, BEFORE_MAC "%s" AFTER_MAC "\n", position->mac);
}

static struct span take_last(struct span *span, size_t length)
{
    struct span last = *span;
    *span = span_take(&last, span->length > length ? span->length - length : 0);
    return last;
}

static bool drop_ending(struct span *span, const char *ending)
{
    return span_equals(take_last(span, strlen(ending)), ending);
}

static bool is_hex(struct span text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (!isxdigit((unsigned char)text.data[i]))
            return false;
    }
    return true;
}

bool chain_read_position(struct span line, struct chain_position *position)
{
    if (!drop_ending(&line, AFTER_MAC))
        return false;
    struct span mac = take_last(&line, MAC_DIGITS);
    if (!drop_ending(&line, BEFORE_MAC) || !is_hex(mac))
        return false;
    size_t digits = 0;
    while (digits < line.length && isdigit((unsigned char)line.data[line.length - 1 - digits]))
        digits++;
    *position = (struct chain_position){.seq = strtoull(take_last(&line, digits).data, NULL, 10)};
    memcpy(position->mac, mac.data, MAC_DIGITS);
    return digits && drop_ending(&line, BEFORE_SEQ);
}

bool chain_follows(struct span key, const struct chain_position *previous, struct span line)
{
    struct chain_position claimed;
    char expected[MAC_DIGITS + 1];
    if (!chain_read_position(line, &claimed))
        return false;
    take_last(&line, SEAL_LENGTH);
    compute_mac(key, previous->mac, line, expected);
    return sodium_memcmp(expected, claimed.mac, MAC_DIGITS) == 0;
}

bool chain_read_log_id(struct span first_line, struct id *log_id)
{
    if (!span_equals(span_take(&first_line, strlen(CHAIN_OPENING)), CHAIN_OPENING) ||
        first_line.length < LOG_ID_LENGTH)
        return false;
    *log_id = (struct id){0};
    memcpy(log_id->text, first_line.data, LOG_ID_LENGTH);
    /* It becomes a file's name. */
    return span_equals(span_take(&first_line, 4), "log-") &&
           is_hex(span_take(&first_line, LOG_ID_LENGTH - 4));
}
