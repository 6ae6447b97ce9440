#include "sandbox/environment.h"

#include "backend/kit.h"
#include "base/path.h"
#include "egress/egress.h"
#include "egress/trust.h"
#include "wire/protocol.h"

#include <string.h>

static const char *const fixed_variables[] = {
    ("HOME=" GUEST_HOME),        ("TMPDIR=" GUEST_TMPDIR), "USER=sandbox",
    "LOGNAME=sandbox",           "LANG=C.UTF-8",           "MPLBACKEND=module://_cloche_plots",
    "PYTHONUNBUFFERED=1",        /* what was printed survives a kill */
    "PYTHONDONTWRITEBYTECODE=1", /* no __pycache__ is left in a host folder */
};

/* These libraries would each start a thread for every core of the host. */
static const char *const thread_variables[] = {
    "OMP_NUM_THREADS",     "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS", "RAYON_NUM_THREADS",    "POLARS_MAX_THREADS", "PYTHON_CPU_COUNT",
};

/* Takes ownership of `assignment`. */
static void set_variable(struct strings *env, char *assignment)
{
    size_t name_length = strcspn(assignment, "=") + 1;
    for (size_t i = 0; i < env->count; i++) {
        if (strncmp(env->items[i], assignment, name_length) == 0) {
            string_replace(&env->items[i], assignment);
            return;
        }
    }
    strings_add(env, assignment);
}

/* NULL unless `assignment` begins with `prefix`, which ends with "=". */
static const char *value_of(const char *assignment, const char *prefix)
{
    return strncmp(assignment, prefix, strlen(prefix)) == 0 ? assignment + strlen(prefix) : NULL;
}

static void set_path(struct strings *env, const char *python, const char *system_path)
{
    scoped_string bin = path_parent(python ? python : "/usr/local/bin/python3");
    set_variable(env, string_format("PATH=" GUEST_PACKAGES "/bin:" GUEST_SHARED_PACKAGES
                                    "/bin:" KIT_BIN ":%s:%s:" KIT_FOLDER "/last-resort",
                                    bin, system_path));
}

static void set_given(struct strings *env, const char *assignment)
{
    const char *modules = value_of(assignment, "PYTHONPATH=");
    set_variable(env, modules ? string_format("PYTHONPATH=" KIT_PYTHON ":%s", modules)
                              : string_copy(assignment));
}

/* The image's own home and TMPDIR would be read-only here. */
static void set_from_image(struct strings *env, const struct instance *instance)
{
    for (size_t i = 0; i < instance->env.count; i++) {
        const char *assignment = instance->env.items[i], *path = value_of(assignment, "PATH=");
        if (path)
            set_path(env, instance->python, path);
        else if (!value_of(assignment, "HOME=") && !value_of(assignment, "TMPDIR="))
            set_given(env, assignment);
    }
}

static void set_for_network(struct strings *env, const struct network_settings *network)
{
    enum network_mode mode = network_mode_of(network);
    if (mode != NETWORK_NONE)
        strings_add(env, string_format("CLOCHE_NETWORK=%s", network_mode_name(mode)));
    for (const char *const *name = trust_variables; *name && egress_shares_trust(network); name++)
        strings_add(env, string_format("%s=" GUEST_CERTIFICATES, *name));
}

void environment_build(const struct options *options, const struct instance *instance,
                       struct strings *env)
{
    const char *python = instance->python;
    set_path(env, python, GUEST_SYSTEM_PATH);
    strings_add(env, string_format("CLOCHE_PYTHON=%s", python ? python : "python3"));
    strings_add(env, string_copy("PYTHONPATH=" KIT_PYTHON));
    for (size_t i = 0; i < COUNT(fixed_variables); i++)
        strings_add(env, string_copy(fixed_variables[i]));
    unsigned cores = spec_core_count(&options->spec);
    for (size_t i = 0; i < COUNT(thread_variables); i++)
        strings_add(env, string_format("%s=%u", thread_variables[i], cores));
    set_for_network(env, &options->network);
    set_from_image(env, instance);
    for (size_t i = 0; i < options->env.count; i++)
        set_given(env, options->env.items[i]);
}
