/* Programs of the host. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* The path of `name` on PATH, for free(), or NULL. Relative folders on PATH are passed over. */
char *command_find(const char *name);

/* Runs a short, trusted command and collects what it prints. Blocks, for ten seconds at most. */
int command_output(char *const argv[], struct buffer *output, struct error *err);
