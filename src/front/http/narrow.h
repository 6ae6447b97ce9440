/* What a request may do to the operator's options: lower a limit, give up some of the network, and
 * add variables and labels. Every other option is refused by name, whatever is added later. */
#pragma once

#include "sandbox/options/options.h"

/* `body` without the keys in `own`, which ends with NULL: the options that it asks for. Fails for
 * a key that is neither. */
json_t *narrow_pick(const json_t *body, const char *const *own, struct error *err);
/* Applies what was picked to the operator's options. */
int narrow_options(struct options *options, const json_t *asked, struct error *err);
/* Checks what was picked for one run in an open sandbox. */
int narrow_check_turn(const struct options *options, const json_t *asked, struct error *err);
