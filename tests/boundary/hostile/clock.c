/* A clock that runs fast, so that no test outwaits the engine's long timeouts. It is linked with
 * --wrap. With FAST_CLOCK_SPEED=N, the loop's time and each long timer run N times as fast. */
#include <stdint.h>
#include <stdlib.h>
#include <uv.h>

/* Shorter timers wait for work that takes real time. */
#define LONG_MS 20000

uint64_t real_now(const uv_loop_t *loop) __asm__("__real_uv_now");
uint64_t fast_now(const uv_loop_t *loop) __asm__("__wrap_uv_now");
int real_timer_start(uv_timer_t *timer, uv_timer_cb callback, uint64_t delay_ms,
                     uint64_t repeat_ms) __asm__("__real_uv_timer_start");
int fast_timer_start(uv_timer_t *timer, uv_timer_cb callback, uint64_t delay_ms,
                     uint64_t repeat_ms) __asm__("__wrap_uv_timer_start");

static uint64_t speed(void)
{
    const char *given = getenv("FAST_CLOCK_SPEED");
    return given ? strtoull(given, NULL, 10) : 1;
}

uint64_t fast_now(const uv_loop_t *loop)
{
    return real_now(loop) * speed();
}

int fast_timer_start(uv_timer_t *timer, uv_timer_cb callback, uint64_t delay_ms, uint64_t repeat_ms)
{
    if (delay_ms >= LONG_MS)
        delay_ms /= speed();
    return real_timer_start(timer, callback, delay_ms, repeat_ms);
}
