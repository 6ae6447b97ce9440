/* The clock of timers and deadlines. It does not count the time for which job control has stopped
 * this process together with its sandboxes. */
#pragma once

#include <stdint.h>

/* Both wait while the clock is stopped. */
uint64_t clock_now_us(void);
uint64_t clock_stopped_us(void); /* the total so far */

/* For one thread, which is not the loop's. */
void clock_stop(void);
void clock_continue(void);
