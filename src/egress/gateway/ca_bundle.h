/* The certificate authorities that the host trusts, gathered in one bundle. */
#pragma once

#include "egress/settings.h"

struct ca_bundle {
    struct buffer bundle; /* PEM certificates, and nothing else that their files held */
    struct strings notes; /* on files that could not be read */
};

/* The system's, and those that the host's variables name. Blocks. */
void ca_bundle_gather(struct ca_bundle *ca, const struct network_settings *settings);
void ca_bundle_free(struct ca_bundle *ca);

/* What points clients at a bundle, on the host and in a sandbox alike. Ends with NULL. */
extern const char *const ca_bundle_variables[];
