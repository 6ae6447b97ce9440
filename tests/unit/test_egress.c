#include "testing.h"

#include "egress/egress.h"
#include "egress/gateway/secret_filter.h"
#include "egress/proxy.h"
#include "egress/tls_sni.h"

#include <errno.h>
#include <sys/param.h>

static const char *kind_of(const char *text)
{
    struct address address;
    assert_true(address_parse(text, &address));
    const char *kind = address_special_kind(&address);
    return kind ? kind : "public";
}

static void knows_special_addresses_in_every_spelling(void **state)
{
    // clang-format off
    static const char *const cases[][2] = {
        {"0.0.0.0", "unspecified"}, {"0.255.255.255", "unspecified"}, {"1.0.0.0", "public"},
        {"9.255.255.255", "public"}, {"10.0.0.0", "private"}, {"10.255.255.255", "private"},
        {"100.63.255.255", "public"}, {"100.100.100.200", "private"}, {"100.128.0.0", "public"},
        {"127.0.0.1", "loopback"}, {"127.255.255.255", "loopback"}, {"128.0.0.0", "public"},
        {"168.63.129.16", "cloud-internal"}, {"169.254.169.254", "link-local"},
        {"172.15.255.255", "public"}, {"172.16.0.0", "private"}, {"172.31.255.255", "private"},
        {"172.32.0.0", "public"}, {"192.0.0.192", "reserved"}, {"192.0.2.1", "reserved"},
        {"192.168.255.255", "private"}, {"192.169.0.0", "public"}, {"198.19.0.1", "reserved"},
        {"203.0.113.1", "reserved"}, {"223.255.255.255", "public"}, {"224.0.0.1", "multicast"},
        {"255.255.255.255", "reserved"},
    };
    // clang-format on
    static const char *const spellings[] = {"", "::ffff:", "64:ff9b::"};
    for (size_t i = 0; i < COUNT(cases) * COUNT(spellings); i++) {
        const char *const *each = cases[i / COUNT(spellings)];
        scoped_string text = string_format("%s%s", spellings[i % COUNT(spellings)], each[0]);
        assert_string_equal(kind_of(text), each[1]);
    }
}

static void knows_special_ipv6_addresses(void **state)
{
    // clang-format off
    static const char *const cases[][2] = {
        {"::", "unspecified"}, {"[::1]", "loopback"}, {"::ffff:7f00:1", "loopback"},
        {"::127.0.0.1", "reserved"}, {"::ffff:0:10.0.0.1", "reserved"}, {"100::1", "reserved"},
        {"64:ff9b:1::1", "reserved"}, {"2001::1", "reserved"}, {"2001:db8::1", "reserved"},
        {"2002:7f00:1::", "reserved"}, {"2001:200::1", "public"}, {"2a00::1", "public"},
        {"4000::", "reserved"}, {"fd00:ec2::254", "private"}, {"fe80::1", "link-local"},
        {"fec0::1", "reserved"}, {"ff02::1", "multicast"},
    };
    // clang-format on
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(kind_of(cases[i][0]), cases[i][1]);
}

static void takes_nothing_for_a_name_that_could_be_an_address(void **state)
{
    static const char *const bad[] = {"",         ".",    "a..b",   "127.1", "2130706433",
                                      "0x7f.0X1", "a.0x", "017.",   "::1",   "a b",
                                      "a/b",      "a@b",  "a%2e.b", "a:80",  "a.b.."};
    struct host_name name;
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_false(host_name_parse(span_of(bad[i]), &name));
    assert_false(host_name_parse(BYTES("yes.test\0.no.test"), &name));
    assert_true(host_name_parse(span_of("1.A_b-C.0xample."), &name));
    assert_string_equal(name.text, "1.a_b-c.0xample");
}

static bool is_exempt(const char *list, const char *known)
{
    struct proxies proxies = {"plain", "other", list};
    struct host_port server = {{"api.yes.test"}, 443};
    struct address address;
    return !proxies_choose(&proxies, &server, address_parse(known, &address) ? &address : NULL,
                           false);
}

static void reads_no_proxy(void **state)
{
    assert_true(is_exempt("a, yes.test", ""));
    assert_true(is_exempt("*.YES.test:443", ""));
    assert_true(is_exempt("::1,10.0.0.0/8", "10.1.2.3"));
    assert_false(is_exempt("es.test,yes.test:80,,:,.,10.0.0.0/8", ""));
    assert_false(is_exempt("10.0.0.0/8", "11.0.0.1"));
}

#define SERVER_NAME "\0\0\0\x0d\0\x0b\0\0\x08Yes.test"
#define OTHER_EXTENSION "\0\x2b\0\3\2\3\4"

/* In records of `record_size` bytes. */
static struct buffer hello_with(struct span extensions, size_t record_size)
{
    scoped_buffer message = {0};
    struct buffer records = {0};
    buffer_add(&message, BYTES("\1\0\0"));
    buffer_add_byte(&message, (char)(43 + extensions.length));
    buffer_add(&message, BYTES("\3\3random-random-random-random-rand\0\0\2\x13\1\1\0\0"));
    buffer_add_byte(&message, (char)extensions.length);
    buffer_add(&message, extensions);
    for (struct span rest = buffer_span(&message); rest.length;) {
        buffer_add(&records, BYTES("\x16\3\1\0"));
        buffer_add_byte(&records, (char)MIN(record_size, rest.length));
        buffer_add(&records, span_take(&rest, record_size));
    }
    return records;
}

static void finds_the_server_name_however_the_hello_is_split(void **state)
{
    for (size_t record_size = 2; record_size < 80; record_size++) {
        scoped_buffer hello = hello_with(BYTES(OTHER_EXTENSION SERVER_NAME), record_size);
        struct host_name name;
        for (size_t length = 0; length < hello.length; length++)
            assert_int_equal(tls_sni_read((struct span){buffer_data(&hello), length}, &name),
                             TLS_SNI_UNFINISHED);
        assert_int_equal(tls_sni_read(buffer_span(&hello), &name), TLS_SNI_NAMED);
        assert_string_equal(name.text, "yes.test");
    }
}

static enum tls_sni_result verdict_on(struct span extensions)
{
    scoped_buffer hello = hello_with(extensions, 127);
    return tls_sni_read(buffer_span(&hello), &(struct host_name){0});
}

static void refuses_a_hello_with_no_name_or_two(void **state)
{
    assert_int_equal(verdict_on(BYTES(OTHER_EXTENSION)), TLS_SNI_NAMELESS);
    assert_int_equal(verdict_on(BYTES(SERVER_NAME SERVER_NAME)), TLS_SNI_MALFORMED);
    assert_int_equal(verdict_on(BYTES("\0\0\0\x0a\0\x08\0\0\1x\0\0\1y")), TLS_SNI_MALFORMED);
    assert_int_equal(verdict_on(BYTES(SERVER_NAME "\0")), TLS_SNI_MALFORMED);
}

static void finds_no_other_name_in_a_damaged_hello(void **state)
{
    scoped_buffer hello = hello_with(BYTES(SERVER_NAME OTHER_EXTENSION), 127);
    size_t name_at = hello.length - sizeof "Yes.test" OTHER_EXTENSION + 1;
    for (size_t i = 0; i < name_at * 256; i++) {
        scoped_string damaged = span_copy(buffer_span(&hello));
        struct host_name name;
        damaged[i / 256] = (char)i;
        if (tls_sni_read((struct span){damaged, hello.length}, &name) == TLS_SNI_NAMED)
            assert_string_equal(name.text, "yes.test");
    }
}

static void masks_secrets_wherever_the_stream_is_cut(void **state)
{
    scoped_strings secrets = {0};
    strings_add(&secrets, string_copy("sesame"));
    strings_add(&secrets, string_copy("aab"));
    for (size_t step = 1; step < 30; step++) {
        struct secret_filter filter = {.secrets = &secrets};
        scoped_buffer out = {0};
        for (struct span rest = span_of("sesesame, aaab, sesam"); rest.length;)
            secret_filter_pass(&filter, span_take(&rest, step), &out);
        assert_string_equal(buffer_data(&out), "se******, a***, ");
        secret_filter_pass(&filter, (struct span){0}, &out);
        assert_string_equal(buffer_data(&out), "se******, a***, sesam");
    }
}

static int on_opened(struct mux *mux, struct channel *channel, uint32_t kind, struct span detail,
                     struct error *err)
{
    return egress_accept(mux->owner, channel, kind, detail, err);
}

static void on_closed(struct channel *channel, int errnum)
{
    *(int *)channel->owner = errnum;
}

static void on_freed(void *owner)
{
}

/* Plays a guest that asks for a connection without a lookup. Returns the errno that it is closed
 * with, 0 if it stays open, or -1 if the stream is lost. */
static int ask_for(struct span detail)
{
    static const struct mux_ops mux_ops = {.opened = on_opened};
    static const struct channel_ops ops = {.closed = on_closed};
    scoped(network_settings_free) struct network_settings settings = {.connection_limit = 1,
                                                                      .has_host_env = true};
    strings_add(&settings.allow_hosts, string_copy("yes.test:443"));
    struct error err;
    uv_loop_t loop = {0};
    uv_loop_init(&loop);
    struct egress *egress = egress_new(&loop, &settings, &err);
    scoped_buffer up = {0};
    scoped_buffer down = {0};
    struct mux guest, engine;
    mux_init(&guest, MUX_GUEST, &up, &mux_ops, NULL);
    mux_init(&engine, MUX_ENGINE, &down, &mux_ops, egress);
    int errnum = 0;
    channel_open(&guest, CHANNEL_CONNECTION, detail, &ops, &errnum);
    bool is_lost = mux_receive(&engine, &up, &err) < 0 || mux_receive(&guest, &down, &err) < 0;
    int outcome = is_lost ? -1 : errnum;
    egress_stop(egress);
    egress_free(egress, on_freed, NULL);
    mux_finish(&engine);
    mux_finish(&guest);
    uv_loop_close(&loop);
    return outcome;
}

static void the_host_decides_whatever_the_guest_asks(void **state)
{
    assert_int_equal(ask_for(BYTES("\xbb\1\0\0yes.test")), 0);
    assert_int_equal(ask_for(BYTES("\xbb\1\0\0no.test")), ECONNRESET);
    assert_int_equal(ask_for(BYTES("\xbc\1\0\0yes.test")), ECONNRESET);
    assert_int_equal(ask_for(BYTES("\xbb\1\1\0yes.test")), -1);
    assert_int_equal(ask_for(BYTES("\xbb\1\0\0yes.test\0")), -1);
    assert_int_equal(ask_for(BYTES("\xbb\1")), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(knows_special_addresses_in_every_spelling),
        cmocka_unit_test(knows_special_ipv6_addresses),
        cmocka_unit_test(takes_nothing_for_a_name_that_could_be_an_address),
        cmocka_unit_test(reads_no_proxy),
        cmocka_unit_test(finds_the_server_name_however_the_hello_is_split),
        cmocka_unit_test(refuses_a_hello_with_no_name_or_two),
        cmocka_unit_test(finds_no_other_name_in_a_damaged_hello),
        cmocka_unit_test(masks_secrets_wherever_the_stream_is_cut),
        cmocka_unit_test(the_host_decides_whatever_the_guest_asks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
