/* The file that --config names. */
#pragma once

#include "gate/settings.h"
#include "sandbox/options.h"

/* Applies the file over what is there. */
int config_apply(const char *path, struct options *options, struct gate_settings *gate,
                 struct error *err);

/* Reads a file that a person saved, or standard input for "-". */
int user_file_read(const char *path, struct buffer *text, struct error *err);
