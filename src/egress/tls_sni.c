#include "egress/tls_sni.h"

#define RECORD_HANDSHAKE 22
#define RECORD_MAX (16 * KIB)
#define RECORDS_MAX 64
#define MESSAGE_HELLO 1
#define MESSAGE_MAX (32 * KIB)
#define RANDOM_BYTES 32
#define EXTENSION_SERVER_NAME 0

static bool take_number(struct span *bytes, size_t width, size_t *number)
{
    struct span digits = span_take(bytes, width);
    *number = 0;
    for (size_t i = 0; i < digits.length; i++)
        *number = *number << 8 | (unsigned char)digits.data[i];
    return digits.length == width;
}

/* A length of `width` bytes, and then that many. */
static bool take_vector(struct span *bytes, size_t width, struct span *content)
{
    size_t length;
    if (!take_number(bytes, width, &length))
        return false;
    *content = span_take(bytes, length);
    return content->length == length;
}

static bool read_only_name(struct span extension, struct host_name *name)
{
    struct span list, text;
    size_t type;
    return take_vector(&extension, 2, &list) && !extension.length && take_number(&list, 1, &type) &&
           type == 0 && take_vector(&list, 2, &text) && !list.length && host_name_parse(text, name);
}

static enum tls_sni_result read_message(struct span hello, struct host_name *name)
{
    struct span session, ciphers, compressions, extensions = {0};
    span_take(&hello, 2 + RANDOM_BYTES);
    if (!take_vector(&hello, 1, &session) || !take_vector(&hello, 2, &ciphers) ||
        !take_vector(&hello, 1, &compressions) ||
        (hello.length && !take_vector(&hello, 2, &extensions)) || hello.length)
        return TLS_SNI_MALFORMED;
    enum tls_sni_result verdict = TLS_SNI_NAMELESS;
    while (extensions.length) {
        size_t type;
        struct span extension;
        if (!take_number(&extensions, 2, &type) || !take_vector(&extensions, 2, &extension))
            return TLS_SNI_MALFORMED;
        if (type != EXTENSION_SERVER_NAME)
            continue;
        if (verdict == TLS_SNI_NAMED || !read_only_name(extension, name))
            return TLS_SNI_MALFORMED;
        verdict = TLS_SNI_NAMED;
    }
    return verdict;
}

/* A message may be split between records at any byte. */
enum tls_sni_result tls_sni_read(struct span bytes, struct host_name *name)
{
    scoped_buffer joined = {0};
    for (int records = 0; records < RECORDS_MAX; records++) {
        size_t type, version, length;
        if (take_number(&bytes, 1, &type) && type != RECORD_HANDSHAKE)
            return TLS_SNI_MALFORMED;
        if (!take_number(&bytes, 2, &version) || !take_number(&bytes, 2, &length))
            return TLS_SNI_UNFINISHED;
        if (!length || length > RECORD_MAX)
            return TLS_SNI_MALFORMED;
        if (bytes.length < length)
            return TLS_SNI_UNFINISHED;
        buffer_add(&joined, span_take(&bytes, length));

        struct span message = buffer_span(&joined);
        if (!take_number(&message, 1, &type) || !take_number(&message, 3, &length))
            continue;
        if (type != MESSAGE_HELLO || length > MESSAGE_MAX || message.length > length)
            return TLS_SNI_MALFORMED;
        if (message.length == length)
            return read_message(message, name);
    }
    return TLS_SNI_MALFORMED;
}
