#include "backend/instance.h"

#include "base/fd.h"

#include <stdlib.h>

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
    strings_free(&instance->notes);
    strings_free(&instance->refused_calls);
    strings_free(&instance->env);
}
