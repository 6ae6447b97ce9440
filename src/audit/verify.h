/* Checking an audit log against its key and its checkpoints. */
#pragma once

#include "audit/key.h"

struct audit_findings {
    uint64_t records;  /* that are sound, from the first on */
    size_t torn_bytes; /* of a last line that a crash left unfinished */
    bool is_sound;
    struct error fault; /* if not, what is wrong, and at which record */
};

/* Blocks. Fails only if the log or the key cannot be read. */
int audit_verify(const char *path, const struct audit_keyring *keyring,
                 struct audit_findings *findings, struct error *err);
