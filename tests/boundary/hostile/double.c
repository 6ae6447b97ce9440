/* A guest that can be told to misbehave. It is the real one, linked with --wrap=serve: in a sandbox
 * that has SCRIPT mounted, that takes over the stream. */
#include "guest/serve.h"

#include <errno.h>
#include <unistd.h>

#define PYTHON "/usr/bin/python3"
#define SCRIPT "/double/script.py"

void real_serve(struct meter *meter, struct error *err) __asm__("__real_serve");
void double_serve(struct meter *meter, struct error *err) __asm__("__wrap_serve");

void double_serve(struct meter *meter, struct error *err)
{
    if (access(SCRIPT, F_OK) < 0) {
        real_serve(meter, err);
        return;
    }
    execl(PYTHON, PYTHON, "-BS", SCRIPT, NULL);
    error_set(err, ERROR_SANDBOX, errno, "cannot start " PYTHON);
}
