/* The errands of wire/handshake.h. */
#pragma once

#include "guest/usage.h"

/* Does each, and sends the greeting, which tells of any failure too. */
int setup_run(char **setup_steps, struct usage_reporter *meter, struct error *err);
