/* The setup steps of wire/handshake.h. */
#pragma once

#include "guest/usage.h"

/* Runs each step, and sends the handshake, which also reports any failure. */
int setup_run(char **setup_steps, struct usage_reporter *reporter, struct error *err);
