/* A guest's handshake, and the frames that follow it. */
#include "harness.h"

#include "backend/handshake.h"
#include "base/fd.h"

#include <sys/mman.h>
#include <unistd.h>

void fuzz(struct span input)
{
    scoped_fd fd = memfd_create("handshake", MFD_CLOEXEC);
    require(fd_write_all(fd, input) == 0 && lseek(fd, 0, SEEK_SET) == 0);
    scoped_strings facts = {0};
    struct error err;
    if (handshake_read(fd, -1, &facts, &err) < 0)
        return;
    scoped_buffer written = {0};
    for (size_t i = 0; i < facts.count; i++)
        buffer_add(&written, (struct span){facts.items[i], strlen(facts.items[i]) + 1});
    buffer_add_byte(&written, '\0');
    struct span taken = span_take(&input, (size_t)lseek(fd, 0, SEEK_CUR));
    require(same(buffer_span(&written), taken));

    struct instance instance = {.python_is_foreign = true};
    require(handshake_apply(&facts, &(struct sandbox_spec){.under_gvisor = true}, &instance,
                            &err) == 0);
    require(!instance.python != !instance.why_no_python);
    free(instance.python);
    free(instance.why_no_python);
    strings_free(&instance.env);
}
