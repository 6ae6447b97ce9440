#include "testing.h"

#include "base/memory.h"
#include "base/units.h"

static void check_read(bool (*parse)(const char *, double *), const char *text, double expected)
{
    double number;
    if (!parse(text, &number) || number != expected)
        fail_test("'%s' was not read as %g", text, expected);
}

static void reads_sizes_as_people_write_them(void **state)
{
    check_read(units_parse_bytes, "4096", 4096);
    check_read(units_parse_bytes, "512m", 0x1p29);
    check_read(units_parse_bytes, "256MB", 0x1p28);
    check_read(units_parse_bytes, "1.5 GiB", 0x1.8p30);
    check_read(units_parse_bytes, ".5Ki", 512);
    check_read(units_parse_bytes, "1e3 bytes", 1000);
}

static void reads_times_as_people_write_them(void **state)
{
    check_read(units_parse_seconds, "30", 30);
    check_read(units_parse_seconds, "250ms", 0.25);
    check_read(units_parse_seconds, "2m", 120);
    check_read(units_parse_seconds, "1.5 hours", 5400);
}

static void passes_over_white_space_around_the_parts(void **state)
{
    check_read(units_parse_bytes, " 2 k ", 2048);
    check_read(units_parse_bytes, "2\u00a0k\r\n", 2048);
    check_read(units_parse_number, "\t2\n", 2);
}

static void refuses_what_it_would_have_to_guess(void **state)
{
    static const char *const texts[] = {"",    "m",    "1,5",   "1 000", "1.2.3", "0x10",  "inf",
                                        "nan", "1m30", "1 m s", "1e",    "--1",   "1 ton", "1%"};
    for (size_t i = 0; i < COUNT(texts); i++) {
        double number;
        if (units_parse_bytes(texts[i], &number) || units_parse_seconds(texts[i], &number))
            fail_test("'%s' was read as %g", texts[i], number);
    }
    assert_false(units_parse_number("1k", &(double){0}));
}

static void writes_sizes_in_the_largest_unit(void **state)
{
    assert_string_equal(units_format_bytes(0).text, "0 bytes");
    assert_string_equal(units_format_bytes(1023).text, "1023 bytes");
    assert_string_equal(units_format_bytes(128 * MIB).text, "128 MiB");
    assert_string_equal(units_format_bytes(3 * GIB / 2).text, "1.5 GiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_sizes_as_people_write_them),
        cmocka_unit_test(reads_times_as_people_write_them),
        cmocka_unit_test(passes_over_white_space_around_the_parts),
        cmocka_unit_test(refuses_what_it_would_have_to_guess),
        cmocka_unit_test(writes_sizes_in_the_largest_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
