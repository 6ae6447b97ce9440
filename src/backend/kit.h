/* What a back end must bring into a sandbox. The build embeds it (scripts/embed.py). */
#pragma once

#include "base/buffer.h"

#include <string.h>

/* The runners' files appear beneath this, read-only. */
#define KIT_FOLDER "/opt/cloche"
#define KIT_BIN KIT_FOLDER "/bin"
#define KIT_PYTHON KIT_FOLDER "/python"
/* Not in every sandbox: a native one has its guest in memory, and its filter loaded for it. */
#define KIT_GUEST KIT_FOLDER "/cloche-guest"
#define KIT_FILTER KIT_FOLDER "/filter.bpf"
#define KIT_STATX_SHIM KIT_FOLDER "/statx.so"
/* Where an image's own /workspace appears. */
#define KIT_SEED "/opt/cloche-seed"

struct embedded_file {
    const char *name; /* NULL ends a list */
    const char *start, *end;
};

extern const struct embedded_file kit_guest[], kit_runners[], kit_apparmor_profile[],
    kit_dockerfile[], kit_join[], kit_statx_shim[];
/* The same as kit_guest, but in a build with sanitizers. */
extern const struct embedded_file kit_static_guest[];

static inline struct span embedded_content(const struct embedded_file *file)
{
    return (struct span){file->start, (size_t)(file->end - file->start)};
}

/* Of one of kit_runners. `tool` needs the host's libc, so in an image the guest stands in for it.
 */
static inline struct span kit_content_for_image(const struct embedded_file *file)
{
    return embedded_content(strcmp(file->name, "bin/tool") == 0 ? kit_static_guest : file);
}
