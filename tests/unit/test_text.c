#include "testing.h"

#include "base/path.h"
#include "base/text.h"

static void every_character_makes_the_round_trip(void **state)
{
    scoped_buffer text = {0};
    for (uint32_t character = 0; character <= 0x10FFFF; character++) {
        text_add_character(&text, character);
        struct span rest = buffer_span(&text);
        bool is_surrogate = character >= 0xD800 && character <= 0xDFFF;
        assert_int_equal(text_next(&rest), is_surrogate ? -1 : (int32_t)character);
        assert_true(is_surrogate || !rest.length);
        buffer_consume(&text, text.length);
    }
}

static void check_inert(const char *text, const char *expected)
{
    scoped_buffer shown = {0};
    text_escape_terminal(&shown, span_of(text));
    assert_string_equal(buffer_data(&shown), expected);
}

static void bad_bytes_are_replaced_as_python_replaces_them(void **state)
{
    check_inert("\xE2\x82z", "\uFFFDz");
    check_inert("z\xF0\x9F\x98", "z\uFFFD");
    check_inert("\xC0\x80", "\uFFFD\uFFFD");
    check_inert("\xE0\x80\x80", "\uFFFD\uFFFD\uFFFD");
    check_inert("\xF4\x90\x80\x80", "\uFFFD\uFFFD\uFFFD\uFFFD");
}

static void a_terminal_is_given_nothing_to_obey(void **state)
{
    check_inert("\x1B[2J\r\xC2\x9B\u200F\n\u20AC", "\\u001b[2J\\u000d\\u009b\\u200f\n\u20AC");
}

static void check_file(struct span raw, const char *expected)
{
    scoped_buffer text = {0};
    struct error err;
    assert_int_equal(text_normalise_file(raw, &text, &err), 0);
    assert_true(span_equals(buffer_span(&text), expected));
}

static void check_file_refused(struct span raw, const char *cause)
{
    scoped_buffer text = {0};
    struct error err;
    assert_int_equal(text_normalise_file(raw, &text, &err), -1);
    assert_contains(err.message, cause);
}

static void what_editors_do_to_a_file_is_undone(void **state)
{
    check_file(BYTES(""), "");
    check_file(BYTES("\xEF\xBB\xBFx\r\ny\r\n"), "x\ny\n");
    check_file(BYTES("\xFF\xFEx\0\r\0\n\0\x3D\xD8\x00\xDE"), "x\n\U0001F600");
    check_file(BYTES("\xFE\xFF\0x\x20\xAC"), "x\u20AC");
    check_file(BYTES("x\r\ry\r"), "x\n\ny\n");
    check_file(BYTES("\xFF\xFE\0\0x\0\0\0\x00\xF6\x01\0"), "x\U0001F600");
    check_file(BYTES("\0\0\xFE\xFF\0\0\0x"), "x");
    check_file(BYTES("\xFF\xFE"), "");
}

static void all_else_in_a_file_stays(void **state)
{
    check_file(BYTES("x\ry\xEF\xBB\xBF\n"), "x\ry\xEF\xBB\xBF\n");
}

static void a_file_that_would_be_misread_is_refused(void **state)
{
    check_file_refused(BYTES("\xFF\xFEx\0y"), "says UTF-16LE, but the bytes at offset 4");
    check_file_refused(BYTES("\xFF\xFE\x3D\xD8"), "offset 2");
    check_file_refused(BYTES("\xFF\xFE\x00\xDE\x00\xDE"), "offset 2");
    check_file_refused(BYTES("\0\0\xFE\xFF\0\x11\0\0"), "says UTF-32BE");
    check_file_refused(BYTES("x\0y\0"), "UTF-16 with no byte order mark");
    check_file_refused(BYTES("\0x\0y"), "UTF-16 with no byte order mark");
    check_file_refused(BYTES("x\r\ny\r\ncaf\xE9\r\n"), "line 3 has the byte 0xE9");
    check_file_refused(BYTES("\xEF\xBB\xBFx\n\xE2\x82"), "line 2 has the byte 0xE2");
}

static const char *nearest(const char *word)
{
    static const char *const names[] = {"timeout", "cpu_timeout", "memory_limit", "env", "run"};
    struct suggestion suggestion = {.word = word};
    for (size_t i = 0; i < COUNT(names); i++)
        suggestion_consider(&suggestion, names[i]);
    return suggestion.best ? suggestion.best : "";
}

static void a_near_name_is_suggested(void **state)
{
    assert_string_equal(nearest("timout"), "timeout");
    assert_string_equal(nearest("MemoryLimit"), "memory_limit");
    assert_string_equal(nearest("mem"), "memory_limit");
    assert_string_equal(nearest("banana"), "");
    assert_string_equal(nearest(""), "");
    scoped_string endless = string_format("%1000s", "env");
    assert_string_equal(nearest(endless), "");
}

static void paths_are_compared_by_whole_names(void **state)
{
    scoped_string path = path_normalise("/../a//./b/../cd/");
    assert_string_equal(path, "/a/cd");
    assert_true(path_within(path, "/") && path_within(path, "/a") && path_within(path, path));
    assert_false(path_within(path, "/a/c"));
    assert_false(path_within("", "/") || path_within("a", "/"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_character_makes_the_round_trip),
        cmocka_unit_test(bad_bytes_are_replaced_as_python_replaces_them),
        cmocka_unit_test(a_terminal_is_given_nothing_to_obey),
        cmocka_unit_test(what_editors_do_to_a_file_is_undone),
        cmocka_unit_test(all_else_in_a_file_stays),
        cmocka_unit_test(a_file_that_would_be_misread_is_refused),
        cmocka_unit_test(a_near_name_is_suggested),
        cmocka_unit_test(paths_are_compared_by_whole_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
