/* All that decides what a fresh sandbox is like, copied from its options. It does not change, so
 * any thread may read it. */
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

/* These block. sandbox_config_make returns an instance whose runner is already waiting. The runner
 * is a fork of `*template`, or a new interpreter if that is NULL. If the template fails,
 * `*template` is set to NULL. */
struct template *sandbox_config_start_template(const struct sandbox_config *config,
                                               struct error *err);
struct instance *sandbox_config_make(const struct sandbox_config *config, enum warm_mode warm_mode,
                                     const struct template **template, struct error *err);
