/* A guest that can be told to misbehave. It is the real one, linked with --wrap=init_run: in a
 * sandbox that has SCRIPT mounted, that takes over the stream. */
#include "guest/init.h"

#include <errno.h>
#include <unistd.h>

#define PYTHON "/usr/bin/python3"
#define SCRIPT "/fake/script.py"

void real_init_run(struct usage_reporter *reporter, struct error *err) __asm__("__real_init_run");
void fake_init_run(struct usage_reporter *reporter, struct error *err) __asm__("__wrap_init_run");

void fake_init_run(struct usage_reporter *reporter, struct error *err)
{
    if (access(SCRIPT, F_OK) < 0) {
        real_init_run(reporter, err);
        return;
    }
    execl(PYTHON, PYTHON, "-BS", SCRIPT, NULL);
    error_set(err, ERROR_SANDBOX, errno, "cannot start " PYTHON);
}
