/* What a back end must bring into a sandbox. The build embeds it (scripts/embed.py). */
#pragma once

#include "base/buffer.h"

/* The runners' files appear beneath this, read-only. */
#define KIT_FOLDER "/opt/cloche"
#define KIT_BIN KIT_FOLDER "/bin"

struct embedded_file {
    const char *name; /* NULL ends a list */
    const char *start, *end;
};

extern const struct embedded_file kit_guest[], kit_runners[], kit_apparmor_profile[];

static inline struct span embedded_content(const struct embedded_file *file)
{
    return (struct span){file->start, (size_t)(file->end - file->start)};
}
