/* The file that --config names. */
#pragma once

#include "json/value.h"

struct config {
    json_t *root; /* with ${VAR} expanded */
    char *folder; /* where its relative paths start */
};

int config_load(struct config *config, const char *path, struct error *err);
void config_free(struct config *config);

/* Reads a file that a person saved, or standard input for "-". */
int user_file_read(const char *path, struct buffer *text, struct error *err);
