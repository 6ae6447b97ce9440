/* Asking a running server, for `cloche ps` and `cloche logs`. */
#pragma once

#include "front/cli/flags.h"

#define URL_VARIABLE "CLOCHE_URL"
// clang-format off
#define URL_FLAG \
    {"url", "url", OPTION_SINGLE, "URL", \
     .help = "ask this server (default " URL_VARIABLE ", or http://" DEFAULT_LISTEN ")"}
// clang-format on

typedef void line_callback(void *owner, const json_t *line);

/* Blocks while it hands each line of the answer, which is JSON, to `take`. */
int api_get(const struct arguments *arguments, const char *path, line_callback *take, void *owner,
            struct error *err);
