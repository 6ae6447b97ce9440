#include "testing.h"

#include "guest/network/dns.h"

/* Asks for the address of three labels of 63 bytes and a last one. */
static bool read_long_query(size_t last_bytes, struct dns_query *query)
{
    scoped_buffer message = {0};
    buffer_add(&message, BYTES("\x12\x34\1\0\0\1\0\0\0\0\0\0"));
    for (int i = 0; i < 4; i++) {
        int length = i < 3 ? 63 : (int)last_bytes;
        buffer_add_format(&message, "%c%0*d", length, length, 0);
    }
    buffer_add(&message, BYTES("\0\0\1\0\1"));
    return dns_read_query(buffer_span(&message), query);
}

static void takes_no_name_longer_than_a_resolver_can_read(void **state)
{
    struct dns_query query;
    assert_true(read_long_query(61, &query));
    assert_int_equal(strlen(query.name), 253);
    assert_false(read_long_query(62, &query));
    assert_false(read_long_query(63, &query));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(takes_no_name_longer_than_a_resolver_can_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
