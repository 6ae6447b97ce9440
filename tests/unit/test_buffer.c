#include "testing.h"

#include "base/buffer.h"

static void an_empty_buffer_is_an_empty_string(void **state)
{
    scoped_buffer buffer = {0};
    buffer_add(&buffer, (struct span){0});
    buffer_consume(&buffer, 0);
    assert_string_equal(buffer_data(&buffer), "");
}

static void bytes_leave_in_the_order_that_they_came(void **state)
{
    scoped_buffer queue = {0};
    uint32_t added = 0, taken = 0;
    for (unsigned round = 0; round < 2000; round++) {
        for (unsigned i = 0; i < round % 37; i++)
            buffer_add_u32(&queue, added++);
        for (unsigned i = 0; i < round % 41 && queue.length; i++) {
            struct span front = buffer_span(&queue);
            uint32_t number;
            assert_true(span_take_u32(&front, &number));
            assert_int_equal(number, taken++);
            buffer_consume(&queue, sizeof number);
        }
        assert_int_equal(buffer_data(&queue)[queue.length], '\0');
    }
    assert_int_equal(queue.length, (added - taken) * sizeof added);
}

static void a_queue_that_never_empties_does_not_grow(void **state)
{
    scoped_buffer queue = {0};
    buffer_add_byte(&queue, 'x');
    for (int i = 0; i < 100000; i++) {
        buffer_add_text(&queue, "abc");
        buffer_consume(&queue, 3);
    }
    assert_in_range(queue.capacity, 1, KIB);
}

static void a_large_buffer_gives_its_memory_back_once_emptied(void **state)
{
    scoped_buffer buffer = {0};
    buffer_add_format(&buffer, "%2000000d", 7);
    buffer_consume(&buffer, 1999998);
    assert_string_equal(buffer_data(&buffer), " 7");
    buffer_consume(&buffer, 2);
    assert_int_equal(buffer.capacity, 0);
}

static void a_span_never_gives_more_than_it_has(void **state)
{
    struct span rest = span_of("a=bcd"), before;
    uint32_t number;
    assert_true(span_split(&rest, '=', &before));
    assert_true(span_equals(before, "a"));
    assert_false(span_split(&rest, '=', &before));
    assert_false(span_take_u32(&rest, &number));
    assert_true(span_equals(span_take(&rest, SIZE_MAX), "bcd"));
    assert_int_equal(rest.length, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_buffer_is_an_empty_string),
        cmocka_unit_test(bytes_leave_in_the_order_that_they_came),
        cmocka_unit_test(a_queue_that_never_empties_does_not_grow),
        cmocka_unit_test(a_large_buffer_gives_its_memory_back_once_emptied),
        cmocka_unit_test(a_span_never_gives_more_than_it_has),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
