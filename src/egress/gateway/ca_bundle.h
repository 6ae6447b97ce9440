/* The certificate authorities that the host trusts, gathered in one bundle. */
#pragma once

#include "egress/settings.h"

struct trust {
    struct buffer bundle; /* PEM certificates, and nothing else that their files held */
    struct strings notes; /* on files that could not be read */
};

/* The system's, and those that the host's variables name. Blocks. */
void trust_gather(struct trust *trust, const struct network_settings *settings);
void trust_free(struct trust *trust);

/* What points clients at a bundle, on the host and in a sandbox alike. Ends with NULL. */
extern const char *const trust_variables[];
