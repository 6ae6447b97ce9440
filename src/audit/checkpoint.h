/* A chain cannot show that its end was cut off. So a log has checkpoints, which the manual and the
 * file names call heads: sealed notes of how far it had reached on disk. One lies beside the log
 * and is moved with it. The other is in the key's private folder, where whoever can change the log
 * cannot swap it for an older one.
 *
 * These block, and the caller holds the log's lock. */
#pragma once

#include "audit/chain.h"
#include "base/error.h"

struct checkpoint_paths {
    const char *log_path;
    const char *folder; /* may be NULL */
    struct span key;
    bool must_be_readable; /* a checkpoint that is there but closed to us is then a failure */
};

struct checkpoint {
    struct id log_id;
    struct chain_position position;
};

/* Both for free(). */
char *checkpoint_path_beside(const char *log_path);
char *checkpoint_folder_within(const char *folder);
/* Finds the furthest checkpoint of the log with this id. With an empty id, finds the one beside the
 * log, whichever log it is for. Returns 1, or 0 if there is none, or fails if one is not
 * genuine. */
int checkpoint_find(const struct checkpoint_paths *paths, const char *log_id,
                    struct checkpoint *checkpoint, struct error *err);
/* For a log that is about to get its first record. */
int checkpoint_begin(const struct checkpoint_paths *paths, const char *log_id, struct error *err);
/* Moves the checkpoints forward, never back. The record must be on disk. If the log `was_moved`
 * from its path, the checkpoint there is left to its successor. */
int checkpoint_advance(const struct checkpoint_paths *paths, const struct checkpoint *checkpoint,
                       bool was_moved, struct error *err);
