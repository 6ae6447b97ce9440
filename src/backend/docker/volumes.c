#include "backend/docker/volumes.h"

#include "backend/docker/client.h"
#include "backend/handshake.h"
#include "base/fd.h"
#include "jail/assets.h"
#include "jail/seccomp/filter.h"
#include "os/locked_file.h"
#include "wire/protocol.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#define ASSET_MARK ASSET_FOLDER "/.complete"
#define NAME_HEX_DIGITS 24
#define TAR_BLOCK 512

/* A header of ustar, for a file of root's that anyone may read and run. */
static void archive_add(struct buffer *archive, const char *name, struct span content)
{
    char block[TAR_BLOCK] = "";
    snprintf(block, 100, "%s", name);
    snprintf(block + 100, 8, "%07o", 0555U);
    snprintf(block + 124, 12, "%011o", (unsigned)content.length);
    memset(block + 148, ' ', 8);
    block[156] = '0';
    snprintf(block + 257, 6, "ustar");
    memset(block + 263, '0', 2);
    unsigned sum = 0;
    for (size_t i = 0; i < TAR_BLOCK; i++)
        sum += (unsigned char)block[i];
    snprintf(block + 148, 8, "%06o", sum);
    buffer_add(archive, (struct span){block, TAR_BLOCK});
    buffer_add(archive, content);
    while (archive->length % TAR_BLOCK)
        buffer_add_byte(archive, 0);
}

static void archive_end(struct buffer *archive)
{
    static const char zeros[2 * TAR_BLOCK];
    buffer_add(archive, (struct span){zeros, sizeof zeros});
}

void asset_volume_init(struct asset_volume *assets)
{
    struct buffer *archive = &assets->archive;
    for (const struct embedded_file *file = asset_runners; file->name; file++)
        archive_add(archive, file->name, asset_content_for_image(file));
    archive_add(archive, basename(ASSET_FILTER), filter_bytes(0));
    archive_add(archive, basename(ASSET_SHARING_FILTER), filter_bytes(FILTER_NO_FALLOCATE));
    archive_add(archive, basename(ASSET_STATX_SHIM), embedded_content(asset_statx_shim));
    archive_add(archive, basename(ASSET_GUEST), embedded_content(asset_static_guest));
    archive_add(archive, basename(ASSET_MARK), span_of(""));
    archive_end(archive);
    unsigned char hash[crypto_generichash_BYTES];
    char hex[2 * sizeof hash + 1];
    crypto_generichash(hash, sizeof hash, (const unsigned char *)buffer_data(archive),
                       archive->length, NULL, 0);
    sodium_bin2hex(hex, sizeof hex, hash, sizeof hash);
    snprintf(assets->name, sizeof assets->name, "cloche-kit-%.*s", NAME_HEX_DIGITS, hex);
}

/* Without volume-nocopy, an image could fill the empty volume with a guest of its own. */
static char *assets_flag(const struct asset_volume *assets, const char *mode)
{
    return string_format("--mount=type=volume,volume-label=" DOCKER_LABEL "=kit,volume-nocopy,"
                         "src=%s,dst=" ASSET_FOLDER "%s",
                         assets->name, mode);
}

static char *seed_flag(const struct image *image, const char *place)
{
    return string_format("--mount=type=volume,volume-label=" DOCKER_LABEL "=seed,"
                         "src=cloche-seed-%.*s,dst=%s",
                         NAME_HEX_DIGITS, image->id, place);
}

void volumes_mount(const struct asset_volume *assets, const struct image *image,
                   struct strings *flags, struct strings *setup_steps)
{
    strings_add(flags, assets_flag(assets, ",readonly"));
    strings_add(flags, seed_flag(image, ASSET_SEED ",readonly,volume-nocopy"));
    strings_add_format(setup_steps, SETUP_REQUIRE "=" ASSET_MARK);
    strings_add_format(setup_steps, SETUP_REQUIRE "=" ASSET_SEED "/" SEED_MARK);
}

static int unpack(const char *container, const char *folder, struct span archive, struct error *err)
{
    scoped_string place = string_format("%s:%s", container, folder);
    return docker_feed(archive, DOCKER_TIMEOUT_MS, NULL, err, "cp", "-", place);
}

int volumes_fill(const struct asset_volume *assets, const struct image *image, struct error *err)
{
    /* Two that filled one volume at once would pull files from under a running sandbox. The same
     * assets mean the same binary, so that is what they lock. */
    scoped_fd binary = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    file_lock(binary, LOCK_EX);
    scoped(reaper_wait) struct reaper reaper = {0};
    scoped_string assets_mount = assets_flag(assets, "");
    scoped_string seed_mount = seed_flag(image, GUEST_WORKSPACE);
    const char *name = reaper.name.text;
    /* It is never started. Making it is what copies the image's files to an empty volume. */
    if (reaper_start(&reaper, err) < 0 ||
        docker_call(NULL, err, "create", "--name", name, ("--label=" DOCKER_LABEL "=filler"),
                    "--network=none", assets_mount, seed_mount, "--entrypoint=none", image->id) < 0)
        return -1;
    scoped_string assets_mark = string_format("%s:" ASSET_MARK, name);
    if (docker_call(NULL, err, "cp", assets_mark, "-") < 0 &&
        unpack(name, ASSET_FOLDER, buffer_span(&assets->archive), err) < 0)
        return -1;
    scoped_buffer mark = {0};
    archive_add(&mark, SEED_MARK, span_of(""));
    archive_end(&mark);
    return unpack(name, GUEST_WORKSPACE, buffer_span(&mark), err);
}
