/* Linked into each program of `make coverage`, with --wrap=__gcov_exit. A process that cannot write
 * its counts, as in a sandbox, would say so on stderr, which the tests read. */
#include <unistd.h>

void real_exit(void) __asm__("__real___gcov_exit") __attribute__((weak));
void quiet_exit(void) __asm__("__wrap___gcov_exit") __attribute__((visibility("hidden")));

void quiet_exit(void)
{
    if (real_exit && access(COUNTS, W_OK) == 0)
        real_exit();
}
