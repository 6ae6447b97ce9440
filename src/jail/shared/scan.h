/* One pass through a shared folder. scan.c finds the protected files, and decides on each. */
#pragma once

#include "jail/shared/folder.h"
#include "os/walk.h"

#include <sys/stat.h>

struct scan {
    enum {
        SCAN_MEASURE,
        SCAN_PLAN,    /* protected files become read-only, or else are accepted */
        SCAN_ACCEPT,  /* they are accepted */
        SCAN_ENFORCE, /* those that were not accepted are set aside */
    } mode;
    struct shared_folder *folder;
    struct folder_report *report;
    struct mount_plan *plan;       /* for SCAN_PLAN */
    const struct timespec *period; /* for SCAN_ACCEPT, or NULL */
    struct map accepted;           /* what this scan has accepted */
    struct map hard_links;         /* how many names of each such file it has not met */
    struct map mounted;            /* the paths that it has made read-only */
    /* Private. */
    uint64_t bytes;
    char *root; /* the protected folder that the walk is in, or has last been in */
    bool root_is_read_only;
    struct strings targets; /* protected because the host's own files point to them */
    struct map known_targets;
};

void scan_run(struct scan *scan);
void scan_free(struct scan *scan);
/* A failure to do `action` to `path`, with errno. */
void scan_fail(struct scan *scan, const char *action, const char *path);
bool scan_stat(const struct walk_entry *entry, struct statx *status);
bool scan_is_read_only(const struct scan *scan, const struct statx *status);
void scan_make_read_only(struct scan *scan, const char *path, const struct statx *status);
/* Makes a file beside `entry` with the owner and the mode in `status`. Returns it, or -1. */
int scan_create_like(const struct walk_entry *entry, const char *name, const struct statx *status);

/* names.c */

enum protection {
    NOT_PROTECTED,
    PROTECTED,
    PROTECTED_GIT_CONFIG,
};

#define SET_ASIDE_ENDING ".blocked"

enum protection names_classify(const struct walk_entry *entry);
/* Whether no tool runs a file of that name, even within a protected folder. */
bool names_is_harmless(const char *name);
bool names_is_unprotected(const struct shared_folder *folder, const char *path);
/* The host paths of the user's own start-up files. */
void names_add_home_files(struct strings *paths);

/* hard_links.c */

void hard_links_count(struct scan *scan, const struct statx *status);
/* After scan_run: sees to it that no file with a name outside can be written. */
void hard_links_protect(struct scan *scan);
