/* The host's side of wire/greeting.h. */
#pragma once

#include "backend/backend.h"
#include "wire/greeting.h"

/* Adds a word to a command line. */
#define words_add(words, ...) strings_add(words, string_format(__VA_ARGS__))
/* The errand that finds an image's interpreter. */
void greeting_ask_python(struct strings *errands, const struct sandbox_spec *spec);

/* Blocks until it has come. If the guest never starts, the error quotes `complaints`. */
int greeting_read(int from_guest, int complaints, struct strings *facts, struct error *err);
/* The value of the fact of that name, or of a later one if `index` is not 0. May be NULL. */
const char *greeting_fact(const struct strings *facts, const char *name, size_t index);
/* Sets up the instance by the facts. An image with no Python fails only if one was named. */
int greeting_apply(const struct strings *facts, const struct sandbox_spec *spec,
                   struct instance *instance, struct error *err);
