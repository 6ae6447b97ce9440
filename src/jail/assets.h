/* What a back end must bring into a sandbox. The build embeds it (scripts/embed.py). */
#pragma once

#include "base/buffer.h"

#include <string.h>

/* The runners' files appear beneath this, read-only. */
#define ASSET_FOLDER "/opt/cloche"
#define ASSET_BIN ASSET_FOLDER "/bin"
#define ASSET_PYTHON ASSET_FOLDER "/python"
/* Not in every sandbox: a native one has its guest in memory, and its filter loaded for it. */
#define ASSET_GUEST ASSET_FOLDER "/cloche-guest"
#define ASSET_FILTER ASSET_FOLDER "/filter.bpf"
#define ASSET_SHARING_FILTER \
    ASSET_FOLDER "/sharing-filter.bpf" /* for a container with a writable mount */
#define ASSET_STATX_SHIM ASSET_FOLDER "/statx.so"
/* Where an image's own /workspace appears. */
#define ASSET_SEED "/opt/cloche-seed"

struct embedded_file {
    const char *name; /* NULL ends a list */
    const char *start, *end;
};

extern const struct embedded_file asset_guest[], asset_runners[], asset_apparmor_profile[],
    asset_dockerfile[], asset_forkserver[], asset_statx_shim[];
/* The same as asset_guest, but in a build with sanitizers. */
extern const struct embedded_file asset_static_guest[];

static inline struct span embedded_content(const struct embedded_file *file)
{
    return (struct span){file->start, (size_t)(file->end - file->start)};
}

/* For a file of asset_runners. `tool` needs the host's libc, so an image gets the static guest in
 * its place. */
static inline struct span asset_content_for_image(const struct embedded_file *file)
{
    return embedded_content(strcmp(file->name, "bin/tool") == 0 ? asset_static_guest : file);
}
