/* What a request's body asks to have run. Each function reads one part of it into a job. */
#pragma once

#include "front/http/server.h"
#include "sandbox/run/spec.h"

/* "code" and "language", or else "argv"; and "stdin". */
int order_read_program(const json_t *body, struct run_spec *spec, struct error *err);
/* Adds a file's content, or returns false if `value` is not of the form that is `wanted`. */
typedef bool content_reader(const json_t *value, struct buffer *content);
/* "files", after the program. */
int order_read_files(const json_t *body, content_reader *read, const char *wanted,
                     struct run_spec *spec, struct error *err);
/* The server's gate, on which a request has no say. */
int order_add_gate(struct server *server, struct run_spec *spec, struct error *err);
