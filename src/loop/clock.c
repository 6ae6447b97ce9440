#include "loop/clock.h"

#include <pthread.h>
#include <uv.h>

/* Global, since a stop is the whole process's. The lock is held for as long as the stop lasts. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t stopped_us, stopped_at_us;

uint64_t clock_now_us(void)
{
    pthread_mutex_lock(&lock);
    uint64_t now_us = uv_hrtime() / 1000 - stopped_us;
    pthread_mutex_unlock(&lock);
    return now_us;
}

uint64_t clock_stopped_us(void)
{
    pthread_mutex_lock(&lock);
    uint64_t total_us = stopped_us;
    pthread_mutex_unlock(&lock);
    return total_us;
}

void clock_stop(void)
{
    pthread_mutex_lock(&lock);
    stopped_at_us = uv_hrtime() / 1000;
}

void clock_continue(void)
{
    stopped_us += uv_hrtime() / 1000 - stopped_at_us;
    pthread_mutex_unlock(&lock);
}
