#include "testing.h"

#include "json/lossless.h"
#include "json/value.h"

#include <stdlib.h>

static json_t *parse(const char *text)
{
    struct error err;
    json_t *value = value_parse(span_of(text), &err);
    if (!value)
        fail_test("%.100s: %s", text, err.message);
    return value;
}

static void check_dump(const json_t *value, const char *expected)
{
    scoped_buffer text = {0};
    value_dump(value, &text);
    assert_string_equal(buffer_data(&text), expected);
}

static void check_respelled(const char *text, const char *expected)
{
    scoped_json value = parse(text);
    check_dump(value, expected);
}

static void check_unchanged(const char *text)
{
    check_respelled(text, text);
}

static void check_refused(struct span text, const char *cause)
{
    struct error err;
    assert_null(value_parse(text, &err));
    assert_contains(err.message, cause);
}

static void numbers_keep_every_digit(void **state)
{
    check_unchanged("[9223372036854775807,9223372036854775808,-99999999999999999999999999]");
    check_unchanged("{\"a\":0.30000000000000004,\"b\":-0.0,\"c\":1E+400,\"d\":1.10}");
    check_respelled(" 1.5 ", "1.5");
}

static void strings_keep_nul_and_lone_surrogates(void **state)
{
    check_unchanged("{\"a\\u0000b\":\"\\udc00\\ud800\",\"a\\u0000c\":\"\\\\u0000\"}");
    check_respelled("\"\\uD800\\ud83d\\ude00\\u0041\"", "\"\\ud800\U0001F600A\"");
}

static void the_escape_mark_cannot_pass_a_string_off_as_a_number(void **state)
{
    check_respelled("[\"" LOSSLESS_NUMBER "1\"]", "[\"\\ufdd0#1\"]");
    check_respelled("[\"\\uFDD0\\u00231\"]", "[\"\\ufdd0#1\"]");
    check_respelled("\"" LOSSLESS_MARK "0022\"", "\"\\ufdd00022\"");
}

static void an_escaped_value_still_has_its_type(void **state)
{
    scoped_json list = parse("[100000000000000000000,2.5,\"2.5\",\"a\\u0000\\ud800\\ufdd0\"]");
    assert_int_equal(value_type(json_array_get(list, 0)), VALUE_INTEGER);
    assert_int_equal(value_type(json_array_get(list, 1)), VALUE_NUMBER);
    assert_int_equal(value_type(json_array_get(list, 2)), VALUE_STRING);
    assert_true(value_number(json_array_get(list, 0)) == 1e20);
    assert_int_equal(value_length(json_array_get(list, 3)), 4);
}

static void escaping_makes_no_malformed_text_valid(void **state)
{
    static const char *const texts[] = {
        "",
        "{1.5:1}",
        "{1.5 :1}",
        "01.5",
        "1.",
        "-",
        "1e+",
        ".5",
        "1.5.5",
        "--1.5",
        "[1.5 2.5]",
        "NaN",
        "\"\\u00\"",
        "\"\\",
        "\"abc",
        "\"\xFF\"",
        "\"\xEF\xB7",
        "\"\xED\xA0\x80\"",
        ("\"\\" LOSSLESS_MARK "\""),
    };
    for (size_t i = 0; i < COUNT(texts); i++)
        check_refused(span_of(texts[i]), "malformed JSON");
    check_refused(BYTES("1\0 2"), "NUL");
}

static void a_key_cannot_come_twice_however_it_is_spelled(void **state)
{
    check_refused(BYTES("{\"a\":1,\"\\u0061\":2}"), "duplicate");
    check_refused(BYTES("{\"\\ud800\":1,\"\\uD800\":2}"), "duplicate");
    check_refused(BYTES("{\"\\ufdd0\":1,\"" LOSSLESS_MARK "\":2}"), "duplicate");
}

/* Returns `middle` between `count` each of `before` and `after`, for free(). */
static char *repeat(const char *before, const char *middle, const char *after, size_t count)
{
    scoped_buffer text = {0};
    for (size_t i = 0; i <= 2 * count; i++)
        buffer_add_text(&text, i < count ? before : i == count ? middle : after);
    return span_copy(buffer_span(&text));
}

static void each_limit_is_exact(void **state)
{
    scoped_string deepest = repeat("[", "", "]", JSON_DEPTH_MAX);
    scoped_string too_deep = repeat("[", "[]", "]", JSON_DEPTH_MAX);
    scoped_string longest = repeat("9", "", "", JSON_DIGITS_MAX);
    scoped_string too_long = repeat("9", "9", "", JSON_DIGITS_MAX);
    scoped_string too_many = repeat("", "[0", ",0", JSON_VALUES_MAX);
    check_unchanged(deepest);
    check_unchanged(longest);
    check_refused(span_of(too_deep), "nested more than 200 deep");
    check_refused(span_of(too_long), "more than 4300 digits");
    check_refused(span_of(too_many), "more than 2000000 values");
}

static void an_empty_list_counts_as_one_value(void **state)
{
    scoped_string most = repeat("", "[[]", ",[]", JSON_VALUES_MAX - 1);
    scoped_buffer escaped = {0};
    struct error err;
    assert_int_equal(lossless_escape(span_of(most), &escaped, &err), 0);
}

static void what_is_within_a_string_counts_towards_no_limit(void **state)
{
    scoped_string text = repeat("", "\"", "[9999999999", JSON_DIGITS_MAX);
    scoped_string closed = string_format("%s\"", text);
    check_unchanged(closed);
}

static void a_name_keeps_bytes_that_text_replaces(void **state)
{
    const char *bytes = "a\xFF\xE2\x82" LOSSLESS_NUMBER;
    scoped_json name = value_from_name(span_of(bytes));
    scoped_json text = value_from_text(span_of(bytes));
    scoped_string back = value_to_name(name);
    assert_string_equal(back, bytes);
    check_dump(name, "\"a\\udcff\\udce2\\udc82\\ufdd0#\"");
    check_dump(text, "\"a\uFFFD\uFFFD\\ufdd0#\"");
}

static void nul_and_numbers_are_not_names(void **state)
{
    scoped_json list = parse("[\"a\\u0000\",\"\\ud800\",1.5]");
    for (size_t i = 0; i < json_array_size(list); i++)
        assert_null(value_to_name(json_array_get(list, i)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_keep_every_digit),
        cmocka_unit_test(strings_keep_nul_and_lone_surrogates),
        cmocka_unit_test(the_escape_mark_cannot_pass_a_string_off_as_a_number),
        cmocka_unit_test(an_escaped_value_still_has_its_type),
        cmocka_unit_test(escaping_makes_no_malformed_text_valid),
        cmocka_unit_test(a_key_cannot_come_twice_however_it_is_spelled),
        cmocka_unit_test(each_limit_is_exact),
        cmocka_unit_test(an_empty_list_counts_as_one_value),
        cmocka_unit_test(what_is_within_a_string_counts_towards_no_limit),
        cmocka_unit_test(a_name_keeps_bytes_that_text_replaces),
        cmocka_unit_test(nul_and_numbers_are_not_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
