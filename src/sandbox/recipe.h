/* All that decides what a fresh sandbox is like, apart from any session. It does not change, so any
 * thread may read it. */
#pragma once

#include "sandbox/environment.h"

/* What a sandbox is made ready for. */
enum purpose {
    FOR_COMMAND,
    FOR_PYTHON,
    FOR_TURNS,
    PURPOSE_COUNT,
};

struct recipe {
    const struct backend *backend;
    const void *host;
    struct sandbox_spec spec;
    struct environment environment;
    bool allows_template;
};

/* Equal for options that make the same sandbox, while its interpreter stays the same file. */
void recipe_key(const struct options *options, struct buffer *key);
void recipe_init(struct recipe *recipe, const struct options *options, const void *host);
void recipe_free(struct recipe *recipe);

/* These block. The second has its runner waiting: a fork of `*template` if that is not NULL, and
 * else a cold one. It sets `*template` to NULL if the template has failed. */
struct template *recipe_start_template(const struct recipe *recipe, struct error *err);
struct instance *recipe_make(const struct recipe *recipe, enum purpose purpose,
                             const struct template **template, struct error *err);
