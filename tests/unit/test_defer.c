#include "testing.h"

#include "base/buffer.h"
#include "loop/defer.h"
#include "loop/timer.h"

#include <stdlib.h>

#define AN_HOUR_MS 3600000

struct fixture {
    uv_loop_t loop;
    struct deferred items[3];
    struct timer *timer;
    struct buffer log; /* a letter for each callback that has run */
};

static int set_up(void **state)
{
    struct fixture *test = *state = memory_new(sizeof *test);
    int status = uv_loop_init(&test->loop);
    test->timer = timer_new(&test->loop, test);
    return status;
}

/* Closing fails if any handle is left. */
static int tear_down(void **state)
{
    struct fixture *test = *state;
    timer_free(test->timer);
    uv_run(&test->loop, UV_RUN_DEFAULT);
    int status = uv_loop_close(&test->loop);
    buffer_free(&test->log);
    free(test);
    return status;
}

static void log_a(void *owner)
{
    buffer_add_byte(&((struct fixture *)owner)->log, 'a');
}

static void log_b(void *owner)
{
    buffer_add_byte(&((struct fixture *)owner)->log, 'b');
}

static void check_run(struct fixture *test, const char *expected)
{
    uv_run(&test->loop, UV_RUN_DEFAULT);
    assert_string_equal(buffer_data(&test->log), expected);
}

static void runs_later_and_in_order(void **state)
{
    struct fixture *test = *state;
    defer(&test->loop, &test->items[2], log_a, test);
    defer(&test->loop, &test->items[0], log_a, test);
    defer(&test->loop, &test->items[1], log_b, test);
    assert_int_equal(test->log.length, 0);
    check_run(test, "aab");
    defer(&test->loop, &test->items[0], log_b, test);
    check_run(test, "aabb");
}

static void deferring_again_replaces_the_callback(void **state)
{
    struct fixture *test = *state;
    defer(&test->loop, &test->items[0], log_a, test);
    defer(&test->loop, &test->items[1], log_a, test);
    defer(&test->loop, &test->items[0], log_b, test);
    check_run(test, "ab");
}

static void cancel_second(void *owner)
{
    defer_cancel(&((struct fixture *)owner)->items[1]);
}

static void cancelled_work_does_not_run(void **state)
{
    struct fixture *test = *state;
    defer_cancel(&test->items[0]);
    defer(&test->loop, &test->items[0], log_a, test);
    defer_cancel(&test->items[0]);
    check_run(test, "");
    defer(&test->loop, &test->items[0], cancel_second, test);
    defer(&test->loop, &test->items[1], log_a, test);
    defer(&test->loop, &test->items[2], log_b, test);
    check_run(test, "b");
}

static void a_callback_may_free_its_own_state(void **state)
{
    struct fixture *test = *state;
    struct deferred *owned = memory_new(sizeof *owned);
    defer(&test->loop, owned, free, owned);
    defer(&test->loop, &test->items[0], log_a, test);
    check_run(test, "a");
}

static void repeat_until_logged(void *owner)
{
    struct fixture *test = owner;
    if (!test->log.length)
        defer(&test->loop, &test->items[0], repeat_until_logged, test);
}

static void endless_deferring_lets_timers_run(void **state)
{
    struct fixture *test = *state;
    timer_set(test->timer, 5, log_a);
    repeat_until_logged(test);
    check_run(test, "a");
}

static void a_timer_does_only_what_it_was_last_told(void **state)
{
    struct fixture *test = *state;
    timer_set(test->timer, AN_HOUR_MS, log_a);
    timer_defer(test->timer, log_b);
    assert_int_equal(uv_run(&test->loop, UV_RUN_NOWAIT), 0);
    timer_defer(test->timer, log_b);
    timer_set(test->timer, 1, log_a);
    check_run(test, "ba");
}

static void stopping_or_freeing_a_timer_cancels_its_deferred_work(void **state)
{
    struct fixture *test = *state;
    timer_defer(test->timer, log_a);
    timer_stop(test->timer);
    struct timer *other = timer_new(&test->loop, test);
    timer_defer(other, log_b);
    timer_free(other);
    check_run(test, "");
}

static void a_computed_delay_of_zero_keeps_its_place_in_the_queue(void **state)
{
    struct fixture *test = *state;
    defer(&test->loop, &test->items[0], log_a, test);
    timer_set(test->timer, test->log.length, log_b);
    check_run(test, "ab");
}

#define with_loop(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        with_loop(runs_later_and_in_order),
        with_loop(deferring_again_replaces_the_callback),
        with_loop(cancelled_work_does_not_run),
        with_loop(a_callback_may_free_its_own_state),
        with_loop(endless_deferring_lets_timers_run),
        with_loop(a_timer_does_only_what_it_was_last_told),
        with_loop(stopping_or_freeing_a_timer_cancels_its_deferred_work),
        with_loop(a_computed_delay_of_zero_keeps_its_place_in_the_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
