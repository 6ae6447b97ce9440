#include "backend/instance.h"

#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

int instance_take_stream(struct instance *instance, int *stream, struct error *err)
{
    instance->to_guest = fd_take(stream);
    instance->from_guest = fcntl(instance->to_guest, F_DUPFD_CLOEXEC, 0);
    return instance->from_guest < 0 ? fail(err, errno, "cannot make the sandbox's stream") : 0;
}

void instance_note_unmeasured(struct instance *instance, int errnum)
{
    struct error why;
    error_set(&why, ERROR_SANDBOX, errnum,
              "The sandbox was killed, since its use could not be measured");
    strings_add(&instance->notes, string_format("%s.", why.message));
}

void instance_clear(struct instance *instance)
{
    fd_close(&instance->to_guest);
    fd_close(&instance->from_guest);
    free(instance->python);
    free(instance->why_no_python);
    json_decref(instance->layers);
    buffer_free(&instance->mount_identities);
    shared_folders_free(instance->folders);
    strings_free(&instance->notes);
    strings_free(&instance->refused_calls);
    strings_free(&instance->env);
}
