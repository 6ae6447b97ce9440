/* All that decides what a fresh sandbox is like, apart from any session. It does not change, so any
 * thread may read it. */
#pragma once

#include "sandbox/options/environment.h"

/* What a sandbox is made ready for. */
enum warm_mode {
    WARM_FOR_COMMAND,
    WARM_FOR_PYTHON,
    WARM_FOR_TURNS,
    WARM_MODE_COUNT,
};

struct sandbox_config {
    const struct backend *backend;
    const void *host;
    struct sandbox_spec spec;
    struct environment environment;
    bool allows_template;
};

/* Equal for options that make the same sandbox, while its interpreter stays the same file. */
void sandbox_config_key(const struct options *options, struct buffer *key);
void sandbox_config_init(struct sandbox_config *config, const struct options *options,
                         const void *host);
void sandbox_config_free(struct sandbox_config *config);

/* These block. The second has its runner waiting: a fork of `*template` if that is not NULL, and
 * else a cold one. It sets `*template` to NULL if the template has failed. */
struct template *sandbox_config_start_template(const struct sandbox_config *config,
                                               struct error *err);
struct instance *sandbox_config_make(const struct sandbox_config *config, enum warm_mode warm_mode,
                                     const struct template **template, struct error *err);
