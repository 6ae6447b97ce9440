/* The host's side of wire/handshake.h. */
#pragma once

#include "backend/backend.h"
#include "wire/handshake.h"

/* Adds the setup step that finds an image's interpreter. */
void handshake_ask_python(struct strings *setup_steps, const struct sandbox_spec *spec);

/* Blocks until the handshake has come. If the guest never starts, the error quotes `stderr_fd`. */
int handshake_read(int from_guest, int stderr_fd, struct strings *fields, struct error *err);
/* The value of the field of that name, or of a later one if `index` is not 0. May be NULL. */
const char *handshake_field(const struct strings *fields, const char *name, size_t index);
/* Sets up the instance from the fields. An image with no Python fails only if one was named. */
int handshake_apply(const struct strings *fields, const struct sandbox_spec *spec,
                    struct instance *instance, struct error *err);
