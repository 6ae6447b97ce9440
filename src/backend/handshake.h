/* The host's side of wire/handshake.h. */
#pragma once

#include "backend/backend.h"
#include "wire/handshake.h"

/* The errand that finds an image's interpreter. */
void handshake_ask_python(struct strings *setup_steps, const struct sandbox_spec *spec);

/* Blocks until it has come. If the guest never starts, the error quotes `complaints`. */
int handshake_read(int from_guest, int stderr_fd, struct strings *facts, struct error *err);
/* The value of the fact of that name, or of a later one if `index` is not 0. May be NULL. */
const char *handshake_field(const struct strings *facts, const char *name, size_t index);
/* Sets up the instance by the facts. An image with no Python fails only if one was named. */
int handshake_apply(const struct strings *facts, const struct sandbox_spec *spec,
                    struct instance *instance, struct error *err);
