/* The host's half of an install: fetching wheels with the user's pip settings, while running no
 * code of theirs. runners/python/_cloche_pip.py does the work. The operation's "environ", "cwd" and
 * "python" stand in for the engine's own. */
#pragma once

#include "service/params.h"
#include "tools/subprocess.h"

#define PIP_NOT_FOUND "No matching distribution" /* its own words */

/* The interpreter to fetch with, for free(). NULL if there is none that the sandbox cannot alter.
 */
char *wheels_choose_python(const struct operation *operation, const struct sandbox_spec *spec,
                           const struct instance *instance, struct error *err);
/* A new private folder beyond the sandbox's reach, for wheels_remove_folder. */
char *wheels_make_folder(const struct operation *operation, const struct sandbox_spec *spec,
                         struct error *err);
/* Frees `folder`, which may be NULL. */
void wheels_remove_folder(char *folder);
/* `words` are the script's: a mode, the folder and the names. */
struct subprocess *wheels_fetch(const struct operation *operation, const struct sandbox_spec *spec,
                                const char *python, const struct strings *words,
                                subprocess_callback *ended, void *owner, struct error *err);
/* Whether pip's message is of a full disk or the like, and so not the caller's mistake. */
bool wheels_host_ran_out(const char *message);
void wheels_list(const char *folder, struct strings *names);
