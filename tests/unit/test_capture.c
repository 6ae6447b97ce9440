#include "testing.h"

#include "sandbox/run/capture.h"

static void check_kept(const char *text, uint64_t limit, const char *kept, uint64_t dropped)
{
    struct capture capture = {.limit = limit};
    for (struct span rest = span_of(text); rest.length;)
        capture_add(&capture, span_take(&rest, 3));
    assert_int_equal(capture_finish(&capture), dropped);
    assert_string_equal(buffer_data(&capture.kept), kept);
    capture_free(&capture);
}

static void keeps_all_that_fits(void **state)
{
    check_kept("abc\u20acdef", 9, "abc\u20acdef", 0);
}

static void keeps_the_head_and_the_tail(void **state)
{
    check_kept("0123456789", 4, "0189", 6);
    check_kept("0123456789", 0, "", 10);
}

static void cuts_between_characters(void **state)
{
    check_kept("\u20ac\u20ac\u20ac\u20ac", 10, "\u20ac\u20ac", 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keeps_all_that_fits),
        cmocka_unit_test(keeps_the_head_and_the_tail),
        cmocka_unit_test(cuts_between_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
