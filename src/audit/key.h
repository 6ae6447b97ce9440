/* The key that seals audit logs, and the private folder where Cloche keeps it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define AUDIT_KEY_VARIABLE "CLOCHE_AUDIT_KEY"

struct audit_keyring {
    char *secret; /* from the variable, or NULL to use the key file */
    char *folder; /* NULL if the user has no home */
};

/* Takes the values of CLOCHE_AUDIT_KEY, XDG_STATE_HOME and HOME, each of which may be NULL. */
struct audit_keyring audit_keyring_new(const char *secret, const char *state_home,
                                       const char *home);
struct audit_keyring audit_keyring_from_environment(void);
void audit_keyring_free(struct audit_keyring *keyring);
/* For free(). NULL if the file is not used. */
char *audit_key_path(const struct audit_keyring *keyring);

/* Blocks. */
int audit_key_load(const struct audit_keyring *keyring, bool may_create, struct buffer *key,
                   struct error *err);
