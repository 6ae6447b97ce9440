#include "testing.h"

#include "base/scrub.h"

#include <time.h>

/* Each secret is between "<<" and ">>", which are no part of the message. */
static void check(const char *marked)
{
    scoped_buffer message = {0};
    scoped_buffer expected = {0};
    scoped_buffer scrubbed = {0};
    for (bool is_secret = false; *marked; marked++) {
        if (strncmp(marked, is_secret ? ">>" : "<<", 2) == 0) {
            buffer_add_text(&expected, is_secret ? "[redacted]" : "");
            is_secret = !is_secret;
            marked++;
            continue;
        }
        buffer_add_byte(&message, *marked);
        if (!is_secret)
            buffer_add_byte(&expected, *marked);
    }
    scrub_secrets(buffer_span(&message), &scrubbed);
    assert_string_equal(buffer_data(&scrubbed), buffer_data(&expected));
}

static void hides_the_credentials_of_a_url(void **state)
{
    check("OperationalError: cannot reach postgresql+psycopg://app:<<hunter2>>@db:5432/shop");
    check("redis://:<<hunter>>@cache:6379/0 refused");
    check("'amqp://app:<<p@ss/w#r?d:x>>@mq/vhost' is down; write to ops@example.com");
    check("mysql://app:<<12/34>>@db/shop and mysql://app:<<1234>>@db");
    check("postgres://me@server:<<two words>>@db/shop?application_name=a@b");
    check("postgres://app:<<it's>>@db");
    check("a://u:<<one>>@h,b://u:<<two>>@h");
    check("{\"url\":\"redis://:<<pw>>@h\",\"owner\":\"a@example.com\"}");
    check("fatal: https://<<0123abcd4567>>@git.example.com:8443/a.git not found");
    check("https://<<0123456789abcdef0123:x-oauth-basic>>@git.example.com");
    check("https://<<key>>:@api.example.com");
    check("dial app:<<p@ss>>@tcp(db:3306)/shop");
    check("404 for url: https://hooks.slack.com/services/<<T0/B0/abc>>");
}

static void hides_values_whose_name_is_a_secrets(void **state)
{
    check("host=db user=app password=<<a&b;c>> dbname=shop");
    check("host=db password = '<<two \\' words>>' dbname=shop");
    check("Driver={SQL};Uid=app;Pwd={<<a;b}}c>>};Database=shop");
    check("Server=db;Password=<<two words>>;Database=shop");
    check("jdbc:sqlserver://db;user=app;password=<<x>>;encrypt=true");
    check("AccountName=a;AccountKey=<<YWJj+/==>>;EndpointSuffix=example.com");
    check("403 for url: https://h/p?q=1&api_key=<<abc>>&sig=<<a%2B>>&page=2");
    check("'https://h/p?key=<<abc>>' and (url: /p?access_token=<<abc>>)");
    check("Config(user='app', password='<<x>>', dbPass=<<y>>, auth=(<<'a', 'b'>>))");
    check("PGPASSWORD=<<x>> STRIPE_KEY=<<y>> psql");
    check("{'user': 'app', 'password': \"<<it's>>\", 'X-Api-Key': b'<<k>>', 'port': 1}");
    check("{\"passcode\":<<1234>>,\"credentials\":{\"client_secret\":\"<<a\\\"b>>\"}}");
    check("body: \"{\\\"token\\\": \\\"<<abc>>\\\", \\\"n\\\": 1}\"");
    check("{'token': [<<'abc'>>]} {\"secret\" => \"<<x>>\"}");
    check("[(b'host', b'h'), (b'x-api-key', b'<<abc>>')]");
    check("user: app\npassword: <<hunter>>\ntoken: <<abc>>\nport: 1");
    check("{ user: 'app', password: '<<two words>>' }");
    check("invalid token: <<a1b2c3d4>> has expired");
    check("password='<<never closed>>\nnext line");
}

static void hides_the_credentials_of_a_header(void **state)
{
    check("Authorization: Bearer <<abc>>\r\nAccept: */*");
    check("Proxy-Authorization: Basic <<YTpi>> was refused");
    check("Authorization: Digest <<username=\"a\", response=\"b\">>\nHost: h");
    check("{'Authorization': '<<Bearer abc>>'}");
    check("Invalid header value b'Bearer <<abc123def>>'");
    check("Cookie: <<a=b; c=d>>\nHost: h");
}

static void hides_the_passwords_of_a_command_line(void **state)
{
    check(
        "Command '['tool', '--password', '<<two words>>', '-v']' returned non-zero exit status 1.");
    check("Command 'tool --api-key <<abc>> --token=<<def>> -v' died");
    check("Command 'curl -u app:<<hunter>> -H \"X-Api-Key: <<abc123>>\" h' died");
    check("['mysql', '-uapp', '-p<<hun!ter>>', 'shop']");
    check("sshpass -p <<hunter>> ssh h; redis-cli -a <<hunter>> ping");
}

static void hides_keys_by_their_form(void **state)
{
    check("Incorrect API key provided: <<sk-proj-0000aaaa0000aaaa0000>>.");
    check("'a\\n<<ghp_0000aaaa0000aaaa0000>>' and <<AKIAAAAAAAAAAAAAAAAA>>");
    check("bad <<eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln>> here");
    check("-----BEGIN RSA PRIVATE KEY-----<<\nAAAA\nBBBB\n>>-----END RSA PRIVATE KEY----- is bad");
    check("cut short: -----BEGIN PRIVATE KEY-----<<\\nAAAA>>");
}

static void leaves_ordinary_messages_alone(void **state)
{
    check("");
    check("invalid token: unexpected ')'");
    check("Unexpected token: 'else'");
    check("KeyError: 'password'");
    check("no such field 'token': try another");
    check("Invalid password: too short");
    check("password: required");
    check("{'password': ['This field is required.'], 'token': None}");
    check("missing fields ('password', 'email') and ['token', 'user']");
    check("max_tokens=4096, bypass=yes, primary_key=7, key=name, password=None, token == 5");
    check("password= dbname=shop, ?token=&page=2");
    check("argument --password: expected one argument; --token is required");
    check("tool --no-password --verbose; mkdir -p a/b; sort -u names");
    check("Bearer token is missing; authorization: denied for this user");
    check("https://example.com:8443/users/a@example.com https://example.com/@scope/a:b@1");
    check("ssh://git@example.com:22/a.git postgres://app@db:5432/shop?user=a@b");
    check("http://[::1]:80/a@b http://localhost: refused, write to a@example.com");
    check("sk-learn npm_config_registry_of_packages -----BEGIN CERTIFICATE-----\nAAAA");
    check("std::token::parse failed at 12:30 \xff\xfe \u20ac");
}

static double seconds_for(const char *piece, size_t bytes)
{
    scoped_buffer text = {0};
    scoped_buffer scrubbed = {0};
    while (text.length < bytes)
        buffer_add_text(&text, piece);
    clock_t start = clock();
    scrub_secrets(buffer_span(&text), &scrubbed);
    return (double)(clock() - start) / CLOCKS_PER_SEC;
}

/* Sixteen times the text would take 256 times as long in quadratic time. */
static void takes_linear_time(void **state)
{
    static const char *const pieces[] = {
        "a",       "a:",    "a://",     "a://b:c ",    "a://b",      "pw=",    "pw:",
        "pw=)",    "pw:\"", "'pw':[",   "-u a",        "-u'",        "--pw ",  "\\",
        "Bearer ", "sk-",   "a://b:1/", "-----BEGIN ", "Cookie: a ", ";pw=a ", "login -p'",
    };
    for (size_t i = 0; i < COUNT(pieces); i++) {
        if (seconds_for(pieces[i], 64 * KIB) > 64 * seconds_for(pieces[i], 4 * KIB) + 0.05)
            fail_test("'%s' takes more than linear time\n", pieces[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hides_the_credentials_of_a_url),
        cmocka_unit_test(hides_values_whose_name_is_a_secrets),
        cmocka_unit_test(hides_the_credentials_of_a_header),
        cmocka_unit_test(hides_the_passwords_of_a_command_line),
        cmocka_unit_test(hides_keys_by_their_form),
        cmocka_unit_test(leaves_ordinary_messages_alone),
        cmocka_unit_test(takes_linear_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
